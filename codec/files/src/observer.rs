//! How reading and writing report to their caller, since they print nothing themselves.

use std::fmt;

use varwire_core::Result;

/// Hears of what happens while files are read and written. Both methods do nothing by default.
pub trait Observer: Send + Sync {
    /// Takes a line about something that is no error, but that a user should know, such as which
    /// program gave Paddle's saved tensors their names.
    fn notice(&self, _line: fmt::Arguments<'_>) {}

    /// Hears that work begins which will go through `total_len` bytes, if that is known.
    fn begin(&self, _total_len: Option<u64>) -> Progress {
        Box::new(|_len| Ok(()))
    }
}

/// It is called with the size of each step of some work, perhaps from several threads, and is
/// dropped when that work ends. If it returns an error, the work stops and fails with that.
pub type Progress = Box<dyn Fn(u64) -> Result<()> + Send + Sync>;

/// The observer that ignores everything.
pub(crate) struct Silent;

impl Observer for Silent {}

impl fmt::Debug for dyn Observer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Observer")
    }
}
