//! The safetensors format as an encoder and a decoder, so that it streams like the others.
//!
//! A file is one message, in three parts:
//!
//! 1. The length of the header, as a little-endian `u64`.
//! 2. The header, a JSON object. It maps each tensor's name to its dtype, its shape, and the
//!    offsets of its values. One key is reserved for metadata.
//! 3. The values of the tensors, without gaps.

mod decoder;
mod dtypes;
mod encoder;
mod header;

pub use decoder::decoder;
pub use encoder::Encoder;
