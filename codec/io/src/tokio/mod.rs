//! Reads and writes the messages of any varwire format over tokio.
//!
//! Prefer [`Reader`] and [`Writer`], which do not copy large values. [`Codec`] is for programs that
//! are built on `tokio_util`'s `Framed`, and copies everything through `Framed`'s buffers.
//!
//! ```
//! use varwire_core::{Message, Variable};
//! use varwire_io::tokio::{Reader, Writer};
//! use varwire_paddle::brpc;
//!
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let mut file = Vec::new();
//! let mut writer = Writer::new(&mut file, brpc::Encoder::new());
//! writer.write_message(&message).await?;
//!
//! let mut reader = Reader::new(&file[..], brpc::Decoder::new());
//! assert_eq!(reader.read_message().await?, Some(message));
//! # Ok::<(), varwire_core::Error>(()) })?;
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod codec;
mod reader;
mod writer;

pub use codec::Codec;
pub use reader::Reader;
pub use writer::Writer;
