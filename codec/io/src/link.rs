//! The one place where readers and writers touch their file or socket.

use std::io::{self, IoSlice};
use std::task::{Context, Poll, ready};

use crate::turn::Turn;

/// A [`Source`] or a [`Sink`], with an account of the bytes that have passed through it.
#[derive(Debug)]
pub(crate) struct Link<T> {
    pub(crate) io: T,
    /// Every byte that is read or written counts against this.
    pub(crate) turn: Turn,
    /// The bytes that have been read or written so far.
    moved_len: u64,
}

/// Something to read from, blocking or not.
pub(crate) trait Source {
    /// Reads into the start of `window`, and returns how many bytes that was: 0 at the end.
    fn read(&mut self, task: &mut Context<'_>, window: &mut [u8]) -> Poll<io::Result<usize>>;
}

/// Something to write to, blocking or not.
pub(crate) trait Sink {
    /// Writes the first bytes of `slices`, and returns how many.
    fn write(&mut self, task: &mut Context<'_>, slices: &[IoSlice<'_>]) -> Poll<io::Result<usize>>;

    /// Sends on whatever the sink has buffered.
    fn flush(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>>;
}

impl<T> Link<T> {
    pub(crate) fn new(io: T, turn: Turn) -> Self {
        Self {
            io,
            turn,
            moved_len: 0,
        }
    }

    pub(crate) fn moved_len(&self) -> u64 {
        self.moved_len
    }

    fn count(&mut self, len: usize) {
        self.moved_len += len as u64;
        self.turn.spend(len as u64);
    }
}

impl<T: Source> Link<T> {
    /// Reads once, as [`Source::read`] does.
    pub(crate) fn read(
        &mut self,
        task: &mut Context<'_>,
        window: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let len = ready!(retry_if_interrupted(|| self.io.read(task, window)))?;
        self.count(len);
        Poll::Ready(Ok(len))
    }
}

impl<T: Sink> Link<T> {
    /// Writes once, as [`Sink::write`] does. A sink that takes no byte at all is an error.
    pub(crate) fn write(
        &mut self,
        task: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let len = ready!(retry_if_interrupted(|| self.io.write(task, slices)))?;
        if len == 0 {
            return Poll::Ready(Err(io::ErrorKind::WriteZero.into()));
        }
        self.count(len);
        Poll::Ready(Ok(len))
    }

    pub(crate) fn flush(&mut self, task: &mut Context<'_>) -> Poll<io::Result<()>> {
        retry_if_interrupted(|| self.io.flush(task))
    }
}

/// Makes a system call again for as long as a signal interrupts it.
fn retry_if_interrupted<T>(mut call: impl FnMut() -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    loop {
        match call() {
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::Interrupted => continue,
            outcome => return outcome,
        }
    }
}
