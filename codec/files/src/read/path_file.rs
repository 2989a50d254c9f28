//! Keeps any number of files readable, although a process has few descriptors.
//!
//! A model can be a folder of thousands of files. The first few stay open, and the others are opened
//! again for each read.

use std::fs::{File, Metadata};
use std::io;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use super::ReadAt;

/// This is half of the descriptors that macOS gives a process by default.
const MAX_OPEN_COUNT: usize = 128;

static OPEN_COUNT: AtomicUsize = AtomicUsize::new(0);

/// A regular file that was opened by its path.
pub struct PathFile {
    version: Version,
    access: Access,
}

enum Access {
    Open(File),
    /// The absolute path to open it by.
    Closed(PathBuf),
}

/// Tells a file from one that has been saved in its place.
#[derive(PartialEq, Eq)]
struct Version {
    len: u64,
    modified: Option<SystemTime>,
    created: Option<SystemTime>,
}

impl PathFile {
    /// `file` has just been opened from `path`.
    pub fn new(file: File, path: &Path) -> io::Result<Self> {
        let version = Version::of(&file.metadata()?);
        let path = std::path::absolute(path)?;
        let take_one = |count| (count < MAX_OPEN_COUNT).then_some(count + 1);
        let access = match OPEN_COUNT.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take_one) {
            Ok(_) => Access::Open(file),
            Err(_) => Access::Closed(path),
        };
        Ok(Self { version, access })
    }
}

impl ReadAt for PathFile {
    fn byte_len(&self) -> io::Result<u64> {
        Ok(self.version.len)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        match &self.access {
            Access::Open(file) => file.read_at(offset, out),
            Access::Closed(path) => {
                let file = File::open(path)?;
                if Version::of(&file.metadata()?) != self.version {
                    return Err(io::Error::other("it has changed since it was opened"));
                }
                file.read_at(offset, out)
            }
        }
    }
}

impl Drop for PathFile {
    fn drop(&mut self) {
        if let Access::Open(_) = self.access {
            OPEN_COUNT.fetch_sub(1, Ordering::Relaxed);
        }
    }
}

impl Version {
    fn of(metadata: &Metadata) -> Self {
        Self {
            len: metadata.len(),
            modified: metadata.modified().ok(),
            created: metadata.created().ok(),
        }
    }
}
