//! Finds the bytes of a row-major tensor that make up a part of it, and copies them out or in.
//!
//! The part is given by some indices of each dim, and consists of every combination of them. For
//! example, these are the last two columns of a tensor of 2 by 4:
//!
//! ```text
//! whole      part
//! . . a b    a b
//! . . c d    c d
//! ```
//!
//! In the whole they lie in two *spans*, which are stretches of bytes without a gap.

mod copier;
mod pattern;
mod spans;

use std::iter::once;
use std::ops::Range;

use varwire_core::memory::try_reserve;
use varwire_core::{Buffer, Description, Error, ErrorKind, Readable, Result};

use crate::checks::dist_of;
use copier::copy_spans;
use pattern::Pattern;
use spans::Spans;

/// A strided whole is packed this much at a time.
const TILE_LEN: u64 = 256 << 10;

/// Which bytes of a row-major tensor, the *whole*, make up a *part* of it.
///
/// The part's bytes lie in the same order as in the whole, so any *window* of the whole's bytes
/// maps to one range of the part's. A tensor that is too large for memory can therefore be cut, or
/// put together, a window at a time. Each call takes time in proportion to its window.
///
/// ```
/// use varwire_core::{DType, Description};
/// use varwire_shard::Selection;
///
/// // The last two columns of the rows "abcd", "efgh" and "ijkl".
/// let whole = Description::new(DType::U8, &[3, 4])?;
/// let columns = Selection::of_ranges(&whole, &[0..3, 2..4])?;
///
/// assert_eq!(columns.part_range(3..9), 1..4);
/// let mut part = [0; 3];
/// columns.gather(3, b"defghi", &mut part);
/// assert_eq!(&part, b"dgh");
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Selection {
    shape: Vec<u64>,
    pattern: Pattern,
}

impl Selection {
    /// One range of indices for each leading dim of `whole`. Later dims are taken whole, and a range
    /// can be empty. Only the dtype and the shape of `whole` count, whatever its kind.
    ///
    /// # Errors
    /// - [`ErrorKind::InvalidRange`] if there are more ranges than dims, or if a range is reversed
    ///   or reaches past its dim.
    /// - [`ErrorKind::SplitsByte`] if the part has only some of the bits of a byte.
    pub fn of_ranges(whole: &Description, ranges: &[Range<u64>]) -> Result<Self> {
        check_ranges(whole.shape(), ranges)?;
        let later_dims = whole.shape()[ranges.len()..].iter().map(|&size| 0..size);
        let all_ranges = ranges.iter().cloned().chain(later_dims);
        Self::new(whole, all_ranges.map(once))
    }

    /// The elements that a dist tensor holds of its global tensor.
    ///
    /// # Errors
    /// Fails if `shard` is not a dist tensor, if it has only some of the bits of a byte, or if
    /// memory runs out.
    pub fn of_shard(shard: &Description) -> Result<Self> {
        let dist = dist_of(shard)?;
        // The other dims of an empty tensor can have any number of ranges, so they are not listed.
        if shard.byte_len() == 0 {
            return Ok(Self {
                shape: shard.shape().to_vec(),
                pattern: Pattern::default(),
            });
        }
        Self::new(&shard.global(), dist.ranges())
    }

    /// The part with these rising ranges of indices in each dim of `whole`.
    pub(crate) fn new(
        whole: &Description,
        dims: impl Iterator<Item = impl Iterator<Item = Range<u64>>>,
    ) -> Result<Self> {
        let mut shape = Vec::new();
        let mut ranges_by_dim = Vec::new();
        for ranges in dims {
            let ranges = join_adjacent(ranges)?;
            shape.push(ranges.iter().map(|range| range.end - range.start).sum());
            ranges_by_dim.push(ranges);
        }

        let mut pattern = Pattern::default();
        if !shape.contains(&0) {
            pattern = Pattern::new(whole, &ranges_by_dim)?;
        }
        Ok(Self { shape, pattern })
    }

    /// The dims of the part.
    pub fn shape(&self) -> &[u64] {
        &self.shape
    }

    /// The size of the part.
    pub fn byte_len(&self) -> u64 {
        self.pattern.byte_len
    }

    /// The bytes of the part that lie in this window of bytes of the whole.
    pub fn part_range(&self, window: Range<u64>) -> Range<u64> {
        let start = self.pattern.len_before(window.start);
        let end = self.pattern.len_before(window.end);
        start..end.max(start)
    }

    /// Where the byte `part_offset` of the part lies in the whole.
    ///
    /// # Panics
    /// If the part has no such byte.
    pub fn whole_offset(&self, part_offset: u64) -> u64 {
        assert!(part_offset < self.byte_len(), "the part has no such byte");
        self.pattern.whole_offset(part_offset)
    }

    /// Copies the part's bytes out of `window`, which holds the whole's bytes from `start`.
    ///
    /// # Panics
    /// If `part` does not have the length of the window's [`part_range`](Self::part_range).
    pub fn gather(&self, start: u64, window: &[u8], part: &mut [u8]) {
        let spans = self.spans_for(start, window.len(), part.len());
        let all_of_part = once(0..part.len());
        copy_spans(window, spans, part, all_of_part);
    }

    /// Copies the part's bytes into `window`, which holds the whole's bytes from `start`. Its other
    /// bytes stay as they are.
    ///
    /// # Panics
    /// If `part` does not have the length of the window's [`part_range`](Self::part_range).
    pub fn scatter(&self, part: &[u8], start: u64, window: &mut [u8]) {
        let spans = self.spans_for(start, window.len(), part.len());
        copy_spans(part, once(0..part.len()), window, spans);
    }

    /// Fills `out` with the part's bytes from `part_offset`, out of all of `whole`.
    #[doc(hidden)]
    pub fn read_part(&self, whole: &[u8], part_offset: u64, out: &mut [u8]) {
        let window = self.window_around(part_offset, out.len());
        self.gather(window.start as u64, &whole[window], out);
    }

    /// Writes `bytes`, which are the part's from `part_offset`, to their places in all of `whole`.
    #[doc(hidden)]
    pub fn write_part(&self, bytes: &[u8], part_offset: u64, whole: &mut [u8]) {
        let window = self.window_around(part_offset, bytes.len());
        self.scatter(bytes, window.start as u64, &mut whole[window]);
    }

    /// The shortest window of the whole that has `len` bytes of the part from `part_offset`.
    fn window_around(&self, part_offset: u64, len: usize) -> Range<usize> {
        if len == 0 {
            return 0..0;
        }
        let last = self.whole_offset(part_offset + len as u64 - 1);
        self.whole_offset(part_offset) as usize..last as usize + 1
    }

    /// The part's bytes in `whole`. If they are contiguous in a buffer, they share its memory.
    pub(crate) fn cut_from(&self, whole: &impl Readable) -> Result<Buffer> {
        if let Some(buffer) = whole.shared() {
            return self.cut(0, &buffer);
        }
        let mut part = Buffer::zeroed(self.byte_len())?;
        let out = part.make_mut()?;
        let mut scratch = Vec::new();
        let mut filled_len = 0;
        while filled_len < self.byte_len() {
            let start = self.whole_offset(filled_len);
            let window = start..whole.byte_len().min(start + TILE_LEN);
            let end = self.part_range(window.clone()).end;
            let tile = whole.view(window, &mut scratch)?;
            self.gather(start, tile, &mut out[filled_len as usize..end as usize]);
            filled_len = end;
        }
        Ok(part)
    }

    /// The part's bytes in `window`. If they are contiguous there, they share its memory.
    pub(crate) fn cut(&self, start: u64, window: &Buffer) -> Result<Buffer> {
        let range = self.part_range(window_at(start, window.len()));
        if range.is_empty() {
            return Ok(Buffer::default());
        }
        if let Some(span) = self.single_span(start, &range) {
            return Ok(window.slice(span));
        }
        let mut part = Buffer::zeroed(range.end - range.start)?;
        self.gather(start, window, part.make_mut()?);
        Ok(part)
    }

    /// Copies this part of `input` to an equally large part of `output`. Both are whole tensors.
    pub(crate) fn copy_to(&self, input: &[u8], output_part: &Self, output: &mut [u8]) {
        let part_len = self.byte_len() as usize;
        let input_spans = self.spans_for(0, input.len(), part_len);
        let output_spans = output_part.spans_for(0, output.len(), part_len);
        copy_spans(input, input_spans, output, output_spans);
    }

    /// Where some bytes of the part lie in a window from `start`, unless there is a gap between
    /// them. There must be at least one.
    pub(crate) fn single_span(&self, start: u64, part_range: &Range<u64>) -> Option<Range<usize>> {
        let first = self.whole_offset(part_range.start) - start;
        let end = self.whole_offset(part_range.end - 1) + 1 - start;
        let has_gap = end - first > part_range.end - part_range.start;
        (!has_gap).then_some(first as usize..end as usize)
    }

    /// The spans of a window, in which the caller expects `part_len` bytes of the part.
    fn spans_for(&self, start: u64, window_len: usize, part_len: usize) -> Spans<'_> {
        let range = self.part_range(window_at(start, window_len));
        assert_eq!(
            part_len as u64,
            range.end - range.start,
            "the part must have the length of the window's part_range"
        );
        Spans::new(&self.pattern, range, start)
    }
}

/// The window of `len` bytes from `start`.
pub(crate) fn window_at(start: u64, len: usize) -> Range<u64> {
    start..start.saturating_add(len as u64)
}

fn check_ranges(shape: &[u64], ranges: &[Range<u64>]) -> Result<()> {
    if ranges.len() > shape.len() {
        return Err(invalid_range(format!(
            "there are {} ranges, but the tensor has {} dims",
            ranges.len(),
            shape.len()
        )));
    }
    for (dim, (range, &size)) in ranges.iter().zip(shape).enumerate() {
        let fault = if range.start.max(range.end) > size {
            "reaches past the end of"
        } else if range.start > range.end {
            "is reversed in"
        } else {
            continue;
        };
        return Err(invalid_range(format!(
            "the range {range:?} {fault} dim {dim}, whose size is {size}"
        )));
    }
    Ok(())
}

fn invalid_range(reason: String) -> Error {
    ErrorKind::InvalidRange(reason).into()
}

/// Lists rising ranges, and makes one of any that follow each other without a gap.
fn join_adjacent(ranges: impl Iterator<Item = Range<u64>>) -> Result<Vec<Range<u64>>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for range in ranges {
        if let Some(previous) = joined.last_mut()
            && previous.end == range.start
        {
            previous.end = range.end;
            continue;
        }
        // A dim can have as many ranges as indices, so running out of memory must be an error.
        try_reserve(&mut joined, 1)?;
        joined.push(range);
    }
    Ok(joined)
}
