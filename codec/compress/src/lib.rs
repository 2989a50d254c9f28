//! The chunk codecs of the varwire frame, as `format-spec/codecs.md` specifies them.
//!
//! The frame cuts a tensor's values into *chunks*, and compresses each chunk by itself. This crate
//! turns one chunk into its compressed form, the *payload*, and back. Most programs should use
//! `varwire::frame`, which calls this crate and adds checksums. Only [`Compression`] is covered by
//! the compatibility promise.
//!
//! ```
//! use varwire_compress::{Compression, compress, decompress};
//! use varwire_core::DType;
//!
//! let ids: Vec<u8> = (0..1000i64).flat_map(|id| (3 * id).to_le_bytes()).collect();
//! let mut payload = vec![0; ids.len()];
//! let (codec, len) = compress(Compression::Auto, DType::I64, &ids, &mut payload).unwrap();
//! assert!(len < 100);
//!
//! let mut decoded = vec![0; ids.len()];
//! decompress(codec, &payload[..len], &mut decoded)?;
//! assert_eq!(decoded, ids);
//! # Ok::<(), varwire_core::Error>(())
//! ```

// The layers, from the top down:
//
// - `choose` picks a codec for a chunk, with the help of `repeats`.
// - `codecs` has the encoder and the decoder of each codec.
// - `symbols` writes and reads the symbol streams that two of the codecs are made of.
// - `isa` has the inner loops, once for each instruction set.
// - `level` has the data that those loops work on.
mod choose;
mod codec;
mod codecs;
mod cursor;
mod isa;
mod level;
mod repeats;
mod symbols;
mod word;
mod workspace;

pub use choose::Compression;
pub use codec::Codec;
#[doc(hidden)]
pub use isa::Isa;
#[doc(hidden)]
pub use workspace::{check_workspace, free_workspace};

use varwire_core::{DType, Error, Result};

use cursor::Fault;
use isa::Stores;
use workspace::Workspace;

/// The most that a chunk holds when decoded.
pub const MAX_CHUNK_LEN: usize = 4 << 20;

/// Compresses one chunk of `dtype` elements to the start of `out`, and returns the codec and the
/// payload's length. The result is the same on every CPU.
///
/// Returns `None` if the payload would not fit or would not be shorter than `data`, or if `data` is
/// not whole elements within [`MAX_CHUNK_LEN`]. Sub-byte elements are seen as bytes, so their chunk
/// may be cut anywhere. Any of `out` may be overwritten.
pub fn compress(
    compression: Compression,
    dtype: DType,
    data: &[u8],
    out: &mut [u8],
) -> Option<(Codec, usize)> {
    Isa::best().compress(compression, dtype, data, out)
}

/// Decodes a payload into all of `out`, whose length must be the chunk's. The payload is not
/// trusted.
///
/// # Errors
/// Fails if the payload breaks a rule of its codec, does not decode to exactly `out.len()` bytes,
/// or holds the payload of a codec that this release does not know. It also fails if `out` is
/// longer than [`MAX_CHUNK_LEN`], or if there is no memory to work in. After an error, `out` holds
/// unspecified bytes.
pub fn decompress(codec: Codec, payload: &[u8], out: &mut [u8]) -> Result<()> {
    let streamed = false;
    Isa::best().decompress(codec, payload, out, streamed)
}

impl Isa {
    /// [`compress`] with these instructions.
    pub fn compress(
        self,
        compression: Compression,
        dtype: DType,
        data: &[u8],
        out: &mut [u8],
    ) -> Option<(Codec, usize)> {
        let is_whole_elements = data.len().is_multiple_of(word::width_of(dtype));
        if data.is_empty() || data.len() > MAX_CHUNK_LEN || !is_whole_elements {
            return None;
        }

        // A codec gives up when it runs out of room, so a payload that saves nothing is never made.
        let room_len = out.len().min(data.len() - 1);
        let room = &mut out[..room_len];
        let payload = Workspace::with(self, |workspace| {
            choose::compress(workspace, compression, dtype, data, room)
        })?;
        Some((payload.codec, payload.len))
    }

    /// [`decompress`] with these instructions. If `streamed`, the output is written around the
    /// cache, which is faster for a tensor that is too large to stay in it.
    ///
    /// # Errors
    /// Fails as [`decompress`] does.
    pub fn decompress(
        self,
        codec: Codec,
        payload: &[u8],
        out: &mut [u8],
        streamed: bool,
    ) -> Result<()> {
        workspace::check_decoding_workspace(out.len().min(MAX_CHUNK_LEN))?;
        if out.len() > MAX_CHUNK_LEN {
            return Err(invalid_chunk(codec, "it is longer than a chunk can be"));
        }

        let stores = if streamed {
            Stores::NonTemporal
        } else {
            Stores::Cached
        };
        let decoded = Workspace::with(self, |workspace| {
            codecs::decode(codec, workspace, payload, out, stores)
        });
        match decoded {
            Ok(()) => Ok(()),
            Err(Fault::Invalid(reason)) => Err(invalid_chunk(codec, reason)),
            Err(Fault::UnknownCodec(error)) => Err(error),
        }
    }
}

fn invalid_chunk(codec: Codec, reason: &str) -> Error {
    Error::malformed(format_args!("invalid {} chunk: {reason}", codec.name()))
}
