//! Standard input and output.

use std::io::{self, Write};
use std::path::Path;

/// Standard output, whose broken pipe can be told from a socket's.
///
/// The first only means that a reader such as `head` has had enough. The second is a failure.
pub struct Stdout;

/// The payload of the I/O error that [`Stdout`] gives once its reader has gone.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct StdoutClosed;

/// Whether `path` is `-`, which stands for standard input or output.
pub fn is_stdio(path: &Path) -> bool {
    path == Path::new("-")
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(mark_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(mark_closed)
    }
}

fn mark_closed(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => io::Error::new(io::ErrorKind::BrokenPipe, StdoutClosed),
        _ => error,
    }
}
