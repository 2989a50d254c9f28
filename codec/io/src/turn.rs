//! Bounds the work that an async reader or writer does before it lets other tasks run.
//!
//! A task gives up its thread only when it has to wait. With a fast peer it may never have to, and
//! would starve the other tasks. So its work is counted in bytes and divided into *turns*, and it
//! yields to the runtime at the end of each.

use std::task::{Context, Poll};

/// The bytes that one turn may read, write, compress or decompress: about a millisecond's worth.
pub(crate) const TURN_LEN: u64 = 2 << 20;

/// The bytes that each message or event counts as, so that a stream of tiny ones also ends a turn.
pub(crate) const CALL_LEN: u64 = 4 << 10;

/// The work that a task may still do before it yields.
///
/// A turn lasts across calls to the reader or writer, because a loop of calls that are all ready
/// never yields by itself.
#[derive(Debug)]
pub(crate) struct Turn {
    /// The bytes that a new turn starts with.
    full_len: u64,
    /// The bytes that are left of this turn.
    pub(crate) left_len: u64,
}

impl Turn {
    /// For blocking I/O, which has its thread to itself.
    pub(crate) const ENDLESS: Self = Self::new(u64::MAX);

    /// For tokio, where tasks share a thread.
    #[cfg(feature = "tokio")]
    pub(crate) const BOUNDED: Self = Self::new(TURN_LEN);

    const fn new(full_len: u64) -> Self {
        Self {
            full_len,
            left_len: full_len,
        }
    }

    /// Counts `len` bytes of work against this turn.
    pub(crate) fn spend(&mut self, len: u64) {
        self.left_len = self.left_len.saturating_sub(len);
    }

    pub(crate) fn is_over(&self) -> bool {
        self.left_len == 0
    }

    /// If this turn is over, starts the next one and returns `Pending`. The runtime polls the task
    /// again once other tasks have run.
    pub(crate) fn yield_if_over(&mut self, task: &mut Context<'_>) -> Poll<()> {
        if !self.is_over() {
            return Poll::Ready(());
        }
        self.left_len = self.full_len;
        if self.full_len == Self::ENDLESS.full_len {
            return Poll::Ready(());
        }
        yield_now(task)
    }
}

/// Unlike waking the task at once, this lets the runtime look at its sockets and timers first.
#[cfg(feature = "tokio")]
fn yield_now(task: &mut Context<'_>) -> Poll<()> {
    std::pin::pin!(tokio::task::yield_now()).poll(task)
}

/// Without tokio every turn is endless, so there is nothing to yield to.
#[cfg(not(feature = "tokio"))]
fn yield_now(_: &mut Context<'_>) -> Poll<()> {
    Poll::Ready(())
}
