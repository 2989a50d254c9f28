//! Reads and writes messages of any varwire format over [`std::io`].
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

mod endpoint;
mod inbox;
mod reader;
mod writer;

pub use endpoint::resolve;
pub use reader::Reader;
pub use writer::Writer;
