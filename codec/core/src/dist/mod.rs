//! Dist tensors: one rank's piece of a global tensor. See `format-spec/dist.md`.

mod cut;
mod mesh;
mod meshes;
mod sharding;

use std::{ops::Range, sync::Arc};

pub use cut::{Holding, Split};
pub use mesh::Mesh;
pub use meshes::{DistFields, Meshes, PlacementFields};
pub use sharding::{Placement, Reduction, Sharding, SplitRule};

use crate::{Error, ErrorKind, Result};

/// Which piece of which global tensor a variable is.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Dist(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    sharding: Sharding,
    global_shape: Box<[u64]>,
    rank: u64,
    /// Of `rank` in the mesh's process ids.
    position: u64,
}

impl Dist {
    pub(crate) fn new(sharding: &Sharding, global_shape: &[u64], rank: u64) -> Result<Self> {
        sharding.check_dims(global_shape.len())?;
        let position = sharding
            .mesh()
            .position(rank)
            .ok_or_else(|| invalid(format_args!("rank {rank} is not in the mesh")))?;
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

    pub(crate) fn holdings(&self) -> impl ExactSizeIterator<Item = Holding> + Clone {
        let dims = self.global_shape().iter().enumerate();
        dims.map(|(dim, &len)| Split::new(self.sharding(), dim, len).holding(self.0.position))
    }
}

#[cold]
pub(crate) fn invalid(reason: impl ToString) -> Error {
    ErrorKind::InvalidDist(reason.to_string()).into()
}
