//! The seeded CRC-32 that covers every byte.

use crc32fast::Hasher;
use varwire_core::copy::Stream;
use varwire_core::{Error, ErrorKind, Result};

use crate::threads;

pub(crate) const CRC_LEN: usize = 4;

/// One thread's share. Less would cost more to hand over than to do.
const SHARE_LEN: usize = 512 << 10;

/// The CRC of `bytes`, continued from `seed`.
#[inline]
pub(crate) fn crc(seed: u32, bytes: &[u8]) -> u32 {
    let mut hasher = Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

/// [`crc`], on several threads if that is wanted and pays.
#[inline(always)]
pub(crate) fn crc_of_values(seed: u32, bytes: &[u8], parallel: bool) -> u32 {
    if bytes.len() < 2 * SHARE_LEN || threads::count(parallel) == 1 {
        return crc(seed, bytes);
    }
    crc_in_shares(seed, bytes)
}

fn crc_in_shares(seed: u32, bytes: &[u8]) -> u32 {
    combine(seed, bytes.chunks(SHARE_LEN).collect(), |share| {
        (crc(0, share), share.len())
    })
}

/// The CRC of all the shares in order. `work` gives the CRC and length of one, on any thread.
fn combine<S: Send>(
    seed: u32,
    shares: Vec<S>,
    work: impl Fn(S) -> (u32, usize) + Send + Sync,
) -> u32 {
    let mut whole = Hasher::new_with_initial(seed);
    for (crc, len) in threads::map(true, shares, work) {
        whole.combine(&Hasher::new_with_initial_len(crc, len as u64));
    }
    whole.finalize()
}

/// Copies `from` and gives its [`crc`], reading it from memory only once.
pub(crate) fn copy_and_crc(
    seed: u32,
    to: &mut [u8],
    from: &[u8],
    streamed: bool,
    parallel: bool,
) -> u32 {
    if from.len() >= 2 * SHARE_LEN && threads::count(parallel) > 1 {
        let shares = to
            .chunks_mut(SHARE_LEN)
            .zip(from.chunks(SHARE_LEN))
            .collect();
        return combine(seed, shares, |(to, from)| {
            (copy_and_crc(0, to, from, streamed, false), from.len())
        });
    }
    /// Short enough that the stores of one block drain during the CRC of the next.
    const BLOCK_LEN: usize = 2 << 10;
    // Blocks that end on the destination's cache lines leave no line half written.
    let (head, rest) = from.split_at((to.as_ptr().addr().wrapping_neg() % 64).min(from.len()));
    let mut hasher = Hasher::new_with_initial(seed);
    Stream::scope(to, streamed, |to| {
        let mut at = 0;
        for block in std::iter::once(head).chain(rest.chunks(BLOCK_LEN)) {
            to.write(at, block);
            hasher.update(block);
            at += block.len();
        }
    });
    hasher.finalize()
}

/// Fails unless the CRC stored at `offset` is the computed one.
#[inline]
pub(crate) fn check(computed: u32, stored: u32, what: &'static str, offset: u64) -> Result<()> {
    if computed != stored {
        return Err(Error::from(ErrorKind::Checksum { what }).at(offset));
    }
    Ok(())
}

/// Hands out the seed of each unit of a frame in turn.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Seeds(u32);

impl Seeds {
    #[inline]
    pub(crate) fn new(header_crc: u32) -> Self {
        Self(header_crc)
    }

    #[inline]
    pub(crate) fn take(&mut self) -> u32 {
        self.0 = self.0.wrapping_add(1);
        self.0
    }
}
