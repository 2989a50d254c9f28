//! The varwire frame, as `format-spec/frame.md` specifies it: aligned, checksummed and
//! compressible, with every dtype and 64-bit sizes.
//!
//! ```
//! use varwire_core::{Decoder as _, Encoder as _, Message, Variable};
//! use varwire_frame::{Compression, Decoder, Encoder};
//!
//! let ids = Variable::dense(&[1000], (0..1000i64).collect())?;
//! let message = Message::new("push").with("ids", ids)?;
//! let bytes = Encoder::with_compression(Compression::Auto).encode(&message)?.into_bytes()?;
//! assert!(bytes.len() < 400);
//! assert_eq!(Decoder::new().decode(bytes)?, message);
//! # Ok::<(), varwire_core::Error>(())
//! ```
//!
//! A frame holds one message, in this order:
//!
//! 1. The *front*: a fixed prefix, then a *header*. That describes every variable, and holds the
//!    message's *envelope*: its name, its metadata and its place in a call.
//! 2. The *index sections*, which hold LoD offsets and row ids.
//! 3. A *value section* for each variable.
//! 4. Optionally a *seal*, which lists where each part lies and what its checksum is. See
//!    [`EncodeOptions::sealed`].
//!
//! A section is either *raw*, which is its bytes and a checksum, or a run of *chunks*, each of
//! which is compressed and checksummed by itself.
//!
//! To fetch single variables from a frame in memory, such as a mapped file, use a [`View`]. To
//! move chunks without decompressing them, see [`StoredChunk`].

mod chunk;
mod contents;
mod crc;
mod decoder;
mod deferred;
mod encoder;
mod front;
mod header;
mod index;
mod options;
mod padding;
mod prefix;
mod seal;
mod section;
mod stored;
mod threads;
mod view;

// These serve `varwire-staging` and `varwire-files`. They are not public API, and can change in any
// release.
#[doc(hidden)]
pub mod handover;
#[doc(hidden)]
pub mod map;

pub use decoder::Decoder;
#[doc(hidden)]
pub use deferred::DeferredChecksum;
pub use encoder::Encoder;
pub use options::{DecodeOptions, EncodeOptions};
pub use stored::StoredChunk;
pub use varwire_compress::{Codec, Compression};
pub use view::View;

/// The first bytes of every frame.
pub const MAGIC: [u8; 4] = *b"\x89VWF";
