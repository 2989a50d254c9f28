//! The values of a patch: for each block that has changes, a header and a body.

use varwire_core::format::check_count;
use varwire_core::memory::try_reserve;
use varwire_core::{Changes, Description, Patch, Result, Variable};

use crate::bits::invalid;
use crate::block::{self, BLOCK_LEN, Block, Change};

/// The block's index, the number of its changes and the length of its body.
const HEADER_LEN: usize = 12;

/// It bounds the memory that a reader needs, and is more than any block takes.
const MAX_BODY_LEN: u64 = 8 << 20;

/// Writes the values of a patch, a block at a time.
#[derive(Debug)]
pub struct Coder {
    tensor: Description,
    /// The values that have not been taken yet.
    pub coded: Vec<u8>,
    coded_len: u64,
    change_count: u64,
}

#[allow(clippy::missing_errors_doc)]
impl Coder {
    /// No changes yet, for this tensor.
    pub fn new(tensor: &Description) -> Self {
        Self {
            tensor: tensor.clone(),
            coded: Vec::new(),
            coded_len: 0,
            change_count: 0,
        }
    }

    /// Adds the block that starts at the byte `start`, which comes after all earlier ones.
    pub fn add_block(&mut self, start: u64, changes: &[Change]) -> Result<()> {
        if changes.is_empty() {
            return Ok(());
        }
        let header_start = self.coded.len();
        self.coded.extend_from_slice(&[0; HEADER_LEN]);
        block::encode(changes, self.tensor.dtype().word_len(), &mut self.coded)?;

        let len = self.coded.len() - header_start;
        let fields = [
            (start / BLOCK_LEN) as u32,
            changes.len() as u32,
            (len - HEADER_LEN) as u32,
        ];
        self.coded[header_start..][..HEADER_LEN]
            .copy_from_slice(fields.map(u32::to_le_bytes).as_flattened());
        self.coded_len += len as u64;
        self.change_count += changes.len() as u64;
        Ok(())
    }

    /// Whether the patch so far is worth sending. Weights compress to about two thirds, so one of
    /// more than half their size saves too little to be worth its slower decoding.
    pub fn pays(&self) -> bool {
        self.coded_len <= self.tensor.byte_len() / 2
    }

    /// The description of the patch. It is `None` in the one case in four billion where the values
    /// differ and their checksums do not, since a receiver could not tell one from the other.
    pub fn description(&self, base_crc: u32, new_crc: u32) -> Result<Option<Description>> {
        if self.change_count > 0 && base_crc == new_crc {
            return Ok(None);
        }
        let changes = Changes::new(self.tensor.clone(), base_crc, new_crc, self.change_count)?;
        Description::of_patch(Patch::Changes(changes), self.coded_len).map(Some)
    }

    /// The patch, if none of its values have been taken. It is `None` when its description is.
    pub fn finish(mut self, base_crc: u32, new_crc: u32) -> Result<Option<Variable>> {
        let Some(description) = self.description(base_crc, new_crc)? else {
            return Ok(None);
        };
        self.coded.shrink_to_fit();
        Variable::new(description, self.coded.into()).map(Some)
    }
}

/// Lists the blocks of a patch whose values are `coded`.
///
/// # Errors
/// As [`find_blocks_in`].
pub fn find_blocks(changes: &Changes, coded: &[u8]) -> Result<Vec<Block>> {
    find_blocks_in(changes, coded.len() as u64, |offset, out| {
        out.copy_from_slice(&coded[offset as usize..][..out.len()]);
        Ok(())
    })
}

/// Lists the blocks of a patch with `coded_len` bytes of values, whose headers `read_at` fetches.
///
/// # Errors
/// Fails if that does, if a header is not valid, or if memory runs out.
pub fn find_blocks_in(
    changes: &Changes,
    coded_len: u64,
    mut read_at: impl FnMut(u64, &mut [u8]) -> Result<()>,
) -> Result<Vec<Block>> {
    let tensor_len = changes.tensor().byte_len();
    let word_len = changes.tensor().dtype().word_len();
    let mut blocks = Vec::new();
    let mut offset = 0;
    let mut next_start = 0;
    let mut total_count = 0;
    while offset < coded_len {
        let body_start = offset + HEADER_LEN as u64;
        if body_start > coded_len {
            return Err(invalid("ends early"));
        }
        let mut fields = [[0; 4]; 3];
        read_at(offset, fields.as_flattened_mut())?;
        let [index, change_count, body_len] =
            fields.map(|field| u64::from(u32::from_le_bytes(field)));

        let start = index * BLOCK_LEN;
        if !(next_start..tensor_len).contains(&start) {
            return Err(invalid("is out of order, or past the end of the tensor"));
        }
        let end = tensor_len.min(start + BLOCK_LEN);
        // A change takes at least two bits, so a short body cannot ask for much memory.
        let max_count = ((end - start) / word_len as u64).min(4 * body_len);
        if !(1..=max_count).contains(&change_count) {
            return Err(invalid("has no changes, or more than it can hold"));
        }
        if body_len > MAX_BODY_LEN.min(coded_len - body_start) {
            return Err(invalid("has a body that is too long"));
        }

        offset = body_start + body_len;
        next_start = end;
        total_count += change_count;
        try_reserve(&mut blocks, 1)?;
        blocks.push(Block {
            range: start..end,
            body: body_start..offset,
            word_len,
            change_count: change_count as usize,
        });
    }
    check_count(
        "changes",
        total_count,
        "the patch's header",
        changes.count(),
    )?;
    Ok(blocks)
}

impl Block {
    /// [`decode`](Self::decode), for a block among the values `coded`.
    ///
    /// # Errors
    /// As `decode`.
    pub fn decode_from(&self, coded: &[u8], changes: &mut Vec<Change>) -> Result<()> {
        self.decode(
            &coded[self.body.start as usize..self.body.end as usize],
            changes,
        )
    }
}
