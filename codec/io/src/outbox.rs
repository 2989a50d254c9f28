//! The part of a writer that does no I/O: what the next write is given.

use std::io::{self, IoSlice};
use std::task::{Poll, ready};

use bytes::Buf;
use varwire_core::{Encoder, Result};

use crate::Splitter;

/// Output gathers up to this size before it is written, unless a message ends first.
pub(crate) const BATCH_LEN: u64 = 64 << 10;

/// Pieces in one vectored write.
const MAX_SLICES: usize = 64;

/// Calls `write` until fewer than `min_len` bytes are queued.
pub(crate) fn drain(
    queue: &mut Splitter<impl Encoder>,
    min_len: u64,
    mut write: impl FnMut(&[IoSlice<'_>]) -> Poll<io::Result<usize>>,
) -> Poll<Result<()>> {
    loop {
        let pending = queue.encode(BATCH_LEN)?;
        if pending.byte_len() < min_len {
            return Poll::Ready(Ok(()));
        }
        let mut slices = [IoSlice::new(&[]); MAX_SLICES];
        let count = pending.chunks_vectored(&mut slices);
        match ready!(crate::uninterrupted(|| write(&slices[..count])))? {
            0 => return Poll::Ready(Err(io::Error::from(io::ErrorKind::WriteZero).into())),
            len => pending.advance(len),
        }
    }
}
