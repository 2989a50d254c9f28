//! Bytes that can be read at any offset, wherever they are kept.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use varwire_core::{Bytes, Result};

use super::detect::HEAD_LEN;

/// A window of this size stays in the cache between its read and its checksum.
pub(crate) const DEFAULT_WINDOW_LEN: usize = 1 << 20;

/// Bytes that can be read at any offset, and from several threads at once.
///
/// It is implemented for a [`File`], and for [`Bytes`], which can wrap a memory map. Implement it to
/// read from an object store with range requests.
pub trait ReadAt: Send + Sync {
    /// How many bytes there are. It is asked once.
    ///
    /// # Errors
    /// Fails if that cannot be found out.
    fn byte_len(&self) -> io::Result<u64>;

    /// Fills all of `out` with the bytes from `offset`.
    ///
    /// # Errors
    /// Fails if they cannot be read.
    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()>;

    /// About how many bytes of a large tensor are best read at a time. The default of 1 MiB suits
    /// files. Raise it where each read takes long.
    fn window_len(&self) -> usize {
        DEFAULT_WINDOW_LEN
    }
}

impl ReadAt for File {
    fn byte_len(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        positioned_io::ReadAt::read_exact_at(self, offset, out)
    }
}

impl ReadAt for Bytes {
    fn byte_len(&self) -> io::Result<u64> {
        Ok(self.len() as u64)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        positioned_io::ReadAt::read_exact_at(&&self[..], offset, out)
    }
}

/// An open file, with its first bytes at hand.
pub struct Source {
    bytes: Box<dyn ReadAt>,
    len: u64,
    head: Vec<u8>,
    /// What to call it in errors.
    label: String,
}

impl Source {
    pub fn new(bytes: impl ReadAt + 'static, label: &str) -> Result<Arc<Self>> {
        let len = bytes.byte_len()?;
        let mut head = vec![0; len.min(HEAD_LEN) as usize];
        if len > 0 {
            bytes.read_at(0, &mut head)?;
        }
        Ok(Arc::new(Self {
            bytes: Box::new(bytes),
            len,
            head,
            label: label.into(),
        }))
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn head(&self) -> &[u8] {
        &self.head
    }

    pub fn label(&self) -> &str {
        &self.label
    }

    pub fn window_len(&self) -> usize {
        self.bytes.window_len().max(1)
    }

    /// Fills `out` with the bytes from `offset`, which must all exist.
    pub fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        let end = offset + out.len() as u64;
        debug_assert!(end <= self.len);
        if end <= self.head.len() as u64 {
            out.copy_from_slice(&self.head[offset as usize..end as usize]);
            return Ok(());
        }
        self.bytes.read_at(offset, out).map_err(|error| {
            if error.kind() == io::ErrorKind::UnexpectedEof {
                return io::Error::new(error.kind(), "it has become shorter since it was opened");
            }
            error
        })
    }

    /// All the bytes as a stream.
    pub fn reader(self: &Arc<Self>) -> impl Read + use<> {
        SourceReader {
            source: self.clone(),
            position: 0,
        }
    }
}

struct SourceReader {
    source: Arc<Source>,
    position: u64,
}

impl Read for SourceReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = (self.source.len - self.position).min(buffer.len() as u64) as usize;
        if len > 0 {
            self.source.read_at(self.position, &mut buffer[..len])?;
            self.position += len as u64;
        }
        Ok(len)
    }
}
