//! Connects the `files` module, which prints nothing itself, to the user's terminal.

use std::fmt;
use std::io::{BufWriter, Read};

use crate::files::{Observer, Stdout};
use crate::notice::notice;
use crate::progress::Progress;

/// Prints notices and progress bars to standard error.
pub struct Terminal;

impl Observer for Terminal {
    fn notice(&self, line: fmt::Arguments<'_>) {
        notice(line);
    }

    fn watch<'a>(&self, source: Box<dyn Read + 'a>, total_len: Option<u64>) -> Box<dyn Read + 'a> {
        Box::new(Progress::new(source, total_len))
    }
}

/// Buffered standard output, for text. Flush it.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::new(Stdout)
}
