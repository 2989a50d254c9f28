//! The encoder and the decoder of each codec, and the two functions that call them by [`Codec`].
//!
//! An encoder appends a payload to a [`Sink`], and gives `None` as soon as it runs out of room. A
//! decoder reads a payload from a [`Source`], trusts none of it, and fills all of its output.

mod fields;
mod integers;
mod lz4;
mod sparse;

use varwire_core::DType;
use varwire_core::copy::Stream;

use crate::codec::Codec;
use crate::cursor::{Fault, Sink, Source};
use crate::isa::Stores;
use crate::word::{is_integer, width_of};
use crate::workspace::Workspace;

/// Writes the payload of `data` to the start of `out`. Returns its length, or `None` if it does
/// not fit or the codec cannot take this data.
pub(crate) fn encode(
    codec: Codec,
    workspace: &mut Workspace,
    dtype: DType,
    data: &[u8],
    out: &mut [u8],
) -> Option<usize> {
    debug_assert!(data.len().is_multiple_of(width_of(dtype)));
    let mut sink = Sink::new(out);
    match codec {
        Codec::None => sink.put(data)?,
        Codec::Lz4 => lz4::encode(workspace, data, &mut sink)?,
        Codec::Lz4Planes => lz4::encode_planes(workspace, dtype, data, &mut sink)?,
        Codec::Fields => fields::encode(workspace, dtype, data, &mut sink)?,
        Codec::Sparse => sparse::encode(workspace, dtype, data, &mut sink)?,
        Codec::Integers => integers::encode(workspace.isa, dtype, data, &mut sink)?,
    }
    Some(sink.len())
}

/// Decodes all of `payload` into all of `out`. Only the codecs that are fast enough to be held up
/// by memory heed `stores`.
pub(crate) fn decode(
    codec: Codec,
    workspace: &mut Workspace,
    payload: &[u8],
    out: &mut [u8],
    stores: Stores,
) -> Result<(), Fault> {
    let mut source = Source::new(payload);
    match codec {
        Codec::None => {
            let data = source.take(out.len())?;
            Stream::scope(out, stores.is_non_temporal(), |out| out.write(0, data));
        }
        Codec::Lz4 => lz4::decode(source.take_rest(), out)?,
        Codec::Lz4Planes => lz4::decode_planes(workspace, &mut source, out)?,
        Codec::Fields => fields::decode(workspace, &mut source, out, stores)?,
        Codec::Sparse => sparse::decode(workspace, &mut source, out)?,
        Codec::Integers => integers::decode(workspace.isa, &mut source, out)?,
    }

    if !source.rest().is_empty() {
        return Err(Fault::Invalid("bytes are left over"));
    }
    Ok(())
}

/// The codec for elements that are neither mostly zero nor repeats.
pub(crate) fn dense_codec(dtype: DType) -> Codec {
    if is_integer(dtype) && width_of(dtype) > 1 {
        Codec::Integers
    } else {
        Codec::Fields
    }
}
