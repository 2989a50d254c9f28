//! Dist tensors: one rank's shard of a global tensor. `format-spec/dist.md` specifies them.
//!
//! A [`Mesh`] arranges the ranks in a grid. A [`Sharding`] says what each axis of that grid does to
//! a tensor. A [`Dist`] adds the tensor's shape and one rank, and so names one shard.

mod cut;
mod fields;
mod mesh;
mod meshes;
mod sharding;

use std::ops::Range;
use std::sync::Arc;

pub use crate::table::{check_cut_by_rows, check_row_id};
pub use cut::{Holding, Split};
pub use fields::{DistFields, PlacementFields};
pub use mesh::Mesh;
pub use meshes::Meshes;
pub use sharding::{Placement, Reduction, Sharding, SplitRule};

use crate::{Error, Result};

/// Which shard of which global tensor a variable is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dist(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    sharding: Sharding,
    global_shape: Box<[u64]>,
    rank: u64,
    /// Where `rank` is in the mesh's process ids.
    position: u64,
}

impl Dist {
    pub(crate) fn new(sharding: &Sharding, global_shape: &[u64], rank: u64) -> Result<Self> {
        sharding.check_dims(global_shape.len())?;
        let Some(position) = sharding.mesh().position(rank) else {
            let reason = format!("rank {rank} is not in the mesh");
            return Err(Error::invalid_dist(reason));
        };
        Ok(Self(Arc::new(Parts {
            sharding: sharding.clone(),
            global_shape: global_shape.into(),
            rank,
            position,
        })))
    }

    /// How the global tensor is spread over ranks.
    pub fn sharding(&self) -> &Sharding {
        &self.0.sharding
    }

    /// The dims of the whole tensor.
    pub fn global_shape(&self) -> &[u64] {
        &self.0.global_shape
    }

    /// The process id that holds these values.
    pub fn rank(&self) -> u64 {
        self.0.rank
    }

    /// Where [`rank`](Self::rank) is in the mesh's process ids.
    #[doc(hidden)]
    pub fn position(&self) -> u64 {
        self.0.position
    }

    /// For each dim, the ranges of the global indices that are held, in order. A dim has at most one
    /// range unless it has a split factor.
    pub fn ranges(
        &self,
    ) -> impl ExactSizeIterator<Item = impl Iterator<Item = Range<u64>> + Clone + use<>> + Clone
    {
        self.holdings().map(Holding::ranges)
    }

    /// For each dim, the indices that are held.
    pub(crate) fn holdings(&self) -> impl ExactSizeIterator<Item = Holding> + Clone {
        let dims = self.global_shape().iter().enumerate();
        dims.map(|(dim, &index_count)| {
            let split = Split::new(self.sharding(), dim, index_count);
            split.holding(self.position())
        })
    }
}
