//! Walks through the spans that a part has in a window of the whole.

use std::ops::Range;

use super::pattern::{Level, Pattern};

/// Yields the spans in rising order, as ranges within the window.
///
/// It works like an odometer, with a wheel for each level of the pattern.
pub(super) struct Spans<'a> {
    /// The outermost comes first. They all stand at the next byte to yield.
    wheels: Vec<Wheel<'a>>,
    /// Where that byte lies in the window.
    offset: u64,
    /// How many bytes are still to be yielded.
    remaining_len: u64,
}

/// Stands at one item of a level.
struct Wheel<'a> {
    level: &'a Level,
    run_index: usize,
    /// How many items the run has from this one on.
    remaining_count: u64,
    /// How far in the whole the item lies beyond the first item of the level.
    offset: u64,
}

impl<'a> Spans<'a> {
    /// The spans of these bytes of the part, none of which lies before `window_start`.
    pub(super) fn new(pattern: &'a Pattern, part_range: Range<u64>, window_start: u64) -> Self {
        let mut spans = Self {
            wheels: Vec::new(),
            offset: 0,
            remaining_len: part_range.end - part_range.start,
        };
        if part_range.is_empty() {
            return spans;
        }

        spans.offset = pattern.whole_offset(part_range.start) - window_start;
        for level in &pattern.levels {
            let place = level.place_of(part_range.start);
            spans.wheels.push(Wheel {
                level,
                run_index: place.run_index,
                remaining_count: level.runs[place.run_index].item_count - place.step,
                offset: place.offset,
            });
        }
        spans
    }
}

impl Iterator for Spans<'_> {
    type Item = Range<usize>;

    #[inline]
    fn next(&mut self) -> Option<Range<usize>> {
        if self.remaining_len == 0 {
            return None;
        }
        let (bytes, outer_wheels) = self.wheels.split_last_mut()?;
        let start = self.offset;
        let len = bytes.remaining_count.min(self.remaining_len);
        self.remaining_len -= len;

        // A wheel that comes round to its first item turns the next one out.
        bytes.go_to_next_run(&mut self.offset);
        let mut has_come_round = bytes.is_at_first_item();
        for wheel in outer_wheels.iter_mut().rev() {
            if !has_come_round {
                break;
            }
            wheel.go_to_next_item(&mut self.offset);
            has_come_round = wheel.is_at_first_item();
        }
        Some(start as usize..(start + len) as usize)
    }
}

/// Each move of a wheel moves `window_offset` by as much.
impl Wheel<'_> {
    #[inline]
    fn go_to_next_item(&mut self, window_offset: &mut u64) {
        if self.remaining_count == 1 {
            self.go_to_next_run(window_offset);
            return;
        }
        self.remaining_count -= 1;
        self.move_to(self.offset + self.level.stride, window_offset);
    }

    /// After the last run comes the first again.
    #[inline]
    fn go_to_next_run(&mut self, window_offset: &mut u64) {
        self.run_index += 1;
        if self.run_index == self.level.runs.len() {
            self.run_index = 0;
        }
        let run = self.level.runs[self.run_index];
        self.remaining_count = run.item_count;
        self.move_to(run.offset, window_offset);
    }

    #[inline]
    fn move_to(&mut self, offset: u64, window_offset: &mut u64) {
        // Coming round can lead back to before the window, until an outer wheel has turned too.
        *window_offset = window_offset.wrapping_sub(self.offset).wrapping_add(offset);
        self.offset = offset;
    }

    #[inline]
    fn is_at_first_item(&self) -> bool {
        self.offset == 0
    }
}
