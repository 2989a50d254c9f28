//! Any varwire format over tokio. [`Reader`] and [`Writer`] keep the copy-free paths; [`Codec`] fits
//! `tokio_util`'s `Framed`, at the price of its buffers.
//!
//! ```
//! use varwire_core::{Message, Variable};
//! use varwire_io::tokio::{Reader, Writer};
//! use varwire_paddle::brpc;
//!
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let mut file = Vec::new();
//! Writer::new(&mut file, brpc::Encoder::new()).write_message(&message).await?;
//! assert_eq!(Reader::new(&file[..], brpc::Decoder::new()).read_message().await?, Some(message));
//! # Ok::<(), varwire_core::Error>(()) })?;
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod codec;
mod reader;
mod writer;

pub use codec::Codec;
pub use reader::Reader;
pub use writer::Writer;
