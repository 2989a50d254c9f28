//! Replaces one set of files with another, so that the two are never mixed.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::temporary::{Complete, beside, sync_folder};

/// Gives each of `files` its name, and removes `stale`. After a failure all is as it was.
///
/// Every old file goes before the first new one comes. So even a kill in this short step leaves an
/// incomplete set, which shows, and never a mixed one.
pub fn replace_set(mut files: Vec<Complete>, stale: &[PathBuf]) -> io::Result<()> {
    for file in &mut files {
        file.close()?;
    }
    let mut paths: Vec<PathBuf> = files.iter().map(|file| file.path().into()).collect();
    paths.extend_from_slice(stale);

    let mut swap = Swap::default();
    if let Err(error) = swap.run(files, &paths) {
        swap.undo();
        return Err(error);
    }
    paths.dedup_by(|a, b| a.parent() == b.parent());
    // The old files are deleted with `swap`, once the new ones are safe.
    paths.iter().try_for_each(|path| sync_folder(path))
}

#[derive(Default)]
struct Swap {
    /// Each old file under its interim name, and its own name.
    set_aside: Vec<(TempPath, PathBuf)>,
    placed: Vec<PathBuf>,
}

impl Swap {
    fn run(&mut self, files: Vec<Complete>, old_paths: &[PathBuf]) -> io::Result<()> {
        for path in old_paths {
            self.put_aside(path)?;
        }
        for file in files {
            let path = file.path().to_owned();
            file.rename()?;
            self.placed.push(path);
        }
        Ok(())
    }

    fn put_aside(&mut self, path: &Path) -> io::Result<()> {
        if fs::symlink_metadata(path).is_ok() {
            let interim = beside(path, |interim| fs::rename(path, interim))?;
            self.set_aside.push((interim.into_temp_path(), path.into()));
        }
        Ok(())
    }

    /// Does what it can. The first failure is the one to report.
    fn undo(self) {
        for path in self.placed {
            let _ = fs::remove_file(path);
        }
        for (interim, path) in self.set_aside {
            if let Err(failure) = interim.persist(path) {
                // An old file under another name is better than none.
                let _ = failure.path.keep();
            }
        }
    }
}
