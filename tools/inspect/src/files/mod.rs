//! The files and pipes that the tool reads and writes, in any of its four formats.
//!
//! To read, [`Input::open`] tells the format from the first bytes, and gives a [`Reading`] that
//! makes the right decoder.
//!
//! To write, a [`Sink`] takes messages, cuts each down to what the format can hold ([`Fit`]), and
//! encodes it into an [`Output`], which is a file that appears whole or not at all.
//!
//! This module is written as a library. It takes [`ReadOptions`] and [`WriteOptions`] and parses no
//! flags, and it reports to an [`Observer`] and prints nothing. Of the rest of the tool it uses
//! only [`text`](crate::text).

mod backlog;
mod destination;
mod detect;
mod fit;
mod format;
mod input;
mod observer;
mod on_loss;
mod output;
mod read_options;
mod reading;
mod replace;
mod safetensors;
mod saved;
mod sink;
mod source;
mod stdio;
mod temporary;
mod write_options;

pub use fit::Fit;
pub use format::Format;
pub use input::{Input, glance};
pub use observer::Observer;
pub use on_loss::OnLoss;
pub use output::{Output, check_distinct};
pub use read_options::ReadOptions;
pub use reading::Reading;
pub use replace::replace_set;
pub use saved::ProgramChoice;
pub use sink::{Sink, Started};
pub use stdio::{Stdout, StdoutClosed};
pub use temporary::Complete;
pub use write_options::WriteOptions;
