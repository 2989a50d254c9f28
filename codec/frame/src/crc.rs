//! The CRC-32 checksums that cover every byte of a frame.
//!
//! Each raw section and each chunk is a *unit* with a checksum of its own. That checksum starts
//! from a *seed*, which is the header's checksum plus the unit's number. So a unit that is moved,
//! repeated or dropped fails its check, even among units of equal bytes.

use crc32fast::Hasher;
use varwire_core::copy::{Stream, is_streamed};
use varwire_core::{Error, ErrorKind, Result};

use crate::threads;

pub(crate) const CRC_LEN: usize = 4;

/// One thread's share of a large input. Less would cost more to hand over than to compute.
const SHARE_LEN: usize = 512 << 10;

/// Copying and checksumming take turns in blocks of this size. It is short enough that the stores
/// of one block drain during the checksum of the next.
const BLOCK_LEN: usize = 2 << 10;

const CACHE_LINE_LEN: usize = 64;

/// The checksum of `bytes`, continued from `seed`.
#[inline]
pub(crate) fn crc(seed: u32, bytes: &[u8]) -> u32 {
    let mut hasher = Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

/// `crc(seed, bytes)` without the bytes, from their length and from `crc(0, bytes)`.
pub(crate) fn add_seed(seed: u32, unseeded_crc: u32, len: usize) -> u32 {
    let mut hasher = Hasher::new_with_initial(seed);
    hasher.combine(&Hasher::new_with_initial_len(unseeded_crc, len as u64));
    hasher.finalize()
}

/// `crc(0, bytes)` without the bytes, from their length and from `crc(seed, bytes)`.
pub(crate) fn remove_seed(seed: u32, seeded_crc: u32, len: usize) -> u32 {
    // A seed changes a checksum by an exclusive or with a term that depends only on the seed and
    // the length. Adding the seed a second time therefore takes it out.
    add_seed(seed, seeded_crc, len)
}

/// [`crc`], on several threads if that is wanted and pays.
#[inline(always)]
pub(crate) fn crc_of_values(seed: u32, values: &[u8], parallel: bool) -> u32 {
    if is_worth_sharing(values.len(), parallel) {
        crc_on_threads(seed, values)
    } else {
        crc(seed, values)
    }
}

/// Copies part of a tensor of `tensor_len` bytes and returns its [`crc`], reading it from memory
/// only once.
pub(crate) fn copy_and_crc(
    seed: u32,
    to: &mut [u8],
    from: &[u8],
    tensor_len: u64,
    parallel: bool,
) -> u32 {
    if !is_worth_sharing(from.len(), parallel) {
        return copy_and_crc_here(seed, to, from, tensor_len);
    }
    let shares = to.chunks_mut(SHARE_LEN).zip(from.chunks(SHARE_LEN));
    let share_crcs = threads::map(parallel, shares.collect(), |(to, from)| {
        copy_and_crc_here(0, to, from, tensor_len)
    });
    join_shares(seed, from, &share_crcs)
}

/// Fails unless the checksum that is stored at `offset` is the computed one.
#[inline]
pub(crate) fn check(computed: u32, stored: u32, what: &'static str, offset: u64) -> Result<()> {
    if computed != stored {
        return Err(Error::from(ErrorKind::Checksum { what }).at(offset));
    }
    Ok(())
}

#[inline(always)]
fn is_worth_sharing(len: usize, parallel: bool) -> bool {
    len >= 2 * SHARE_LEN && threads::count(parallel) > 1
}

fn crc_on_threads(seed: u32, values: &[u8]) -> u32 {
    let shares = values.chunks(SHARE_LEN).collect();
    let share_crcs = threads::map(true, shares, |share| crc(0, share));
    join_shares(seed, values, &share_crcs)
}

/// `crc(seed, values)`, from the unseeded checksum of each share of them.
fn join_shares(seed: u32, values: &[u8], share_crcs: &[u32]) -> u32 {
    let mut crc = seed;
    for (share, &share_crc) in values.chunks(SHARE_LEN).zip(share_crcs) {
        crc = add_seed(crc, share_crc, share.len());
    }
    crc
}

/// [`copy_and_crc`] on this thread.
fn copy_and_crc_here(seed: u32, to: &mut [u8], from: &[u8], tensor_len: u64) -> u32 {
    // The first block is cut short, so that the others end on the destination's cache lines and
    // leave no line half written.
    let head_len = to.as_ptr().align_offset(CACHE_LINE_LEN).min(from.len());
    let (head, rest) = from.split_at(head_len);
    let blocks = std::iter::once(head).chain(rest.chunks(BLOCK_LEN));

    let mut hasher = Hasher::new_with_initial(seed);
    Stream::scope(to, is_streamed(tensor_len), |to| {
        let mut copied_len = 0;
        for block in blocks {
            to.write(copied_len, block);
            hasher.update(block);
            copied_len += block.len();
        }
    });
    hasher.finalize()
}

/// Hands out the seed of each unit of a frame in turn.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seeds {
    last: u32,
}

impl Seeds {
    #[inline]
    pub(crate) fn new(header_crc: u32) -> Self {
        Self { last: header_crc }
    }

    /// The seed of the next unit.
    #[inline]
    pub(crate) fn peek(self) -> u32 {
        self.last.wrapping_add(1)
    }

    /// Moves on by this many units.
    pub(crate) fn pass_over(&mut self, unit_count: u64) {
        self.last = self.last.wrapping_add(unit_count as u32);
    }

    /// The seed of the next unit, and moves on to the one after it.
    #[inline]
    pub(crate) fn take(&mut self) -> u32 {
        self.last = self.peek();
        self.last
    }
}
