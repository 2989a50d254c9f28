//! Finds what an output path stands for: a file to replace, or a stream to write through.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// As many links as Linux follows.
const MAX_LINK_COUNT: usize = 40;

pub enum Destination {
    /// An open descriptor, a device or a named pipe. It cannot be replaced, so it is written
    /// through.
    Stream(File),
    /// The absolute path of a regular file, which need not exist. Links to it stay as they are.
    File(PathBuf),
}

impl Destination {
    pub fn of(path: &Path) -> io::Result<Self> {
        // Links are followed one at a time, since any step may land on a descriptor. `/dev/stdout`
        // does, and resolving it to the end would give the file that it is redirected to.
        let mut path = std::path::absolute(path)?;
        for _ in 0..MAX_LINK_COUNT {
            let folder = fs::canonicalize(path.parent().unwrap_or(&path))?;
            if let Some(file) = open_descriptor(&folder, &path) {
                return Ok(Self::Stream(file?));
            }

            let metadata = match fs::symlink_metadata(&path) {
                Ok(metadata) => metadata,
                Err(error) if error.kind() == io::ErrorKind::NotFound => {
                    return Ok(Self::File(path));
                }
                Err(error) => return Err(error),
            };
            if metadata.is_file() {
                return Ok(Self::File(path));
            }
            if !metadata.is_symlink() {
                let file = File::options().write(true).open(path)?;
                return Ok(Self::Stream(file));
            }
            path = folder.join(fs::read_link(&path)?);
        }
        Err(io::Error::other("its links form a loop"))
    }
}

/// Opens the descriptor that `path` names, or returns `None` if it names none. `folder` is the real
/// path of its folder, which for a descriptor is `/dev/fd` or `/proc/PID/fd`.
#[cfg(unix)]
fn open_descriptor(folder: &Path, path: &Path) -> Option<io::Result<File>> {
    let number = path.file_name()?.to_str()?.parse().ok()?;
    if folder == Path::new("/dev/fd") {
        return Some(duplicate(number, path));
    }
    if !(folder.starts_with("/proc") && folder.ends_with("fd")) {
        return None;
    }

    let own_process = fs::canonicalize("/proc/self").ok()?;
    if folder.starts_with(own_process) {
        Some(duplicate(number, path))
    } else {
        // Another process's descriptor cannot be duplicated, and appending comes closest.
        Some(File::options().append(true).open(path))
    }
}

#[cfg(not(unix))]
fn open_descriptor(_folder: &Path, _path: &Path) -> Option<io::Result<File>> {
    None
}

/// Duplicates one of this process's descriptors, which is listed at `entry`. Opening that path
/// instead would start at the beginning of a file, and cannot reach a socket.
#[cfg(unix)]
fn duplicate(number: std::os::fd::RawFd, entry: &Path) -> io::Result<File> {
    fs::symlink_metadata(entry)?;
    // SAFETY: the descriptor is open, since its entry exists, and the caller has lent it by naming it
    // as the output. It is only duplicated, which gives no access that opening its entry would not.
    #[allow(unsafe_code)]
    let descriptor = unsafe { std::os::fd::BorrowedFd::borrow_raw(number) };
    Ok(descriptor.try_clone_to_owned()?.into())
}
