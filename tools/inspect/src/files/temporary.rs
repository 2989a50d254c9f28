//! A file that takes its name only when it is complete.

use std::fs::{self, File, Metadata};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

pub struct Temporary {
    pub file: File,
    path: PathBuf,
    /// On Linux the file has no name meanwhile, so even a kill leaves nothing behind.
    interim: Option<TempPath>,
}

/// A file whose bytes are all on the disk, and that has yet to take its name.
pub struct Complete {
    path: PathBuf,
    state: State,
}

enum State {
    Unnamed(File),
    Interim(TempPath),
}

impl Temporary {
    /// `path` must be absolute. If a file is there, the new one gets its owner and permissions.
    pub fn create(path: PathBuf) -> io::Result<Self> {
        let (file, interim) = match unnamed::create(folder(&path)) {
            Some(file) => (file, None),
            None => {
                let (file, interim) = beside(&path, |at| File::create_new(at))?.into_parts();
                (file, Some(interim))
            }
        };
        if let Ok(replaced) = fs::metadata(&path) {
            // A change of owner clears some permissions, so it comes first.
            copy_owner(&replaced, &file);
            file.set_permissions(replaced.permissions())?;
        }
        Ok(Self {
            file,
            path,
            interim,
        })
    }

    pub fn complete(self) -> io::Result<Complete> {
        self.file.sync_all()?;
        let state = self
            .interim
            .map_or(State::Unnamed(self.file), State::Interim);
        Ok(Complete {
            path: self.path,
            state,
        })
    }
}

impl Complete {
    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Frees its descriptor, for which it must take an interim name.
    pub fn close(&mut self) -> io::Result<()> {
        if let State::Unnamed(file) = &self.state {
            self.state = State::Interim(link_beside(file, &self.path)?);
        }
        Ok(())
    }

    /// Gives it its name, which a crash can still undo.
    pub fn rename(self) -> io::Result<()> {
        let interim = match self.state {
            State::Unnamed(file) => link_beside(&file, &self.path)?,
            State::Interim(interim) => interim,
        };
        Ok(interim.persist(&self.path)?)
    }

    /// Gives it its name for good.
    pub fn persist(self) -> io::Result<()> {
        let path = self.path.clone();
        self.rename()?;
        sync_folder(&path)
    }
}

/// Puts the names in the folder of `path` on the disk.
pub fn sync_folder(path: &Path) -> io::Result<()> {
    use io::ErrorKind::{InvalidInput, PermissionDenied, Unsupported};
    match File::open(folder(path)).and_then(|folder| folder.sync_all()) {
        // The folder cannot be read, or its system cannot sync one.
        Err(error) if matches!(error.kind(), InvalidInput | PermissionDenied | Unsupported) => {
            Ok(())
        }
        outcome => outcome,
    }
}

/// Only root may give a file away, but others may still choose among their groups.
#[cfg(unix)]
fn copy_owner(from: &Metadata, to: &File) {
    use std::os::unix::fs::{MetadataExt, fchown};
    if fchown(to, Some(from.uid()), Some(from.gid())).is_err() {
        let _ = fchown(to, None, Some(from.gid()));
    }
}

#[cfg(not(unix))]
fn copy_owner(_: &Metadata, _: &File) {}

fn link_beside(file: &File, path: &Path) -> io::Result<TempPath> {
    Ok(beside(path, |at| unnamed::link(file, at))?.into_temp_path())
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

/// Has `make` create a file under a hidden name in the folder of `path`.
pub fn beside<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new()
        .prefix(".varwire-")
        .suffix(".tmp")
        .make_in(folder(path), make)
}

#[cfg(target_os = "linux")]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags, linkat, open};

    use super::*;

    pub fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        alias(&file).exists().then_some(file)
    }

    pub fn link(file: &File, path: &Path) -> io::Result<()> {
        Ok(linkat(
            CWD,
            alias(file),
            CWD,
            path,
            AtFlags::SYMLINK_FOLLOW,
        )?)
    }

    fn alias(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}

#[cfg(not(target_os = "linux"))]
mod unnamed {
    use super::*;

    pub fn create(_: &Path) -> Option<File> {
        None
    }

    pub fn link(_: &File, _: &Path) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}
