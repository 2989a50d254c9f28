//! Copies the bytes in some spans of an *input* to some spans of an *output*.

use std::ops::Range;

use varwire_core::copy::{Stream, is_streamed};

/// The size of a page of memory. The CPU's own prefetcher stops at the end of each.
const PAGE_LEN: usize = 4096;

/// While a stretch of up to this size is copied, the next one is prefetched. A longer one is better
/// served by prefetching its own next page.
const MAX_SHORT_STRETCH_LEN: usize = 4 * PAGE_LEN;

/// Both lists of spans rise, and hold equally many bytes. Their spans can differ in length.
pub(super) fn copy_spans(
    input: &[u8],
    input_spans: impl Iterator<Item = Range<usize>>,
    output: &mut [u8],
    mut output_spans: impl Iterator<Item = Range<usize>>,
) {
    // An output that is too large for the cache is written around it.
    let bypasses_cache = is_streamed(output.len() as u64);
    Stream::scope(output, bypasses_cache, |output| {
        let mut copier = Copier {
            input,
            output,
            pending: Stretch::default(),
        };
        let mut to = 0..0;
        for mut from in input_spans {
            while !from.is_empty() {
                if to.is_empty() {
                    to = output_spans.next().expect("the output has as many bytes");
                }
                let len = from.len().min(to.len());
                copier.push(Stretch {
                    input_start: from.start,
                    output_start: to.start,
                    len,
                });
                from.start += len;
                to.start += len;
            }
        }
        copier.copy_pending(PAGE_LEN);
    });
}

/// Bytes that are contiguous in both the input and the output.
#[derive(Clone, Copy, Default)]
struct Stretch {
    input_start: usize,
    output_start: usize,
    len: usize,
}

/// The state of one copy.
struct Copier<'a, 'output> {
    input: &'a [u8],
    output: &'a mut Stream<'output>,
    /// A stretch is copied only once the next is known, so that the next can be joined to it or
    /// prefetched meanwhile. At first this one is empty.
    pending: Stretch,
}

impl Copier<'_, '_> {
    #[inline]
    fn push(&mut self, next: Stretch) {
        let pending_len = self.pending.len;
        let input_distance = next.input_start - self.pending.input_start;
        let output_distance = next.output_start - self.pending.output_start;
        if input_distance == pending_len && output_distance == pending_len {
            self.pending.len += next.len;
            return;
        }

        let is_short = pending_len <= MAX_SHORT_STRETCH_LEN;
        let prefetch_distance = if is_short {
            input_distance.max(PAGE_LEN)
        } else {
            PAGE_LEN
        };
        self.copy_pending(prefetch_distance);
        self.pending = next;
    }

    #[inline]
    fn copy_pending(&mut self, prefetch_distance: usize) {
        let stretch = self.pending;
        let bytes = &self.input[stretch.input_start..][..stretch.len];
        self.output
            .write_fetching(stretch.output_start, bytes, prefetch_distance);
    }
}
