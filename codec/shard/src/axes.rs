//! The axes of a mesh that do not shard: those along which ranks hold the same elements.

use varwire_core::{Placement, Reduction, Sharding};

/// Some axes of a mesh, whose coordinates together make one row-major index.
#[derive(Clone, Debug)]
pub(crate) struct Axes(Vec<Axis>);

#[derive(Clone, Copy, Debug)]
struct Axis {
    size: u64,
    stride: u64,
}

impl Axes {
    pub(crate) fn replicas(sharding: &Sharding) -> Self {
        Self::new(sharding, |placement| {
            matches!(placement, Placement::Replicate)
        })
    }

    pub(crate) fn terms(sharding: &Sharding) -> Self {
        Self::new(sharding, |placement| {
            matches!(placement, Placement::Partial(_))
        })
    }

    fn new(sharding: &Sharding, is_wanted: fn(&Placement) -> bool) -> Self {
        let (shape, mut stride) = (
            sharding.mesh().shape(),
            sharding.mesh().process_ids().len() as u64,
        );
        let axes = shape
            .iter()
            .zip(sharding.placements())
            .filter_map(|(&size, placement)| {
                stride /= size;
                is_wanted(placement).then_some(Axis { size, stride })
            });
        Self(axes.collect())
    }

    /// How many indices there are.
    pub(crate) fn count(&self) -> u64 {
        self.0.iter().map(|axis| axis.size).product()
    }

    /// The index of the rank at a position in the mesh.
    pub(crate) fn index(&self, position: u64) -> u64 {
        self.0.iter().fold(0, |index, axis| {
            index * axis.size + position / axis.stride % axis.size
        })
    }

    /// What an index adds to a position.
    pub(crate) fn offset(&self, mut index: u64) -> u64 {
        self.0.iter().rev().fold(0, |offset, axis| {
            let coordinate = index % axis.size;
            index /= axis.size;
            offset + coordinate * axis.stride
        })
    }

    /// The position that has 0 on these axes, and is otherwise this one.
    pub(crate) fn first(&self, position: u64) -> u64 {
        position - self.offset(self.index(position))
    }
}

/// The partial axes with their sizes, the outermost first. Neighbours with one reduction are merged.
pub(crate) fn reductions(sharding: &Sharding) -> Vec<(Reduction, usize)> {
    let mut merged: Vec<(Reduction, usize)> = Vec::new();
    for (&size, placement) in sharding.mesh().shape().iter().zip(sharding.placements()) {
        match (placement, merged.last_mut()) {
            (Placement::Partial(this), Some((last, count))) if this == last => {
                *count *= size as usize
            }
            (&Placement::Partial(this), _) if size > 1 => merged.push((this, size as usize)),
            _ => {}
        }
    }
    merged
}
