//! Picks a codec for a chunk from a cheap look at it. Only integer arithmetic decides, so the choice
//! is the same everywhere.

use varwire_core::DType;

use crate::word::width_of;
use crate::{Codec, Workspace, repeats};

/// Each byte of an LZ4 block stands for at most this many.
const LZ4_MAX_RATIO: usize = 255;

/// How much of a chunk's start stands for all of it.
const SAMPLE_LEN: usize = 8 << 10;

/// A shorter payload is too short to find copies in.
const MIN_SEARCHED_PAYLOAD_LEN: usize = 1 << 10;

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
    let mut choice = Choice {
        dtype,
        data,
        out,
        best: None,
    };
    match how {
        Compression::None => {}
        Compression::Lz4 => {
            let codec = sample_lz4(work, dtype, data).codec;
            choice.attempt(work, codec);
        }
        Compression::Auto => choice.attempt_all_that_suit(work),
    }
    choice.best
}

/// A chunk, and the shortest payload so far, which lies at the start of `out`.
struct Choice<'a> {
    dtype: DType,
    data: &'a [u8],
    out: &'a mut [u8],
    best: Option<(Codec, usize)>,
}

impl Choice<'_> {
    fn attempt_all_that_suit(&mut self, work: &mut Workspace) {
        let Self { dtype, data, .. } = *self;
        // Until a codec has read the chunk, each look beyond its start waits for memory.
        let start = &data[..data.len().min(SAMPLE_LEN)];
        if is_wide_float(dtype) && is_sparse(dtype, start) && is_sparse(dtype, data) {
            self.attempt(work, Codec::Sparse);
        } else {
            self.attempt(work, dense_codec(dtype));
            if is_sparse(dtype, data) {
                self.attempt(work, Codec::Sparse);
            }
        }
        if matches!(dtype, DType::U8 | DType::I8) {
            self.attempt(work, Codec::Integers);
        }
        // Last, because the chunk is in the cache by now, and there is a length to beat.
        if data.len() < SAMPLE_LEN {
            // It has too few elements to judge it by, and a sample would be all of it.
            self.attempt(work, Codec::Lz4);
            self.attempt(work, Codec::Lz4Planes);
        } else if let Some(codec) = self.promising_lz4(work) {
            self.attempt(work, codec);
        }
    }

    fn attempt(&mut self, work: &mut Workspace, codec: Codec) {
        let len = match self.best {
            None => codec.encode(work, self.dtype, self.data, self.out),
            Some((_, best_len)) => work.lend(best_len - 1, |work, trial| {
                let len = codec.encode(work, self.dtype, self.data, trial)?;
                self.out[..len].copy_from_slice(&trial[..len]);
                Some(len)
            }),
        };
        if let Some(len) = len {
            self.best = Some((codec, len));
        }
    }

    /// The form of LZ4 that [`Compression::Lz4`] would use, unless it is unlikely to do better.
    /// LZ4 takes several times as long as the other codecs, so the cheapest signs come first.
    fn promising_lz4(&self, work: &mut Workspace) -> Option<Codec> {
        let Self { dtype, data, .. } = *self;
        let best_len = self.best.map_or(data.len(), |(_, len)| len);
        if best_len <= data.len() / LZ4_MAX_RATIO {
            return None;
        }
        if width_of(dtype) == 1 {
            // Repeats in text and other bytes are too short for anything but LZ4 to see.
            let sample = sample_lz4(work, dtype, data);
            let is_promising = sample.saves_much || repeats::has_copies(dtype, data);
            return is_promising.then_some(sample.codec);
        }
        let has_repeats = || match self.best {
            // Zeros repeat in every sparse chunk. The payload has what lies between them.
            Some((Codec::Sparse, len)) if is_wide_float(dtype) => {
                len < MIN_SEARCHED_PAYLOAD_LEN || repeats::has_copies(DType::U8, &self.out[..len])
            }
            _ => repeats::has_likenesses(dtype, data),
        };
        let is_promising = repeats::has_few_values(dtype, data) || has_repeats();
        is_promising.then(|| sample_lz4(work, dtype, data).codec)
    }
}

fn is_wide_float(dtype: DType) -> bool {
    dense_codec(dtype) == Codec::Fields && width_of(dtype) > 1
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
    let sample = data
        .chunks_exact(width)
        .step_by((data.len() / width / SAMPLES) | 1);
    let count = sample.len();
    let zeros = sample
        .filter(|element| element.iter().all(|&byte| byte == 0))
        .count();
    8 * zeros >= count * if width == 1 { 7 } else { 1 }
}

/// How LZ4 does on the start of a chunk.
struct Lz4Sample {
    /// The form that does better.
    codec: Codec,
    /// Whether it saves an eighth.
    saves_much: bool,
}

fn sample_lz4(work: &mut Workspace, dtype: DType, data: &[u8]) -> Lz4Sample {
    let sample = &data[..data.len().min(SAMPLE_LEN)];
    let [plain, planes] = [Codec::Lz4, Codec::Lz4Planes].map(|codec| {
        let len = work.lend(sample.len(), |work, out| {
            codec.encode(work, dtype, sample, out)
        });
        len.unwrap_or(sample.len())
    });
    Lz4Sample {
        codec: if planes < plain {
            Codec::Lz4Planes
        } else {
            Codec::Lz4
        },
        saves_much: 8 * plain.min(planes) <= 7 * sample.len(),
    }
}
