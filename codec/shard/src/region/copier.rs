//! Copies a region as a series of *spans*: stretches of bytes that are contiguous in both tensors.
//!
//! A copy reads from an *input* and writes to an *output*. Either can be the region's source, its
//! target, or a packed tensor, as its [`Place`] says.

use varwire_core::copy::{Stream, copy_values, is_streamed};

use super::{Place, Region, Role, Run};

/// The size of a page of memory. The CPU's own prefetcher stops at the end of each.
const PAGE_LEN: usize = 4096;

/// While a span of up to this size is copied, the next span is prefetched. A longer one is better
/// served by prefetching its own next page.
const MAX_SHORT_SPAN_LEN: usize = 4 * PAGE_LEN;

impl Region {
    /// Copies the region's elements from their place in `input` to their place in `output`.
    pub(crate) fn copy(
        &self,
        element_len: usize,
        input: &[u8],
        input_place: Place<'_>,
        output: &mut [u8],
        output_place: Place<'_>,
    ) {
        let dims = self.dims_to_walk(element_len, input_place.shape, output_place.shape);
        if dims.is_empty() {
            // The region is the whole of both tensors.
            debug_assert_eq!(input.len(), output.len());
            copy_values(&mut output[..input.len()], input, input.len() as u64);
            return;
        }

        // An output that is too large for the cache is written around it.
        let bypasses_cache = is_streamed(output.len() as u64);
        Stream::scope(output, bypasses_cache, |output| {
            let mut copier = Copier {
                input,
                input_role: input_place.role,
                output,
                output_role: output_place.role,
                pending: Span::default(),
            };
            copier.walk(&dims, Offsets::default());
            copier.finish();
        });
    }

    /// The dims that the copy must loop over, the outermost first.
    ///
    /// The innermost dims are left out as far as the region covers them whole in both tensors. To
    /// copy rows 2 to 4 of a matrix, only the dim of the rows is walked, and its run is one span.
    fn dims_to_walk(
        &self,
        element_len: usize,
        input_shape: &[u64],
        output_shape: &[u64],
    ) -> Vec<Dim<'_>> {
        let mut dims = Vec::new();
        let mut stride = Offsets {
            input: element_len,
            output: element_len,
        };
        for (dim, runs) in self.dims.iter().enumerate().rev() {
            let is_whole = runs[0].count == input_shape[dim] && runs[0].count == output_shape[dim];
            let is_left_out = is_whole && dims.is_empty();
            if !is_left_out {
                dims.insert(0, Dim { runs, stride });
            }
            stride.input *= input_shape[dim] as usize;
            stride.output *= output_shape[dim] as usize;
        }
        dims
    }
}

/// A distance in bytes within the input, and the matching one within the output.
#[derive(Clone, Copy, Default)]
struct Offsets {
    input: usize,
    output: usize,
}

/// A dim that the copy loops over.
struct Dim<'a> {
    runs: &'a [Run],
    /// The distance from one index of this dim to the next.
    stride: Offsets,
}

#[derive(Clone, Copy, Default)]
struct Span {
    start: Offsets,
    len: usize,
}

/// The state of one copy.
struct Copier<'a, 'output> {
    input: &'a [u8],
    input_role: Role,
    output: &'a mut Stream<'output>,
    output_role: Role,
    /// A span is copied only once the next is known, so that the next can be prefetched meanwhile.
    /// At first this is an empty span.
    pending: Span,
}

impl Copier<'_, '_> {
    /// Copies the region's part of one sub-tensor, which has these dims and starts at `origin`.
    fn walk(&mut self, dims: &[Dim<'_>], origin: Offsets) {
        let Some((dim, inner_dims)) = dims.split_first() else {
            return;
        };
        let stride = dim.stride;
        let mut packed_start = 0;
        for run in dim.runs {
            let input_index = run.start(self.input_role, packed_start);
            let output_index = run.start(self.output_role, packed_start);
            let mut start = Offsets {
                input: origin.input + input_index * stride.input,
                output: origin.output + output_index * stride.output,
            };

            if inner_dims.is_empty() {
                debug_assert_eq!(stride.input, stride.output);
                let len = run.count as usize * stride.input;
                self.push(Span { start, len });
            } else {
                for _ in 0..run.count {
                    self.walk(inner_dims, start);
                    start.input += stride.input;
                    start.output += stride.output;
                }
            }
            packed_start += run.count;
        }
    }

    /// Copies the pending span, and makes `next` the pending one.
    #[inline]
    fn push(&mut self, next: Span) {
        let Span { start, len } = std::mem::replace(&mut self.pending, next);

        let is_short = len <= MAX_SHORT_SPAN_LEN;
        let is_next_far = next.start.input > start.input + PAGE_LEN;
        let prefetch_distance = if is_short && is_next_far {
            next.start.input - start.input
        } else {
            PAGE_LEN
        };

        let bytes = &self.input[start.input..][..len];
        self.output
            .write_fetching(start.output, bytes, prefetch_distance);
    }

    /// Copies the last span, by pushing an empty one after it.
    #[inline]
    fn finish(&mut self) {
        self.push(Span::default());
    }
}
