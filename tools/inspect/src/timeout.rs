//! Timeouts on sockets.

use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// A socket with a deadline, which a peer cannot put off by trickling bytes.
pub struct Timed<'a> {
    socket: &'a TcpStream,
    pub timeout: Duration,
    since: Instant,
}

impl<'a> Timed<'a> {
    pub fn new(socket: &'a TcpStream, timeout: Duration) -> Self {
        Self {
            socket,
            timeout,
            since: Instant::now(),
        }
    }

    /// Allows the whole timeout again, from now.
    pub fn restart(&mut self) {
        self.since = Instant::now();
    }

    fn time_left(&self) -> io::Result<Duration> {
        let left = self.timeout.saturating_sub(self.since.elapsed());
        if left.is_zero() {
            Err(io::ErrorKind::TimedOut.into())
        } else {
            Ok(left)
        }
    }
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_read_timeout(Some(self.time_left()?))?;
        self.socket.read(buffer)
    }
}

impl Write for Timed<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.time_left()?))?;
        self.socket.write(bytes)
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        self.socket.set_write_timeout(Some(self.time_left()?))?;
        self.socket.write_vectored(pieces)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    let seconds = text
        .parse()
        .ok()
        .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    seconds
        .filter(|seconds| !seconds.is_zero())
        .ok_or("write a number of seconds above 0")
}

/// Whether a socket's timeout has passed. Platforms differ in how they say so.
pub fn is_timeout(error: &varwire::Error) -> bool {
    use std::io::ErrorKind::{TimedOut, WouldBlock};
    matches!(error.kind(), varwire::ErrorKind::Io(e) if matches!(e.kind(), TimedOut | WouldBlock))
}
