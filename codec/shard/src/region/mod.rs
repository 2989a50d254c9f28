//! Copies the elements that two row-major tensors have in common from one to the other.
//!
//! Those elements are a *region*. It is given by some indices of each dim, and consists of every
//! combination of them. The same element has different indices in the two tensors, which are called
//! the *source* and the *target*.
//!
//! For example, let the source be a global tensor of 2 by 4, and the target the shard that holds
//! its last two columns:
//!
//! ```text
//! source     target
//! . . a b    a b
//! . . c d    c d
//! ```
//!
//! The region has one [`Run`] in each dim. The rows run from 0 in both tensors, for 2 indices. The
//! columns run from 2 in the source and from 0 in the target, also for 2 indices.

mod copier;

use varwire_core::memory::try_reserve;
use varwire_core::{Buffer, Description, Dist, Result};

/// The elements that a source and a target have in common. It is never empty.
pub(crate) struct Region {
    /// For each dim, at least one run. The runs rise in both tensors.
    dims: Vec<Vec<Run>>,
}

/// Some indices of one dim that are consecutive in both the source and the target.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) source_start: u64,
    pub(crate) target_start: u64,
    pub(crate) count: u64,
}

/// Where a region lies in one tensor.
#[derive(Clone, Copy)]
pub(crate) struct Place<'a> {
    /// The shape of that tensor.
    shape: &'a [u64],
    role: Role,
}

/// What a tensor is to a region, which decides at which indices the runs lie in it.
#[derive(Clone, Copy)]
enum Role {
    Source,
    Target,
    /// The tensor holds the region and nothing else, so each run follows the one before it. This is
    /// how a region travels between ranks.
    Packed,
}

impl Region {
    /// The region with these runs in each dim.
    pub(crate) fn new(dims: impl Iterator<Item = impl Iterator<Item = Run>>) -> Result<Self> {
        let mut region = Self { dims: Vec::new() };
        for runs in dims {
            // A dim can have as many runs as indices, so running out of memory must be an error.
            let mut list = Vec::new();
            for run in runs {
                try_reserve(&mut list, 1)?;
                list.push(run);
            }
            debug_assert!(!list.is_empty(), "a region is never empty");
            region.dims.push(list);
        }
        Ok(region)
    }

    /// The region whose source is a global tensor, and whose target is all of one of its shards.
    /// The shard must not be empty.
    pub(crate) fn of_shard(dist: &Dist) -> Result<Self> {
        let dims = dist.ranges().map(|global_ranges| {
            // In the shard, the ranges of a dim lie one after another.
            let mut held_count = 0;
            global_ranges.map(move |range| {
                let run = Run {
                    source_start: range.start,
                    target_start: held_count,
                    count: range.end - range.start,
                };
                held_count += run.count;
                run
            })
        });
        Self::new(dims)
    }

    /// Gathers the region's elements from the source, into the values of the tensor that `packed`
    /// describes. If they are contiguous in the source, the result shares its memory.
    pub(crate) fn pack(
        &self,
        source: &Buffer,
        source_shape: &[u64],
        packed: &Description,
    ) -> Result<Buffer> {
        let element_len = packed.dtype().element_len();

        // Find the row-major indices of the region's first and last elements. If those span no more
        // bytes than the region has, there is no gap between them.
        let mut first = 0;
        let mut last = 0;
        for (runs, dim_size) in self.dims.iter().zip(source_shape) {
            let last_run = runs[runs.len() - 1];
            first = first * dim_size + runs[0].source_start;
            last = last * dim_size + last_run.source_start + last_run.count - 1;
        }
        let span = first as usize * element_len..(last as usize + 1) * element_len;
        if span.len() as u64 == packed.byte_len() {
            return Ok(source.slice(span));
        }

        let mut values = Buffer::zeroed(packed.byte_len())?;
        let from = Place::source(source_shape);
        let to = Place::packed(packed.shape());
        self.copy(element_len, source, from, values.make_mut()?, to);
        Ok(values)
    }
}

impl<'a> Place<'a> {
    /// The region's place in its source, which has this shape.
    pub(crate) fn source(shape: &'a [u64]) -> Self {
        let role = Role::Source;
        Self { shape, role }
    }

    /// The region's place in its target, which has this shape.
    pub(crate) fn target(shape: &'a [u64]) -> Self {
        let role = Role::Target;
        Self { shape, role }
    }

    /// The region's place in a tensor of this shape that holds nothing else.
    pub(crate) fn packed(shape: &'a [u64]) -> Self {
        let role = Role::Packed;
        Self { shape, role }
    }
}

impl Run {
    /// The run's first index in a tensor of this role. `packed_start` is the number of indices in
    /// the earlier runs of its dim.
    fn start(&self, role: Role, packed_start: u64) -> usize {
        let start = match role {
            Role::Source => self.source_start,
            Role::Target => self.target_start,
            Role::Packed => packed_start,
        };
        start as usize
    }
}
