//! Reads and writes messages of any varwire format over [`std::io`], over tokio with the feature of that
//! name, and through a [`Splitter`] over any transport that carries messages.
//!
//! ```
//! use varwire_core::{Message, Variable};
//! use varwire_io::{Reader, Writer};
//! use varwire_paddle::brpc;
//!
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let mut file = Vec::new();
//! Writer::new(&mut file, brpc::Encoder::new()).write_message(&message)?;
//!
//! let mut reader = Reader::new(&file[..], brpc::Decoder::new());
//! assert_eq!(reader.read_message()?, Some(message));
//! assert_eq!(reader.read_message()?, None);
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod blocking;
mod budget;
mod endpoint;
mod inbox;
mod outbox;
mod reader;
mod splitter;
#[cfg(feature = "tokio")]
pub mod tokio;
mod turn;
mod writer;

pub use budget::{Budget, Share};
pub use endpoint::resolve;
pub use reader::Reader;
pub use splitter::Splitter;
pub use writer::Writer;

use std::{io, task::Poll};

/// Calls again for as long as a signal interrupts the call.
fn uninterrupted<T>(mut call: impl FnMut() -> Poll<io::Result<T>>) -> Poll<io::Result<T>> {
    loop {
        match call() {
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::Interrupted => {}
            outcome => return outcome,
        }
    }
}
