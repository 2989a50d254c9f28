//! Keeps a slow client from holding memory for ever.

use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// A message that holds no more than this may take its time, as long as it moves at all.
const MAX_HARMLESS_LEN: u64 = 64 << 10;

/// A larger one must move this many bytes in each period.
const MIN_MOVED_LEN: u64 = 4 << 10;

/// And while other calls wait for memory, it has this many periods in all.
pub const MAX_PERIODS: u32 = 4;

/// A socket that times out once it has kept the server waiting for a whole period of one timeout.
/// The caller then [reviews](Self::review) its pace. Time spent waiting for memory does not count.
pub struct Paced<'a> {
    socket: &'a TcpStream,
    timeout: Duration,
    /// A client may be idle before its message for as long as it likes.
    is_in_message: bool,
    has_stalled: bool,
    period_count: u32,
    /// In this period.
    waited: Duration,
    moved_len: u64,
}

impl<'a> Paced<'a> {
    /// For one message. The socket's own timeouts must be `timeout`.
    pub fn new(socket: &'a TcpStream, timeout: Duration) -> Self {
        Self {
            socket,
            timeout,
            is_in_message: false,
            has_stalled: false,
            period_count: 0,
            waited: Duration::ZERO,
            moved_len: 0,
        }
    }

    /// After a timeout, starts the next period, or fails if the client is to be dropped.
    pub fn review(&mut self, held_len: u64, is_memory_short: bool) -> Result<()> {
        self.period_count = self.period_count.saturating_add(1);
        ensure!(!self.has_stalled, "it stalled inside a message");
        if held_len > MAX_HARMLESS_LEN {
            ensure!(
                self.moved_len >= MIN_MOVED_LEN,
                "it trickled a message that holds {held_len} bytes"
            );
            ensure!(
                !is_memory_short || self.period_count < MAX_PERIODS,
                "it was slow with a message that holds {held_len} bytes, while others wait for memory"
            );
        }
        self.waited = Duration::ZERO;
        self.moved_len = 0;
        Ok(())
    }

    fn transfer(
        &mut self,
        call: impl FnOnce(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.waited >= self.timeout {
            return Err(io::ErrorKind::TimedOut.into());
        }
        let start = Instant::now();
        let outcome = call(self.socket);
        if self.is_in_message {
            self.waited += start.elapsed();
        }
        self.has_stalled = outcome.is_err();
        if let Ok(len) = outcome {
            self.is_in_message = true;
            self.moved_len += len as u64;
        }
        outcome
    }
}

impl Read for Paced<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.transfer(|mut socket| socket.read(buffer))
    }
}

impl Write for Paced<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.transfer(|mut socket| socket.write(bytes))
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.is_in_message = true;
        self.transfer(|mut socket| socket.write_vectored(pieces))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
