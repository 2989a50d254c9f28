//! The properties of the chunk codecs, on every instruction set that this CPU has.
//!
//! An input is:
//!
//! | Bytes | Holds |
//! |---|---|
//! | 1 | choices: bit 0 picks the codec, bit 1 the stores, and bits 2 and 3 the alignment |
//! | 1 | an index into `DType::ALL_WITH_SUB_BYTE`, which wraps round |
//! | 3 | the decoded length, of which the low 17 bits count |
//! | the rest | the payload |

use varwire::DType;
use varwire_compress::{Codec, Compression, Isa};

use super::bounds::bounded;

const DTYPES: &[DType] = DType::ALL_WITH_SUB_BYTE;

/// This keeps a chunk below 128 KiB, so that a run is fast.
const DECODED_LEN_MASK: u32 = (1 << 17) - 1;

/// Distances from a multiple of 64. They suit both kinds of non-temporal store, one, or neither.
const MISALIGNMENTS: [usize; 4] = [0, 16, 1, 63];

/// How a decoder's output is written.
#[derive(Clone, Copy)]
struct Output {
    /// Whether it goes around the cache.
    streamed: bool,
    misalignment: usize,
}

/// Decodes the input's payload with one of `codecs`, of which there may be one or two. It then
/// compresses the result, and decodes that again.
pub fn check(codecs: &[Codec], input: &[u8]) {
    let Some((&[choices, dtype_index, len_0, len_1, len_2], payload)) = input.split_first_chunk()
    else {
        return;
    };
    let codec = codecs[usize::from(choices) % codecs.len()];
    let output = Output {
        streamed: choices & 0b10 != 0,
        misalignment: MISALIGNMENTS[usize::from(choices >> 2) % MISALIGNMENTS.len()],
    };
    let dtype = DTYPES[usize::from(dtype_index) % DTYPES.len()];
    let decoded_len = u32::from_le_bytes([len_0, len_1, len_2, 0]) & DECODED_LEN_MASK;

    let decoded = decompress(codec, payload, decoded_len as usize, output);

    // What decodes is data that suits this codec. A payload that does not decode is data too.
    let data = decoded.as_deref().unwrap_or(payload);
    let data = &data[..data.len() - data.len() % dtype.group_len()];
    let compression = if codecs.contains(&Codec::Lz4) {
        Compression::Lz4
    } else {
        Compression::Auto
    };
    assert_round_trips(compression, dtype, data, output);
}

/// Makes an input for [`check`]. `variety` picks the stores and the alignment.
pub fn input(
    codec_index: usize,
    variety: usize,
    dtype: DType,
    decoded_len: usize,
    payload: &[u8],
) -> Vec<u8> {
    let choices = variety << 1 | codec_index;
    let dtype_index = DTYPES.iter().position(|&other| other == dtype).unwrap();

    let mut input = vec![choices as u8, dtype_index as u8];
    input.extend(&decoded_len.to_le_bytes()[..3]);
    input.extend(payload);
    input
}

/// Panics unless `data` is either left alone, or shrinks and decodes to the same again.
fn assert_round_trips(compression: Compression, dtype: DType, data: &[u8], output: Output) {
    let compressed = on_every_set(|isa, dirt| {
        let mut payload = vec![dirt; data.len()];
        let (codec, payload_len) = isa.compress(compression, dtype, data, &mut payload)?;
        payload.truncate(payload_len);
        Some((codec, payload))
    });
    if let Some((codec, payload)) = compressed {
        assert!(payload.len() < data.len());
        let decoded = decompress(codec, &payload, data.len(), output);
        assert!(decoded.as_deref() == Some(data));
    }
}

/// Decodes into the middle of dirty memory, and panics if any byte around the output changes.
fn decompress(codec: Codec, payload: &[u8], decoded_len: usize, output: Output) -> Option<Vec<u8>> {
    on_every_set(|isa, dirt| {
        // There is room to reach a multiple of 64, to go past it, and for a vector after the end.
        let mut memory = vec![dirt; decoded_len + 3 * 64];
        let start = memory.as_ptr().align_offset(64) + output.misalignment;
        let (before, rest) = memory.split_at_mut(start);
        let (out, after) = rest.split_at_mut(decoded_len);

        let result = bounded(payload.len(), || {
            isa.decompress(codec, payload, out, output.streamed)
        });

        let mut around = before.iter().chain(after.iter());
        assert!(around.all(|&byte| byte == dirt), "it wrote out of bounds");
        result.ok()?;
        Some(out.to_vec())
    })
}

/// Runs `work` with each instruction set, and panics unless all give the same result.
///
/// Each run gets its own *dirt*, a byte to fill its memory with beforehand. So a byte that a codec
/// fails to write makes the results differ.
fn on_every_set<T: PartialEq>(work: impl Fn(Isa, u8) -> T) -> T {
    let expected = work(Isa::SCALAR, 0xA5);
    let other_sets = match Isa::all() {
        // Without vectors the scalar code runs twice, so that there are still two kinds of dirt.
        [_scalar] => Isa::all(),
        all => &all[1..],
    };
    for (&isa, dirt) in other_sets.iter().zip(1..) {
        assert!(
            work(isa, dirt) == expected,
            "{isa:?} differs from the scalar code"
        );
    }
    expected
}
