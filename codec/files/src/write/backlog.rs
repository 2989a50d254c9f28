//! Keeps the values of variables that arrive before the output wants them.

use std::collections::HashMap;
use std::io::{Read, Seek, SeekFrom, Write};

use tempfile::SpooledTempFile;
use varwire_core::Result;

use crate::context::Context;

/// A backlog goes from memory to a temporary file beyond this size.
const MAX_IN_MEMORY_LEN: usize = 8 << 20;

/// Values are read back in pieces of this size.
const PIECE_LEN: u64 = 1 << 20;

/// The values of some variables, each known by its position in the input.
pub struct Backlog {
    file: SpooledTempFile,
    extents: HashMap<usize, Extent>,
}

/// Where one variable's values lie in the file.
pub struct Extent {
    start: u64,
    len: u64,
}

impl Backlog {
    pub fn new() -> Self {
        Self {
            file: SpooledTempFile::new(MAX_IN_MEMORY_LEN),
            extents: HashMap::new(),
        }
    }

    /// Adds a piece of the variable at `position`. One variable's pieces must come together.
    pub fn append(&mut self, position: usize, piece: &[u8]) -> Result<()> {
        let end = self.file.seek(SeekFrom::End(0))?;
        let empty = Extent { start: end, len: 0 };
        let extent = self.extents.entry(position).or_insert(empty);
        debug_assert_eq!(extent.start + extent.len, end);

        extent.len += piece.len() as u64;
        self.file
            .write_all(piece)
            .context("cannot write a temporary file")
    }

    /// Takes the variable at `position` off the backlog, if it is there. Read its values with
    /// [`next_piece`](Self::next_piece).
    pub fn take(&mut self, position: usize) -> Option<Extent> {
        self.extents.remove(&position)
    }

    /// Reads a piece from the start of `extent`, which shrinks by as much. Returns `None` once it
    /// is empty.
    pub fn next_piece(&mut self, extent: &mut Extent) -> Result<Option<Vec<u8>>> {
        if extent.len == 0 {
            return Ok(None);
        }

        let len = extent.len.min(PIECE_LEN);
        let mut piece = vec![0; len as usize];
        self.file.seek(SeekFrom::Start(extent.start))?;
        self.file
            .read_exact(&mut piece)
            .context("cannot read a temporary file")?;

        extent.start += len;
        extent.len -= len;
        Ok(Some(piece))
    }
}
