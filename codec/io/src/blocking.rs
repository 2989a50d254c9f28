//! Drives the logic that is shared with the tokio types on an ordinary thread, without a runtime.

use std::io::{self, IoSlice, Read, Write};
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use crate::link::{Sink, Source};

/// Makes a [`Source`] of a [`Read`], or a [`Sink`] of a [`Write`]. It blocks the thread until each
/// call is done, so it is never pending.
#[derive(Debug)]
pub(crate) struct Blocking<T>(pub(crate) T);

impl<R: Read> Source for Blocking<R> {
    fn read(&mut self, _: &mut Context<'_>, window: &mut [u8]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.read(window))
    }
}

impl<W: Write> Sink for Blocking<W> {
    fn write(&mut self, _: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>> {
        Poll::Ready(self.0.write_vectored(slices))
    }

    fn flush(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(self.0.flush())
    }
}

/// Runs work that waits for nothing but [`Blocking`] I/O, which one poll therefore completes.
pub(crate) fn poll_once<T>(work: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> T {
    match work(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("blocking I/O is never pending"),
    }
}

/// Runs work that may also wait for a [`Budget`](crate::Budget). The thread sleeps meanwhile.
pub(crate) fn block_on<T>(mut work: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    let waker = Waker::from(Arc::new(ThreadWaker(thread::current())));
    loop {
        match work(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}

/// Wakes a thread that sleeps in [`block_on`].
struct ThreadWaker(Thread);

impl Wake for ThreadWaker {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
