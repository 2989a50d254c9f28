//! How one sharding divides a tensor into cells, and which ranks hold each of them.
//!
//! A *cell* is one distinct part of a sharded tensor. Several ranks can hold the same cell, as
//! replicas of it or as terms of a partial sum. A rank's *position* is its place in the mesh's
//! row-major list of ranks, and a cell is identified by the position of the first rank that holds
//! it.
//!
//! For example, take a mesh of 2 by 2 whose first axis cuts the rows and whose second replicates.
//! The positions 0 and 1 hold the top half, which is cell 0. The positions 2 and 3 hold the bottom
//! half, which is cell 2.

use varwire_core::dist::{Holding, Split};
use varwire_core::memory::try_reserve;
use varwire_core::{Description, Result, Sharding};

use crate::axes::Axes;
use crate::partial::Partials;

/// A tensor under one sharding.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    sharding: Sharding,
    /// For each dim of the tensor, how its indices are divided among the ranks.
    pub(crate) splits: Vec<Split>,
    /// The axes of the mesh that replicate.
    pub(crate) replicas: Axes,
    /// The axes of the mesh that are partial.
    pub(crate) terms: Axes,
    /// How the terms along those axes are reduced.
    pub(crate) partials: Partials,
}

impl Grid {
    /// Fails if the sharding cuts a dim that the tensor lacks, or has a reduction that its dtype
    /// lacks.
    pub(crate) fn new(tensor: &Description, sharding: &Sharding) -> Result<Self> {
        let shape = tensor.shape();
        sharding.check_dims(shape.len())?;
        let splits = (0..shape.len())
            .map(|dim| Split::new(sharding, dim, shape[dim]))
            .collect();
        Ok(Self {
            sharding: sharding.clone(),
            splits,
            replicas: Axes::replicas(sharding),
            terms: Axes::terms(sharding),
            partials: Partials::new(sharding, tensor.dtype())?,
        })
    }

    /// The position of `rank`, if it is in the mesh.
    pub(crate) fn find(&self, rank: u64) -> Option<u64> {
        self.sharding.mesh().position(rank)
    }

    /// The position of a rank that is known to be in the mesh.
    pub(crate) fn position(&self, rank: u64) -> u64 {
        self.find(rank)
            .expect("a plan names only ranks of its meshes")
    }

    /// The rank at `position`.
    pub(crate) fn rank(&self, position: u64) -> u64 {
        self.sharding.mesh().process_ids()[position as usize]
    }

    /// The cell that the rank at `position` holds.
    pub(crate) fn cell(&self, position: u64) -> u64 {
        self.terms.first(self.replicas.first(position))
    }

    /// The cells of `other` that have elements in common with the shard at `position` in this grid.
    ///
    /// Each dim is cut by its own axes of the mesh, so each adds its own offset to the position of
    /// a cell. If the shard's rows meet the offsets 0 and 3, and its columns meet 1 and 2, then it
    /// overlaps the cells 1, 2, 4 and 5.
    pub(crate) fn overlapping_cells(&self, position: u64, other: &Self) -> Result<Vec<u64>> {
        let mut cells = vec![0];
        for (dim, split) in self.splits.iter().enumerate() {
            let offsets = other.offsets_of_holders(dim, split.holding(position))?;
            let mut combined = Vec::with_capacity(cells.len() * offsets.len());
            for cell in cells {
                combined.extend(offsets.iter().map(|offset| cell + offset));
            }
            cells = combined;
        }
        Ok(cells)
    }

    /// What `dim` adds to the positions of the cells that hold any of these indices of it. The
    /// offsets are distinct and sorted.
    fn offsets_of_holders(&self, dim: usize, indices: Holding) -> Result<Vec<u64>> {
        let split = &self.splits[dim];
        let rank_count = self.sharding.mesh().process_ids().len();

        let mut offsets = Vec::new();
        for range in indices.ranges() {
            let mut index = range.start;
            while index < range.end {
                // A split factor deals a dim out in rounds, so the same holders can come up over
                // and over. Dropping the repeats now and then bounds the list.
                if offsets.len() > 2 * rank_count {
                    sort_and_dedup(&mut offsets);
                }
                let owner = split.owner(index);
                try_reserve(&mut offsets, 1)?;
                offsets.push(owner.offset);

                // Skip the indices that the same cell holds in a row.
                index += owner.run;
            }
        }
        sort_and_dedup(&mut offsets);
        Ok(offsets)
    }
}

fn sort_and_dedup(offsets: &mut Vec<u64>) {
    offsets.sort_unstable();
    offsets.dedup();
}
