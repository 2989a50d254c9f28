//! Reads and writes the messages of any varwire format.
//!
//! The formats' encoders and decoders do no I/O. This crate connects them to a transport:
//!
//! - [`Reader`] and [`Writer`] block on a [`std::io`] file, pipe or socket.
//! - The module `tokio`, behind the feature of that name, has their asynchronous twins.
//! - [`Splitter`] cuts the encoded bytes to size for a transport that caps what it carries at once.
//! - [`Budget`] bounds the memory that all the connections of a server use together.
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

// The blocking and the tokio types are thin shells around the same logic, which is in `inbox` for
// reading and in `outbox` for writing. That logic is written with `Poll`, and `blocking` drives it
// without a runtime.
mod blocking;
mod budget;
mod endpoint;
mod inbox;
mod link;
mod outbox;
mod parts;
mod reader;
mod splitter;
#[cfg(feature = "tokio")]
pub mod tokio;
mod turn;
mod writer;

pub use budget::{Budget, Share};
pub use endpoint::resolve;
pub use parts::ReaderParts;
pub use reader::Reader;
pub use splitter::Splitter;
pub use writer::Writer;
