//! Numbers the ranks that hold the same elements of a tensor: its replicas, or its partial terms.
//!
//! A rank's *position* is its place in the mesh's list of ranks, which is row-major. These are the
//! positions in a mesh of shape `[2, 3]`:
//!
//! ```text
//! 0 1 2
//! 3 4 5
//! ```
//!
//! Suppose that the first axis replicates and the second shards. Then the positions 2 and 5 hold
//! the same shard. Position 5 is the replica with the *index* 1. That index adds an *offset* of 3
//! to the position of the first replica, which is 2.

use varwire_core::{Placement, Sharding};

/// Some of the axes of a mesh. A rank's coordinates on them, read row-major, make up its index.
#[derive(Clone, Debug)]
pub(crate) struct Axes(Vec<Axis>);

#[derive(Clone, Copy, Debug)]
struct Axis {
    /// How many ranks lie along the axis.
    size: u64,
    /// What one step along the axis adds to a position.
    stride: u64,
}

impl Axes {
    /// The axes along which ranks hold equal values.
    pub(crate) fn replicas(sharding: &Sharding) -> Self {
        Self::select(sharding, |placement| {
            matches!(placement, Placement::Replicate)
        })
    }

    /// The axes along which ranks hold the terms of a partial sum, or of another reduction.
    pub(crate) fn terms(sharding: &Sharding) -> Self {
        Self::select(sharding, |placement| {
            matches!(placement, Placement::Partial(_))
        })
    }

    fn select(sharding: &Sharding, is_wanted: fn(&Placement) -> bool) -> Self {
        let mesh = sharding.mesh();
        let mut axes = Vec::new();
        let mut stride = mesh.process_ids().len() as u64;
        for (&size, placement) in mesh.shape().iter().zip(sharding.placements()) {
            stride /= size;
            if is_wanted(placement) {
                axes.push(Axis { size, stride });
            }
        }
        Self(axes)
    }

    /// How many replicas or terms there are. It is 1 if the mesh has no such axis.
    pub(crate) fn count(&self) -> u64 {
        self.0.iter().map(|axis| axis.size).product()
    }

    /// Which replica or term the rank at `position` holds.
    pub(crate) fn index(&self, position: u64) -> u64 {
        let mut index = 0;
        for axis in &self.0 {
            let coordinate = position / axis.stride % axis.size;
            index = index * axis.size + coordinate;
        }
        index
    }

    /// How far the position of the replica or term `index` lies beyond that of the first.
    pub(crate) fn offset(&self, index: u64) -> u64 {
        debug_assert!(index < self.count());
        let mut offset = 0;
        let mut outer_index = index;
        for axis in self.0.iter().rev() {
            let coordinate = outer_index % axis.size;
            offset += coordinate * axis.stride;
            outer_index /= axis.size;
        }
        offset
    }

    /// The position of the first replica or term of what the rank at `position` holds.
    pub(crate) fn first(&self, position: u64) -> u64 {
        position - self.offset(self.index(position))
    }
}
