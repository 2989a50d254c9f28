//! Finds what an output path stands for, by following its links one at a time.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// As many links as Linux follows.
const MAX_LINKS: usize = 40;

pub enum Destination {
    /// An open descriptor, a device or a named pipe. It cannot be replaced, so it is written through.
    Stream(File),
    /// The absolute path of a regular file, which need not exist. Links to it stay as they are.
    File(PathBuf),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Self> {
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINKS {
            let folder = fs::canonicalize(path.parent().unwrap_or(&path))?;
            if let Some(file) = open_descriptor(&folder, &path) {
                return file.map(Self::Stream);
            }
            match fs::symlink_metadata(&path) {
                Ok(meta) if meta.is_symlink() => path = folder.join(fs::read_link(&path)?),
                Ok(meta) if !meta.is_file() => {
                    return File::options().write(true).open(path).map(Self::Stream);
                }
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
                _ => return Ok(Self::File(path)),
            }
        }
        Err(io::Error::other("its links form a loop"))
    }
}

/// The descriptor that `path` names, if its real `folder` is a process's list of descriptors.
#[cfg(unix)]
fn open_descriptor(folder: &Path, path: &Path) -> Option<io::Result<File>> {
    use std::os::fd::{BorrowedFd, RawFd};

    let number: RawFd = path.file_name()?.to_str()?.parse().ok()?;
    let is_in_proc = folder.starts_with("/proc") && folder.ends_with("fd");
    if !is_in_proc && folder != Path::new("/dev/fd") {
        return None;
    }
    if is_in_proc && !folder.starts_with(fs::canonicalize("/proc/self").ok()?) {
        return Some(File::options().append(true).open(path));
    }
    // Opening the path again would start at the beginning of a file, and cannot reach a socket.
    let duplicate = fs::symlink_metadata(path).and_then(|_| {
        // SAFETY: the descriptor is open, since its entry exists, and no other thread closes any.
        #[allow(unsafe_code)]
        let descriptor = unsafe { BorrowedFd::borrow_raw(number) };
        descriptor.try_clone_to_owned()
    });
    Some(duplicate.map(File::from))
}

#[cfg(not(unix))]
fn open_descriptor(_: &Path, _: &Path) -> Option<io::Result<File>> {
    None
}
