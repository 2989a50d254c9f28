//! A file that takes its name only when it is complete.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempPath};

pub struct Temporary {
    pub file: File,
    path: PathBuf,
    /// On Linux the file has no name meanwhile, so even a kill leaves nothing behind.
    interim: Option<TempPath>,
}

impl Temporary {
    /// `path` must be absolute.
    pub fn create(path: PathBuf) -> io::Result<Self> {
        if let Some(file) = unnamed::create(folder(&path)) {
            return Ok(Self { file, path, interim: None });
        }
        let (file, interim) = beside(&path, |at| File::create_new(at))?.into_parts();
        Ok(Self { file, path, interim: Some(interim) })
    }

    pub fn persist(self) -> io::Result<()> {
        self.file.sync_all()?;
        let interim = match self.interim {
            Some(interim) => interim,
            None => beside(&self.path, |at| unnamed::link(&self.file, at))?.into_temp_path(),
        };
        Ok(interim.persist(&self.path)?)
    }
}

fn folder(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn beside<T>(
    path: &Path,
    make: impl FnMut(&Path) -> io::Result<T>,
) -> io::Result<NamedTempFile<T>> {
    tempfile::Builder::new().prefix(".varwire-").suffix(".tmp").make_in(folder(path), make)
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
        Ok(linkat(CWD, alias(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?)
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
