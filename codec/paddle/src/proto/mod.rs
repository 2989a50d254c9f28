//! Protobuf, in two ways.
//!
//! What is read once for a file or a model (programs, `TensorDesc` and `TensorDistAttr`) is a
//! struct that derives [`prost::Message`], and is decoded through [`derived`].
//!
//! The header and the brpc meta are read and written by hand, with [`Fields`] and [`Sink`]. They
//! are on the path of every call, and derived code cannot do what they need:
//!
//! - It gives no byte offset for an error.
//! - It allocates for a repeated field before any limit can be checked, and aborts if that fails.
//! - It copies every name and all row ids into a struct, on the way in and on the way out.

pub(crate) mod derived;
mod read;
mod varint;
mod wire;
mod write;

#[cfg(feature = "program")]
pub(crate) use read::not_utf8;
pub(crate) use read::{Field, Fields};
pub(crate) use write::{Sink, Sizes, WriteFields};
