//! The chunk codecs of the varwire frame, as `format-spec/codecs.md` specifies them: bytes in, and
//! bytes out. Use `varwire::frame`, which calls these and adds checksums. Only [`Compression`] is
//! covered by the compatibility promise.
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

mod choose;
mod codec;
mod cursor;
mod fields;
mod integers;
mod isa;
mod lz4;
mod repeats;
mod sparse;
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
use workspace::Workspace;

/// The most that a chunk holds when decoded.
pub const MAX_CHUNK_LEN: usize = 4 << 20;

/// Compresses one chunk of `dtype` elements to the start of `out`, and returns the codec and the
/// payload's length. The result is the same on every CPU.
///
/// Returns `None` if the payload would not fit or would not be shorter than `data`, or if `data` is
/// not whole elements within [`MAX_CHUNK_LEN`]. Any of `out` may be overwritten.
pub fn compress(
    how: Compression,
    dtype: DType,
    data: &[u8],
    out: &mut [u8],
) -> Option<(Codec, usize)> {
    Isa::best().compress(how, dtype, data, out)
}

/// Decodes a payload into all of `out`, whose length must be the chunk's. The payload is not
/// trusted. After an error, `out` holds unspecified bytes.
pub fn decompress(codec: Codec, payload: &[u8], out: &mut [u8]) -> Result<()> {
    Isa::best().decompress(codec, payload, out, false)
}

impl Isa {
    /// [`compress`] with these instructions.
    pub fn compress(
        self,
        how: Compression,
        dtype: DType,
        data: &[u8],
        out: &mut [u8],
    ) -> Option<(Codec, usize)> {
        let room = out.len().min(data.len().checked_sub(1)?);
        if data.len() > MAX_CHUNK_LEN || !data.len().is_multiple_of(word::width_of(dtype)) {
            return None;
        }
        Workspace::with(self, |work| {
            choose::compress(work, how, dtype, data, &mut out[..room])
        })
    }

    /// [`decompress`] with these instructions. If `streamed`, the output bypasses the cache.
    pub fn decompress(
        self,
        codec: Codec,
        payload: &[u8],
        out: &mut [u8],
        streamed: bool,
    ) -> Result<()> {
        // The sparse codec borrows up to two chunks, and a codec within it one.
        workspace::check_growth(3 * out.len().min(MAX_CHUNK_LEN))?;
        let decoded = Workspace::with(self, |work| codec.decode(work, payload, out, streamed));
        decoded.map_err(|fault| match fault {
            Fault::Invalid(rule) => {
                Error::malformed(format_args!("invalid {} chunk: {rule}", codec.name()))
            }
            Fault::Unknown(error) => error,
        })
    }
}
