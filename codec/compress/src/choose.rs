//! Picks a codec for a chunk from a cheap look at it. Only integer arithmetic decides, so the choice
//! is the same everywhere.

use varwire_core::DType;

use crate::word::width_of;
use crate::{Codec, Workspace};

/// Which codecs a writer may use. A chunk that does not shrink is stored as it is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compression {
    /// None at all, so values can be used where they lie.
    #[default]
    None,
    /// LZ4, on byte planes where that helps. It saves little on trained weights.
    Lz4,
    /// Whichever codec suits each chunk.
    Auto,
}

pub(crate) fn compress(
    work: &mut Workspace,
    how: Compression,
    dtype: DType,
    data: &[u8],
    out: &mut [u8],
) -> Option<(Codec, usize)> {
    let candidates = match how {
        Compression::None => [None; 4],
        Compression::Lz4 => [Some(better_lz4(work, dtype, data).0), None, None, None],
        Compression::Auto => {
            let (dense, sparse) = (dense_codec(dtype), is_sparse(dtype, data));
            let is_float = dense == Codec::Fields && width_of(dtype) > 1;
            // Repeats in text and other bytes are too short for `has_repeats` to see.
            let is_text = width_of(dtype) == 1 && better_lz4(work, dtype, data).1;
            let lz4 = (is_text || has_repeats(work, data)).then(|| better_lz4(work, dtype, data).0);
            [
                sparse.then_some(Codec::Sparse),
                (!sparse || !is_float).then_some(dense),
                matches!(dtype, DType::U8 | DType::I8).then_some(Codec::Integers),
                lz4,
            ]
        }
    };
    let mut best: Option<(Codec, usize)> = None;
    for codec in candidates.into_iter().flatten() {
        let len = match best {
            None => codec.encode(work, dtype, data, out),
            Some((_, best_len)) => work.lend(best_len - 1, |work, trial| {
                let len = codec.encode(work, dtype, data, trial)?;
                out[..len].copy_from_slice(&trial[..len]);
                Some(len)
            }),
        };
        best = len.map(|len| (codec, len)).or(best);
    }
    best
}

/// The codec for elements that are neither mostly zero nor repeats.
pub(crate) fn dense_codec(dtype: DType) -> Codec {
    use DType::*;
    match dtype {
        U16 | U32 | U64 | I16 | I32 | I64 => Codec::Integers,
        _ => Codec::Fields,
    }
}

/// Whether listing the non-zero elements is likely to pay. Single bytes need more zeros for that.
fn is_sparse(dtype: DType, data: &[u8]) -> bool {
    const SAMPLES: usize = 64;
    let width = width_of(dtype);
    // An odd stride does not stay in one column of a matrix.
    let sample = data.chunks_exact(width).step_by((data.len() / width / SAMPLES) | 1);
    let count = sample.len();
    let zeros = sample.filter(|element| element.iter().all(|&byte| byte == 0)).count();
    8 * zeros >= count * if width == 1 { 7 } else { 1 }
}

/// Whether words near the end of the first 32 KiB have come before, as when rows repeat.
fn has_repeats(work: &Workspace, data: &[u8]) -> bool {
    let words = data[..data.len().min(32 << 10)].as_chunks::<8>().0;
    let (earlier, late) = words.split_at(words.len() - words.len() / 8);
    if late.is_empty() {
        return true;
    }
    // Runs of zeros are the sparse codec's, and would hide what else repeats.
    let needles: [u64; 3] = std::array::from_fn(|index| {
        let rest = late[index * late.len() / 3..].iter();
        rest.map(|&word| u64::from_le_bytes(word)).find(|&word| word != 0).unwrap_or(1)
    });
    work.isa.vectorize(
        #[inline(always)]
        || {
            let mut found = [0u64; 3];
            for &word in earlier {
                for (found, needle) in found.iter_mut().zip(needles) {
                    *found += u64::from(u64::from_le_bytes(word) == needle);
                }
            }
            found.iter().filter(|&&count| count > 0).count() >= 2
        },
    )
}

/// The form of LZ4 that does better on a sample, and whether it saves an eighth of that.
fn better_lz4(work: &mut Workspace, dtype: DType, data: &[u8]) -> (Codec, bool) {
    let sample = &data[..data.len().min(8 << 10)];
    let [plain, planes] = [Codec::Lz4, Codec::Lz4Planes].map(|codec| {
        let len = work.lend(sample.len(), |work, out| codec.encode(work, dtype, sample, out));
        len.unwrap_or(sample.len())
    });
    // Repeats of whole rows can lie further apart than the sample is long.
    let codec = if planes < plain && !(plain == sample.len() && has_repeats(work, data)) {
        Codec::Lz4Planes
    } else {
        Codec::Lz4
    };
    (codec, 8 * plain.min(planes) <= 7 * sample.len())
}
