//! The files and pipes that the tool reads and writes.

mod format;
mod input;
mod output;
mod progress;

pub use format::{Format, WriteOptions};
pub use input::{Input, ReadArgs};
pub use output::{Output, StdoutClosed, stdout};
