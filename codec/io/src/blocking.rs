//! Blocking I/O shares its logic with the asynchronous kind, and drives that from here.

use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

/// The outcome of work that only does blocking I/O.
pub(crate) fn now<T>(work: impl FnOnce(&mut Context<'_>) -> Poll<T>) -> T {
    match work(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => unreachable!("blocking I/O is never pending"),
    }
}

/// The outcome of work that can also wait for a budget. The thread sleeps meanwhile.
pub(crate) fn block_on<T>(mut work: impl FnMut(&mut Context<'_>) -> Poll<T>) -> T {
    let waker = Waker::from(Arc::new(Sleeper(thread::current())));
    loop {
        match work(&mut Context::from_waker(&waker)) {
            Poll::Ready(outcome) => return outcome,
            Poll::Pending => thread::park(),
        }
    }
}

struct Sleeper(Thread);

impl Wake for Sleeper {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
