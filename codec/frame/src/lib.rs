//! The varwire frame, as `format-spec/frame.md` specifies it: aligned, checksummed and compressible,
//! with every dtype and 64-bit sizes.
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
//! To fetch single variables from a frame in memory, such as a mapped file, use a [`View`].

mod chunk;
mod crc;
mod decoder;
mod encoder;
mod flat;
mod front;
mod header;
mod index;
mod options;
mod section;
mod threads;
mod view;

pub use decoder::Decoder;
pub use encoder::Encoder;
pub use options::{DecodeOptions, EncodeOptions};
pub use varwire_compress::Compression;
pub use view::View;

/// The first bytes of every frame.
pub const MAGIC: [u8; 4] = *b"\x89VWF";

/// Sections and frames start at multiples of this.
const ALIGNMENT: usize = 64;

/// The padding that follows `len` bytes.
#[inline]
fn padding_len(len: u64) -> usize {
    (len.wrapping_neg() % ALIGNMENT as u64) as usize
}

/// Fails at the first byte of `padding` that is not zero. `offset` is where it starts.
#[inline]
fn check_padding(padding: &[u8], offset: u64) -> varwire_core::Result<()> {
    if padding.iter().fold(0, |bits, byte| bits | byte) == 0 {
        return Ok(());
    }
    let zeros = padding.iter().take_while(|&&byte| byte == 0).count();
    Err(varwire_core::Error::malformed("padding is not zero").at(offset + zeros as u64))
}
