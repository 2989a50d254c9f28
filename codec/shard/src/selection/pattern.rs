//! Turns a part's indices into bytes, and converts between offsets in the part and in the whole.
//!
//! A part is a pattern of nested repeats. Take the columns 1 and 2 of the rows 4 to 6, in a matrix
//! of `f32` with 5 columns. Its first byte is at 84. From there it has a run of 8 bytes, and that
//! comes 3 times, 20 bytes apart. So there are two *levels*: the bytes, and the rows around them.
//!
//! Only this file deals with the size of an element, which can be less than a byte.

use std::ops::Range;

use varwire_core::memory::try_with_capacity;
use varwire_core::{DType, Description, Result};

/// Where the bytes of a part lie in the whole. The default is a part without bytes.
#[derive(Clone, Debug, Default)]
pub(super) struct Pattern {
    /// Where the part's first byte lies in the whole.
    pub(super) origin: u64,
    /// The outermost comes first. The items of the last are single bytes.
    pub(super) levels: Vec<Level>,
    pub(super) byte_len: u64,
}

/// A list of *items*, each of which holds all of the next level.
#[derive(Clone, Debug)]
pub(super) struct Level {
    /// There is at least one, and they rise.
    pub(super) runs: Vec<Run>,
    /// The distance in the whole from one item of a run to the next.
    pub(super) stride: u64,
    /// The size of an item in the part.
    pub(super) item_len: u64,
}

/// Items that lie at regular distances.
#[derive(Clone, Copy, Debug)]
pub(super) struct Run {
    /// How far in the whole its first item lies beyond the first item of the level.
    pub(super) offset: u64,
    /// How many items the earlier runs have.
    pub(super) first_item: u64,
    pub(super) item_count: u64,
}

/// Where an item lies in its level.
pub(super) struct Place {
    pub(super) run_index: usize,
    /// How many items of that run come before it.
    pub(super) step: u64,
    /// How far in the whole it lies beyond the first item of the level.
    pub(super) offset: u64,
}

/// Some indices of one dim of the whole.
struct Indices<'a> {
    ranges: &'a [Range<u64>],
    dtype: DType,
    /// The number of elements from one index of the dim to the next.
    element_stride: u64,
}

impl Pattern {
    /// The pattern of these ranges of each dim. Each dim has at least one, and none is empty or
    /// adjacent to the next. Fails if a span would begin or end inside a byte.
    pub(super) fn new(whole: &Description, ranges_by_dim: &[Vec<Range<u64>>]) -> Result<Self> {
        let dtype = whole.dtype();
        let mut levels: Vec<Level> = Vec::new();
        let mut first_element = 0;
        let mut element_stride = 1;

        for (ranges, &size) in ranges_by_dim.iter().zip(whole.shape()).rev() {
            let indices = Indices {
                ranges,
                dtype,
                element_stride,
            };
            // The innermost dims need no level as far as they are taken whole: they only make the
            // runs of bytes longer.
            if let Some(inner) = levels.last() {
                levels.push(indices.level_around(inner)?);
            } else if ranges[0] != (0..size) {
                levels.push(indices.level_of_bytes()?);
            }
            first_element += ranges[0].start * element_stride;
            element_stride *= size;
        }
        if levels.is_empty() {
            levels.push(Level::of_contiguous(whole.byte_len()));
        }

        levels.reverse();
        Ok(Self {
            origin: dtype.len_of(first_element)?,
            byte_len: levels[0].byte_len(),
            levels,
        })
    }

    /// How many bytes of the part lie before this offset in the whole.
    pub(super) fn len_before(&self, whole_offset: u64) -> u64 {
        if self.byte_len == 0 || whole_offset <= self.origin {
            return 0;
        }
        // Find the part's last byte before the offset: in each level, the last item that starts
        // no later than it can.
        let mut distance = whole_offset - 1 - self.origin;
        let mut last_byte = 0;
        for level in &self.levels {
            let run_count = level.runs.partition_point(|run| run.offset <= distance);
            let run = level.runs[run_count - 1];
            let step = ((distance - run.offset) / level.stride).min(run.item_count - 1);
            distance -= run.offset + step * level.stride;
            last_byte += (run.first_item + step) * level.item_len;
        }
        last_byte + 1
    }

    /// Where a byte of the part, which must exist, lies in the whole.
    pub(super) fn whole_offset(&self, part_offset: u64) -> u64 {
        let mut offset = self.origin;
        for level in &self.levels {
            offset += level.place_of(part_offset).offset;
        }
        offset
    }
}

impl Level {
    fn of_contiguous(byte_len: u64) -> Self {
        let run = Run {
            offset: 0,
            first_item: 0,
            item_count: byte_len,
        };
        Self {
            runs: vec![run],
            stride: 1,
            item_len: 1,
        }
    }

    /// The place of the item that holds this byte of the part.
    pub(super) fn place_of(&self, part_offset: u64) -> Place {
        let item = part_offset % self.byte_len() / self.item_len;
        let run_index = self.runs.partition_point(|run| run.first_item <= item) - 1;
        let run = self.runs[run_index];
        let step = item - run.first_item;
        Place {
            run_index,
            step,
            offset: run.offset + step * self.stride,
        }
    }

    /// The size of all its items in the part.
    fn byte_len(&self) -> u64 {
        let last = self.runs[self.runs.len() - 1];
        (last.first_item + last.item_count) * self.item_len
    }
}

impl Indices<'_> {
    /// The innermost level, whose items are the bytes at these indices.
    fn level_of_bytes(&self) -> Result<Level> {
        Ok(Level {
            runs: self.runs(|index_count| self.len_of(index_count))?,
            stride: 1,
            item_len: 1,
        })
    }

    /// The level that repeats `inner` at each of these indices.
    fn level_around(&self, inner: &Level) -> Result<Level> {
        let runs = self.runs(Ok)?;
        // Runs of one item never use the stride, which then need not be a whole number of bytes.
        let mut stride = 1;
        if runs.iter().any(|run| run.item_count > 1) {
            stride = self.len_of(1)?;
        }
        Ok(Level {
            runs,
            stride,
            item_len: inner.byte_len(),
        })
    }

    /// A run for each range. `count_items` gives its number of items from its number of indices.
    fn runs(&self, count_items: impl Fn(u64) -> Result<u64>) -> Result<Vec<Run>> {
        let first_index = self.ranges[0].start;
        let mut runs = try_with_capacity(self.ranges.len())?;
        let mut first_item = 0;
        for range in self.ranges {
            let item_count = count_items(range.end - range.start)?;
            runs.push(Run {
                offset: self.len_of(range.start - first_index)?,
                first_item,
                item_count,
            });
            first_item += item_count;
        }
        Ok(runs)
    }

    /// The size of this many indices in the whole.
    fn len_of(&self, index_count: u64) -> Result<u64> {
        self.dtype.len_of(index_count * self.element_stride)
    }
}
