//! Timeouts on sockets.

use std::io::{self, IoSlice, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

/// A socket with a deadline, which a peer cannot put off by trickling bytes.
///
/// A socket's own timeout starts afresh with each read or write. So before each one, that timeout
/// is set to the time that is left.
pub struct Timed<'a> {
    socket: &'a TcpStream,
    timeout: Duration,
    start: Instant,
}

impl<'a> Timed<'a> {
    /// The deadline is `timeout` from now.
    pub fn new(socket: &'a TcpStream, timeout: Duration) -> Self {
        Self {
            socket,
            timeout,
            start: Instant::now(),
        }
    }

    /// Allows the whole timeout again, from now.
    pub fn restart(&mut self) {
        self.start = Instant::now();
    }

    /// Fails once the deadline has passed.
    fn time_left(&self) -> io::Result<Duration> {
        let time_left = self.timeout.saturating_sub(self.start.elapsed());
        if time_left.is_zero() {
            return Err(io::ErrorKind::TimedOut.into());
        }
        Ok(time_left)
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

/// Parses the value of `--timeout`, which may have a fraction.
pub fn parse_seconds(text: &str) -> Result<Duration, &'static str> {
    if let Ok(seconds) = text.parse()
        && let Ok(duration) = Duration::try_from_secs_f64(seconds)
        && !duration.is_zero()
    {
        return Ok(duration);
    }
    Err("write a number of seconds above 0")
}

/// Whether a socket's timeout has passed. Platforms differ in how they say so.
pub fn is_timeout(error: &varwire::Error) -> bool {
    let varwire::ErrorKind::Io(io_error) = error.kind() else {
        return false;
    };
    matches!(
        io_error.kind(),
        io::ErrorKind::TimedOut | io::ErrorKind::WouldBlock
    )
}
