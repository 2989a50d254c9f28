//! Files without a name, which only Linux has (`O_TMPFILE`).
//!
//! The system deletes such a file when it is closed, so even a kill leaves nothing behind.

use std::fs::File;
use std::io;
use std::path::Path;

/// Creates an unnamed file in `folder`, or returns `None` if that cannot be done there.
#[cfg(target_os = "linux")]
pub fn create(folder: &Path) -> Option<File> {
    use rustix::fs::{Mode, OFlags};

    let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
    // As for any new file, the umask narrows these permissions.
    let mode = Mode::from_raw_mode(0o666);
    let file = File::from(rustix::fs::open(folder, flags, mode).ok()?);

    // Where `/proc` is not mounted, the file could never be given a name.
    if !path_in_proc(&file).exists() {
        return None;
    }
    Some(file)
}

/// Gives an unnamed file the name `path`, which must be free.
#[cfg(target_os = "linux")]
pub fn link(file: &File, path: &Path) -> io::Result<()> {
    use rustix::fs::{AtFlags, CWD, linkat};

    linkat(CWD, path_in_proc(file), CWD, path, AtFlags::SYMLINK_FOLLOW)?;
    Ok(())
}

/// The only path that leads to an unnamed file: the link to its descriptor.
#[cfg(target_os = "linux")]
fn path_in_proc(file: &File) -> std::path::PathBuf {
    use std::os::fd::AsRawFd;

    format!("/proc/self/fd/{}", file.as_raw_fd()).into()
}

#[cfg(not(target_os = "linux"))]
pub fn create(_folder: &Path) -> Option<File> {
    None
}

#[cfg(not(target_os = "linux"))]
pub fn link(_file: &File, _path: &Path) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
