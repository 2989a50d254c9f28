//! The values of a slice, which are picked out of those of the whole tensor.

use varwire_core::Result;
use varwire_core::memory::try_zeroed;
use varwire_shard::Selection;

use super::{Tensor, Values};

pub(super) struct Part {
    whole: Tensor,
    selection: Selection,
}

impl Part {
    pub(super) fn new(whole: Tensor, selection: Selection) -> Self {
        Self { whole, selection }
    }

    /// Where in the whole the part's bytes before `part_end` end.
    fn whole_end(&self, part_end: u64) -> u64 {
        self.selection.whole_offset(part_end - 1) + 1
    }
}

impl Values for Part {
    fn window_len(&self) -> usize {
        self.whole.window_len()
    }

    fn read(&self, mut offset: u64, mut out: &mut [u8]) -> Result<()> {
        let window_len = self.whole.window_len() as u64;
        let last_end = self.whole_end(offset + out.len() as u64);
        let mut scratch = Vec::new();

        while !out.is_empty() {
            let start = self.selection.whole_offset(offset);
            if last_end - start == out.len() as u64 {
                // The rest has no gaps, as whole rows have not.
                return self.whole.read_at(start, out);
            }

            // Read as far as the part goes within this window of the whole.
            let window_end = (start + 1).next_multiple_of(window_len).min(last_end);
            let part_end = self.selection.part_range(start..window_end).end;
            let span_len = self.whole_end(part_end) - start;
            if (scratch.len() as u64) < span_len {
                scratch = try_zeroed(window_len.min(last_end - start))?;
            }
            let span = &mut scratch[..span_len as usize];
            self.whole.read_at(start, span)?;

            let picked;
            (picked, out) = out.split_at_mut((part_end - offset) as usize);
            self.selection.gather(start, span, picked);
            offset = part_end;
        }
        Ok(())
    }
}
