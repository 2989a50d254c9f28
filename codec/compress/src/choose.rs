//! Picks the codec for a chunk.
//!
//! Cheap samples of the chunk tell which codecs are worth trying. Each of those then encodes the
//! whole chunk, and the shortest payload wins. Only integer arithmetic decides, so the choice is
//! the same on every machine.

use varwire_core::DType;

use crate::codec::Codec;
use crate::codecs::{self, dense_codec};
use crate::repeats;
use crate::word::{is_integer, is_wide_float, width_of};
use crate::workspace::Workspace;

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

/// A payload that lies at the start of the output buffer.
#[derive(Clone, Copy)]
pub(crate) struct Payload {
    pub(crate) codec: Codec,
    pub(crate) len: usize,
}

/// How much of a chunk's start is taken to stand for all of it.
const SAMPLE_LEN: usize = 8 << 10;

/// LZ4 cannot shrink anything further than this, since a byte adds at most 255 to a match's length.
const LZ4_MAX_RATIO: usize = 255;

/// A payload that is shorter than this is too short to search for copies.
const MIN_SEARCHED_PAYLOAD_LEN: usize = 1 << 10;

/// With fewer floats than this, trying LZ4 takes no longer than looking for repeats.
const MIN_SEARCHED_FLOAT_COUNT: usize = 256;

/// Writes the shortest payload that it finds to the start of `out`, or gives `None` if none fits.
pub(crate) fn compress(
    workspace: &mut Workspace,
    compression: Compression,
    dtype: DType,
    data: &[u8],
    out: &mut [u8],
) -> Option<Payload> {
    let mut contest = Contest {
        workspace,
        dtype,
        data,
        out,
        best: None,
    };
    match compression {
        Compression::None => {}
        Compression::Lz4 => {
            let sample = contest.sample_lz4();
            contest.try_codec(sample.better_codec);
        }
        Compression::Auto => contest.try_codecs_that_suit(),
    }
    contest.best
}

/// A chunk on which codecs are tried, one after another.
struct Contest<'a> {
    workspace: &'a mut Workspace,
    dtype: DType,
    data: &'a [u8],
    out: &'a mut [u8],
    /// The shortest payload so far.
    best: Option<Payload>,
}

/// How the two forms of LZ4, plain and on byte planes, do on the start of a chunk.
struct Lz4Sample {
    better_codec: Codec,
    /// Whether the better form saves an eighth or more.
    saves_much: bool,
}

impl Contest<'_> {
    /// Does the work of [`Compression::Auto`].
    fn try_codecs_that_suit(&mut self) {
        let dtype = self.dtype;
        let data = self.data;

        // On sparse floats the dense codec has no chance, and is skipped. The start is looked at
        // first: until a codec has read the chunk, each look further on waits for memory.
        if is_wide_float(dtype) && is_sparse(dtype, start_of(data)) && is_sparse(dtype, data) {
            self.try_codec(Codec::Sparse);
        } else {
            self.try_codec(dense_codec(dtype));
            if is_sparse(dtype, data) {
                self.try_codec(Codec::Sparse);
            }
        }

        // The dense codec for bytes finds few distinct values, but not a narrow or rising range.
        if is_integer(dtype) && width_of(dtype) == 1 {
            self.try_codec(Codec::Integers);
        }

        // LZ4 comes last, when the chunk is in the cache and there is a length to beat.
        if data.len() >= SAMPLE_LEN {
            if let Some(codec) = self.promising_lz4() {
                self.try_codec(codec);
            }
        } else if !self.looks_like_weights() {
            // A sample would be all of this chunk, so both forms are tried in earnest.
            self.try_codec(Codec::Lz4);
            self.try_codec(Codec::Lz4Planes);
        }
    }

    /// Whether the chunk is floats that shrank as fields, and that show no sign of repeats. LZ4 is
    /// not expected to beat that. On other short chunks it can win without any such sign.
    fn looks_like_weights(&self) -> bool {
        let element_count = self.data.len() / width_of(self.dtype);
        is_wide_float(self.dtype)
            && element_count >= MIN_SEARCHED_FLOAT_COUNT
            && self.best.is_some_and(|best| best.codec == Codec::Fields)
            && !repeats::has_few_values(self.dtype, self.data)
            && !self.has_repeats()
    }

    /// Encodes the chunk with `codec`, and keeps the payload if it is the shortest so far.
    fn try_codec(&mut self, codec: Codec) {
        let len = match self.best {
            None => codecs::encode(codec, self.workspace, self.dtype, self.data, self.out),
            // `out` is taken, so the trial gets a buffer that only a shorter payload fits in.
            Some(best) => self
                .workspace
                .with_scratch(best.len - 1, |workspace, trial| {
                    let len = codecs::encode(codec, workspace, self.dtype, self.data, trial)?;
                    self.out[..len].copy_from_slice(&trial[..len]);
                    Some(len)
                }),
        };
        if let Some(len) = len {
            self.best = Some(Payload { codec, len });
        }
    }

    /// The form of LZ4 that [`Compression::Lz4`] would use, unless it is unlikely to win. LZ4 takes
    /// several times as long as the other codecs, so it is worth looking for signs first, beginning
    /// with the cheapest.
    fn promising_lz4(&mut self) -> Option<Codec> {
        let best_len = match self.best {
            Some(best) => best.len,
            None => self.data.len(),
        };
        if best_len <= self.data.len() / LZ4_MAX_RATIO {
            return None;
        }

        if width_of(self.dtype) == 1 {
            // Repeats in text and other bytes are too short for anything but LZ4 itself to see.
            let sample = self.sample_lz4();
            if sample.saves_much || repeats::has_repeated_bytes(self.data) {
                return Some(sample.better_codec);
            }
        } else if repeats::has_few_values(self.dtype, self.data) || self.has_repeats() {
            return Some(self.sample_lz4().better_codec);
        }
        None
    }

    /// Whether a chunk of elements wider than a byte seems to repeat itself.
    fn has_repeats(&self) -> bool {
        if let Some(best) = self.best
            && best.codec == Codec::Sparse
            && is_wide_float(self.dtype)
        {
            // Zeros repeat in every sparse chunk, so search its payload, which has all but those.
            let payload = &self.out[..best.len];
            return best.len < MIN_SEARCHED_PAYLOAD_LEN || repeats::has_repeated_bytes(payload);
        }
        repeats::has_repeated_outline(self.dtype, self.data)
    }

    /// Runs both forms of LZ4 on the start of the chunk.
    fn sample_lz4(&mut self) -> Lz4Sample {
        let sample = start_of(self.data);
        let plain_len = self.stored_len(Codec::Lz4, sample);
        let planes_len = self.stored_len(Codec::Lz4Planes, sample);

        let better_codec = if planes_len < plain_len {
            Codec::Lz4Planes
        } else {
            Codec::Lz4
        };
        Lz4Sample {
            better_codec,
            saves_much: 8 * plain_len.min(planes_len) <= 7 * sample.len(),
        }
    }

    /// The length of the payload that `codec` makes of `sample`, or the sample's own if it grows.
    fn stored_len(&mut self, codec: Codec, sample: &[u8]) -> usize {
        let payload_len = self.workspace.with_scratch(sample.len(), |workspace, out| {
            codecs::encode(codec, workspace, self.dtype, sample, out)
        });
        payload_len.unwrap_or(sample.len())
    }
}

/// The first [`SAMPLE_LEN`] bytes of a chunk, or all of a shorter one.
fn start_of(data: &[u8]) -> &[u8] {
    &data[..data.len().min(SAMPLE_LEN)]
}

/// Whether so many elements are zero that the sparse codec is likely to pay.
fn is_sparse(dtype: DType, data: &[u8]) -> bool {
    /// About how many elements are looked at.
    const SAMPLE_COUNT: usize = 64;

    let width = width_of(dtype);
    // An odd stride does not stay in one column of a matrix.
    let stride = (data.len() / width / SAMPLE_COUNT) | 1;
    let sample = data.chunks_exact(width).step_by(stride);
    let sampled_count = sample.len();
    let is_zero = |element: &&[u8]| element.iter().all(|&byte| byte == 0);
    let zero_count = sample.filter(is_zero).count();

    // Saying where an element lies takes up to a byte, which doubles the cost of a one-byte element.
    let min_eighths = if width == 1 { 7 } else { 1 };
    8 * zero_count >= min_eighths * sampled_count
}
