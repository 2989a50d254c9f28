//! How reading and writing report to their caller, since they print nothing themselves.

use std::fmt;
use std::io::Read;

/// Hears of what happens while files are read and written.
pub trait Observer: Send + Sync {
    /// Takes a notice: a line about something that is no error, but that the user should know.
    fn notice(&self, line: fmt::Arguments<'_>);

    /// Wraps a source that is about to be read to its end, so that the progress can be shown.
    /// `total_len` is its size, if that is known.
    fn watch<'a>(&self, source: Box<dyn Read + 'a>, total_len: Option<u64>) -> Box<dyn Read + 'a>;
}
