//! The logic of a writer, blocking or not: when to encode more, and what each write is given.
//!
//! All progress is stored in the outbox and none in local variables. So after a call that is
//! pending, fails or is dropped, the next one goes on from the first unwritten byte.

use std::io::IoSlice;
use std::task::{Context, Poll, ready};

use bytes::Buf;
use varwire_core::{Encoder, Result};

use crate::link::{Link, Sink};
use crate::splitter::Splitter;
use crate::turn::{CALL_LEN, Turn};

/// Output gathers up to this size before it is written, unless a message ends first.
const BATCH_LEN: u64 = 64 << 10;

/// The most slices that one vectored write is given.
const MAX_SLICE_COUNT: usize = 64;

/// The state of a writer.
#[derive(Debug)]
pub(crate) struct Outbox<W, E> {
    pub(crate) link: Link<W>,
    /// What is yet to be encoded or written.
    pub(crate) queue: Splitter<E>,
}

/// How much of the queued output must be written.
#[derive(Clone, Copy)]
pub(crate) enum Drain {
    /// Less than a batch may stay behind, to be written together with what comes next.
    WholeBatches,
    /// Nothing may stay behind.
    Everything,
}

impl<W: Sink, E: Encoder> Outbox<W, E> {
    pub(crate) fn new(sink: W, encoder: E, turn: Turn) -> Self {
        Self {
            link: Link::new(sink, turn),
            queue: Splitter::unbounded(encoder),
        }
    }

    /// Encodes all that is queued, and writes as much of it as `drain` says. The two alternate, so
    /// that the bytes are still in the cache when they are written.
    pub(crate) fn poll_drain(&mut self, task: &mut Context<'_>, drain: Drain) -> Poll<Result<()>> {
        loop {
            let turn = &mut self.link.turn;
            ready!(turn.yield_if_over(task));
            let is_ready = self.queue.encode_within(BATCH_LEN, &mut turn.left_len)?;
            if !is_ready {
                continue;
            }

            // The output is shorter than a batch only if nothing is left to encode.
            let output = self.queue.output();
            let is_done = match drain {
                Drain::WholeBatches => output.byte_len() < BATCH_LEN,
                Drain::Everything => output.byte_len() == 0,
            };
            if is_done {
                turn.spend(CALL_LEN);
                return Poll::Ready(Ok(()));
            }

            let mut slices = [IoSlice::new(&[]); MAX_SLICE_COUNT];
            let slice_count = output.chunks_vectored(&mut slices);
            let written_len = ready!(self.link.write(task, &slices[..slice_count]))?;
            output.advance(written_len);
        }
    }
}
