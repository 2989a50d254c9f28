//! Tensors on the wire: dense and LoD tensors, selected rows and dist tensors, in PaddlePaddle's
//! format or in a checksummed, compressible frame.
//!
//! ```
//! use varwire::paddle::brpc;
//! use varwire::{Decoder, Encoder, Lod, Message, Variable};
//!
//! let words = Variable::dense(&[5, 1], vec![7i64, 1, 4, 9, 2])?;
//! let sentences = words.with_lod(Lod::from_lengths([[2, 3]])?)?;
//! let message = Message::new("step").with("words", sentences)?;
//!
//! let bytes = brpc::Encoder::new().encode(&message)?.into_bytes()?;
//! let received = brpc::Decoder::new().decode(bytes)?;
//! assert_eq!(received, message);
//! # Ok::<(), varwire::Error>(())
//! ```
//!
//! | To | Start at |
//! |---|---|
//! | hold tensors | [`Variable`], [`Message`], [`Scope`] |
//! | talk to Paddle | [`paddle::brpc`] |
//! | talk to varwire, or store tensors | [`frame`] |
//! | serve both on one port | [`either`] |
//! | load, slice or save a checkpoint | `files` |
//! | use a stream or a socket | [`io::Reader`], [`io::Writer`] |
//! | write a transport | [`Encoder`], [`Decoder`], [`Collector`], [`io::Splitter`] |
//! | write a format | [`format`](mod@format) |
//! | spread tensors over ranks | [`Sharding`], [`shard`] |
//! | update a live model in place | [`Lent`], [`patch`] |
//! | send from a GPU, or receive to one | [`staging`] |
//!
//! The features `files`, `tokio`, `cuda`, `rayon` and `program` are all off by default.

pub mod either;

pub use varwire_core::*;
#[cfg(feature = "files")]
#[doc(inline)]
pub use varwire_files as files;
#[doc(inline)]
pub use {
    varwire_frame as frame, varwire_io as io, varwire_paddle as paddle, varwire_patch as patch,
    varwire_shard as shard, varwire_staging as staging,
};
