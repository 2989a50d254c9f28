//! Where the bytes go: a file that appears whole or not at all, or else a stream.

use std::io::{self, IoSlice, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};

use varwire_core::Result;

use super::destination::Destination;
use super::temporary::{Complete, Temporary};
use crate::context::Context;
use crate::folder::paths::folder_of;

/// An output that is being written. A file appears only at [`Output::commit`], so dropping this
/// leaves whatever was at the path as it was.
#[doc(hidden)]
pub struct Output {
    target: Target,
    label: String,
    written_len: u64,
}

enum Target {
    /// Something that cannot be replaced, such as a pipe. It gets each byte at once.
    Stream(Box<dyn Write + Send>),
    File {
        temporary: Temporary,
        /// The path as the user gave it.
        given_path: PathBuf,
    },
}

#[doc(hidden)]
impl Output {
    /// Begins the file at `path`, or opens it if it is a pipe or a device.
    pub fn create(path: &Path) -> Result<Self> {
        match Destination::of(path).in_writing(path.display())? {
            Destination::Stream(file) => Ok(Self::of_stream(file, &path.display().to_string())),
            Destination::File(real_path) => {
                Self::create_in(folder_of(&real_path), real_path.clone(), path)
            }
        }
    }

    /// Begins a file in `folder`, which will take the name `final_path` on the same file system.
    pub(crate) fn create_in(folder: &Path, final_path: PathBuf, given_path: &Path) -> Result<Self> {
        let temporary = Temporary::create(folder, final_path).in_writing(given_path.display())?;
        Ok(Self {
            target: Target::File {
                temporary,
                given_path: given_path.into(),
            },
            label: given_path.display().to_string(),
            written_len: 0,
        })
    }

    pub fn of_stream(stream: impl Write + Send + 'static, label: &str) -> Self {
        Self {
            target: Target::Stream(Box::new(stream)),
            label: label.into(),
            written_len: 0,
        }
    }

    /// What to call it in errors and notices.
    pub fn label(&self) -> &str {
        &self.label
    }

    /// The path of the file as the user gave it, unless the output is a stream.
    pub fn file_path(&self) -> Option<&Path> {
        match &self.target {
            Target::File { given_path, .. } => Some(given_path),
            Target::Stream(_) => None,
        }
    }

    /// How many bytes have been written so far.
    pub fn written_len(&self) -> u64 {
        self.written_len
    }

    /// Asks the file system to set space aside for this range of the file, which will be written.
    /// That spares it the accounting for each page.
    #[cfg(target_os = "linux")]
    pub(crate) fn reserve(&self, range: Range<u64>) {
        use rustix::fs::{FallocateFlags, fallocate};

        if let Target::File { temporary, .. } = &self.target {
            let len = range.end - range.start;
            // Not every file system can. If the disk is full, the write will say so.
            let _ = fallocate(&temporary.file, FallocateFlags::KEEP_SIZE, range.start, len);
        }
    }

    #[cfg(not(target_os = "linux"))]
    pub(crate) fn reserve(&self, _range: Range<u64>) {}

    /// Ends the output. If it is a file, that now takes its name.
    pub(crate) fn commit(self, sync: bool) -> Result<()> {
        let label = self.label.clone();
        if let Some(file) = self.complete(sync)? {
            file.persist(sync).in_writing(label)?;
        }
        Ok(())
    }

    /// Ends the output. If it is a file, that is returned, and has yet to take its name.
    pub(crate) fn complete(mut self, sync: bool) -> Result<Option<Complete>> {
        self.flush().in_writing(&self.label)?;
        let Target::File { temporary, .. } = self.target else {
            return Ok(None);
        };
        Ok(Some(temporary.complete(sync).in_writing(&self.label)?))
    }

    fn writer(&mut self) -> &mut dyn Write {
        match &mut self.target {
            Target::Stream(stream) => stream,
            Target::File { temporary, .. } => &mut temporary.file,
        }
    }
}

impl Write for Output {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let len = self.writer().write_vectored(pieces)?;
        self.written_len += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.writer().flush()
    }
}
