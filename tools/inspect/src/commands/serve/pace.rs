//! Keeps a slow client from holding memory for ever.
//!
//! The time that the server spends waiting for a client is divided into *periods*, each as long as
//! `--timeout`. After each period, the server reviews how far the message has moved.

use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

use super::memory::Memory;

/// A message that holds no more than this may take its time, as long as it moves at all.
const MAX_HARMLESS_LEN: u64 = 64 << 10;

/// A larger one must move this many bytes in each period.
const MIN_MOVED_LEN: u64 = 4 << 10;

/// And while other calls wait for memory, it has this many periods in all.
pub const MAX_PERIOD_COUNT: u32 = 4;

/// A socket that times out once it has kept the server waiting for a whole period. The caller then
/// [reviews](Self::review) its pace. Time spent waiting for memory does not count.
pub struct Paced<'a> {
    socket: &'a TcpStream,
    timeout: Duration,
    /// Whether the message has begun. Before that, a client may be idle for as long as it likes.
    is_in_message: bool,
    /// Whether the latest read or write failed, as one does after a whole timeout without a byte.
    has_stalled: bool,
    /// How many periods this message has used up.
    period_count: u32,
    /// How long the client has kept the server waiting in this period.
    waited: Duration,
    /// How many bytes have been read or written in this period.
    moved_len: u64,
}

impl<'a> Paced<'a> {
    /// Paces one message. The socket's own timeouts must be `timeout`.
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
    /// `held_len` is how much memory its message holds.
    pub fn review(&mut self, held_len: u64, memory: &Memory) -> Result<()> {
        self.period_count = self.period_count.saturating_add(1);
        ensure!(!self.has_stalled, "it stalled inside a message");
        if held_len > MAX_HARMLESS_LEN {
            ensure!(
                self.moved_len >= MIN_MOVED_LEN,
                "it trickled a message that holds {held_len} bytes"
            );
            ensure!(
                !memory.is_short() || self.period_count < MAX_PERIOD_COUNT,
                "it was slow with a message that holds {held_len} bytes, while others wait for \
                 memory"
            );
        }

        self.waited = Duration::ZERO;
        self.moved_len = 0;
        Ok(())
    }

    /// Runs one read or write, and keeps count of its time and its bytes.
    fn transfer(
        &mut self,
        read_or_write: impl FnOnce(&TcpStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        if self.waited >= self.timeout {
            return Err(io::ErrorKind::TimedOut.into());
        }

        let start = Instant::now();
        let result = read_or_write(self.socket);
        if self.is_in_message {
            self.waited += start.elapsed();
        }

        self.has_stalled = result.is_err();
        if let Ok(len) = result {
            self.is_in_message = true;
            self.moved_len += len as u64;
        }
        result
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
        // A reply has begun as soon as there is something to write, so even the first wait counts.
        self.is_in_message = true;
        self.transfer(|mut socket| socket.write_vectored(pieces))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
