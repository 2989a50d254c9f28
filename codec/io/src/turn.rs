//! Bounds the work that an async reader or writer does before it lets other tasks run.

use std::task::{Context, Poll};

/// The bytes that one turn may read, write, compress or decompress: about a millisecond's worth.
pub(crate) const TURN_LEN: u64 = 2 << 20;

/// What a message or an event counts as, so that a stream of tiny ones also ends a turn.
pub(crate) const CALL_LEN: u64 = 4 << 10;

/// A turn lasts across calls, since a loop of calls that are all ready never yields by itself.
#[derive(Debug)]
pub(crate) struct Turn {
    len: u64,
    pub(crate) left_len: u64,
}

impl Turn {
    /// For blocking I/O, which has its thread to itself.
    pub(crate) const ENDLESS: Self = Self {
        len: u64::MAX,
        left_len: u64::MAX,
    };

    #[cfg(feature = "tokio")]
    pub(crate) const BOUNDED: Self = Self {
        len: TURN_LEN,
        left_len: TURN_LEN,
    };

    pub(crate) fn spend(&mut self, len: u64) {
        self.left_len = self.left_len.saturating_sub(len);
    }

    /// Ready while some of the turn is left. Otherwise it starts the next, which is polled once
    /// other tasks have run.
    pub(crate) fn poll(&mut self, task: &mut Context<'_>) -> Poll<()> {
        if self.left_len > 0 {
            return Poll::Ready(());
        }
        self.left_len = self.len;
        if self.len == Self::ENDLESS.len {
            Poll::Ready(())
        } else {
            yield_now(task)
        }
    }
}

/// Unlike waking the task at once, this lets the runtime look at its sockets and timers first.
#[cfg(feature = "tokio")]
fn yield_now(task: &mut Context<'_>) -> Poll<()> {
    std::pin::pin!(tokio::task::yield_now()).poll(task)
}

#[cfg(not(feature = "tokio"))]
fn yield_now(_: &mut Context<'_>) -> Poll<()> {
    Poll::Ready(())
}
