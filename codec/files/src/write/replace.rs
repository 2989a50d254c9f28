//! Replaces one set of files with another, so that the two are never mixed.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::temporary::{Complete, create_in, sync_folder};
use crate::folder::paths::folder_of;

/// Gives each of `files` its name, and removes `stale`. After a failure all is as it was.
///
/// Every old file goes before the first new one comes. So even a kill in this short step leaves an
/// incomplete set, which shows, and never a mixed one.
pub fn replace_set(mut files: Vec<Complete>, stale: &[PathBuf], sync: bool) -> io::Result<()> {
    // This leaves only renames for the swap, which keeps it short.
    for file in &mut files {
        file.close()?;
    }
    let mut old_paths: Vec<PathBuf> = files.iter().map(|file| file.path().into()).collect();
    old_paths.extend_from_slice(stale);

    let mut swap = Swap::default();
    if let Err(error) = swap.run(files, &old_paths) {
        swap.undo();
        return Err(error);
    }

    // Links can put the files in several folders. One sync serves all that are in the same one.
    old_paths.dedup_by(|a, b| a.parent() == b.parent());
    if sync {
        for path in &old_paths {
            sync_folder(folder_of(path))?;
        }
    }

    // Only now that the new files are safe are the old ones deleted.
    drop(swap);
    Ok(())
}

/// The steps that a swap has taken so far, so that they can be undone.
#[derive(Default)]
struct Swap {
    old_files: Vec<OldFile>,
    /// The new files that have taken their names.
    placed: Vec<PathBuf>,
}

/// A file that has been moved out of the way. Dropping this deletes it.
struct OldFile {
    interim: TempPath,
    original: PathBuf,
}

impl Swap {
    fn run(&mut self, files: Vec<Complete>, old_paths: &[PathBuf]) -> io::Result<()> {
        for path in old_paths {
            self.set_aside(path)?;
        }
        for file in files {
            let path = file.path().to_owned();
            file.rename()?;
            self.placed.push(path);
        }
        Ok(())
    }

    /// Moves the file at `path`, if there is one, to a hidden name.
    fn set_aside(&mut self, path: &Path) -> io::Result<()> {
        if fs::symlink_metadata(path).is_ok() {
            let interim = create_in(folder_of(path), |interim| fs::rename(path, interim))?;
            self.old_files.push(OldFile {
                interim: interim.into_temp_path(),
                original: path.into(),
            });
        }
        Ok(())
    }

    /// Puts back what it can. Its own failures are ignored, since the one that led here is the one
    /// to report.
    fn undo(self) {
        for path in self.placed {
            let _ = fs::remove_file(path);
        }
        for old_file in self.old_files {
            if let Err(failure) = old_file.interim.persist(old_file.original) {
                // An old file under another name is better than none.
                let _ = failure.path.keep();
            }
        }
    }
}
