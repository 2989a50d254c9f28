//! Makes the patches of tensors that are in files, and keeps them in a temporary one.

use std::fs::File;
use std::io::{self, Seek, SeekFrom, Write};
use std::sync::Arc;

use varwire_core::Result;
use varwire_core::memory::try_zeroed;
use varwire_patch::internal::{BLOCK_LEN, Maker, check_is_no_patch};

use crate::context::Context;
use crate::{ReadAt, Tensor};

/// The values of the patches so far. A frame's header lists their sizes, so all must be made before
/// the first is written.
pub(super) struct Spool {
    file: Arc<File>,
    len: u64,
    base_block: Vec<u8>,
    new_block: Vec<u8>,
}

/// The values of one patch.
struct Extent {
    file: Arc<File>,
    start: u64,
    len: u64,
}

impl Spool {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            file: Arc::new(tempfile::tempfile().context("cannot create a temporary file")?),
            len: 0,
            base_block: try_zeroed(BLOCK_LEN)?,
            new_block: try_zeroed(BLOCK_LEN)?,
        })
    }

    /// The patch from `base` to `new`, or `None` if that should go whole.
    pub(super) fn make_patch(
        &mut self,
        base: Option<&Tensor>,
        new: &Tensor,
    ) -> Result<Option<Tensor>> {
        let description = new.description()?;
        check_is_no_patch(&description)?;
        let Some(base) = base else {
            return Ok(None);
        };
        let base_description = base.description()?;
        check_is_no_patch(&base_description)?;
        if base_description != description || !description.can_be_patched() {
            return Ok(None);
        }

        let start = self.len;
        let mut maker = Maker::new(&description);
        while let Some(range) = maker.next_block() {
            let len = (range.end - range.start) as usize;
            base.read_at(range.start, &mut self.base_block[..len])?;
            new.read_at(range.start, &mut self.new_block[..len])?;
            maker.add_block(&self.base_block[..len], &self.new_block[..len])?;
            if !maker.coder.pays() {
                // The next patch overwrites what there is of this one.
                self.len = start;
                return Ok(None);
            }
            self.append(&std::mem::take(&mut maker.coder.coded))?;
        }

        let [base_crc, new_crc] = maker.crcs();
        let Some(patch) = maker.coder.description(base_crc, new_crc)? else {
            return Ok(None);
        };
        let extent = Extent {
            file: self.file.clone(),
            start,
            len: self.len - start,
        };
        Tensor::from_source(new.name(), patch, extent).map(Some)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        let mut file = &*self.file;
        file.seek(SeekFrom::Start(self.len))
            .and_then(|_| file.write_all(bytes))
            .context("cannot write a temporary file")?;
        self.len += bytes.len() as u64;
        Ok(())
    }
}

impl ReadAt for Extent {
    fn byte_len(&self) -> io::Result<u64> {
        Ok(self.len)
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.file.read_at(self.start + offset, out)
    }
}
