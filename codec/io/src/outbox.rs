//! The part of a writer that does no I/O: what the next write is given.

use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use bytes::Buf;
use varwire_core::{Encoder, Result};

use crate::Splitter;
use crate::turn::{CALL_LEN, Turn};

/// Output gathers up to this size before it is written, unless a message ends first.
pub(crate) const BATCH_LEN: u64 = 64 << 10;

/// Pieces in one vectored write.
const MAX_SLICES: usize = 64;

/// Calls `write` until everything queued is encoded, and fewer than `min_len` bytes are unwritten.
pub(crate) fn drain(
    queue: &mut Splitter<impl Encoder>,
    min_len: u64,
    turn: &mut Turn,
    task: &mut Context<'_>,
    mut write: impl FnMut(&mut Context<'_>, &[IoSlice<'_>]) -> Poll<io::Result<usize>>,
) -> Poll<Result<()>> {
    loop {
        ready!(turn.poll(task));
        if !queue.encode_within(BATCH_LEN, &mut turn.left_len)? {
            continue;
        }
        let pending = queue.output();
        if pending.byte_len() < min_len {
            turn.spend(CALL_LEN);
            return Poll::Ready(Ok(()));
        }
        let mut slices = [IoSlice::new(&[]); MAX_SLICES];
        let count = pending.chunks_vectored(&mut slices);
        let len = ready!(crate::uninterrupted(|| write(task, &slices[..count])))?;
        if len == 0 {
            return Poll::Ready(Err(io::Error::from(io::ErrorKind::WriteZero).into()));
        }
        pending.advance(len);
        turn.spend(len as u64);
    }
}
