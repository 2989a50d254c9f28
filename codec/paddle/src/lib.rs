//! PaddlePaddle's wire format, byte for byte.
//!
//! Paddle sends a message in two parts. The *header* is a protobuf message that describes the
//! variables, and the *attachment* holds their raw values. Over TCP both travel in a frame of brpc,
//! the RPC framework that Paddle is built on.
//!
//! - [`brpc`] is what a Paddle process sends over TCP.
//! - [`pipeline`] makes requests that a stock Paddle server survives. Start there to call one.
//! - [`parts`] is the header and the attachment alone, for a transport with its own framing.
//! - [`saved`] is what Paddle writes to parameter files.
//!
//! ```
//! use varwire_core::{Decoder, Encoder, Message, Variable};
//! use varwire_paddle::brpc;
//!
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let bytes = brpc::Encoder::new().encode(&message)?.into_bytes()?;
//! assert_eq!(brpc::Decoder::new().decode(bytes)?, message);
//! # Ok::<(), varwire_core::Error>(())
//! ```
//!
//! Paddle sends no checksum, so a decoder checks structure and cannot tell that a value changed. A
//! newer brpc peer can add one, which is then verified.

mod attachment;
mod dist_attr;
mod dtype;
mod header;
mod options;
mod proto;
mod rules;
mod tensor_desc;

pub mod brpc;
pub mod parts;
pub mod pipeline;
#[cfg(feature = "program")]
pub mod program;
pub mod saved;

pub use dist_attr::{DistAttr, Generation};
pub use options::{DecodeOptions, EncodeOptions};
