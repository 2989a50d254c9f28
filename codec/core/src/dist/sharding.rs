//! How a tensor is spread over a mesh.

use std::fmt;
use std::sync::Arc;

use super::Mesh;
use crate::{Error, Result};

/// A mesh, what each of its axes does to a tensor, and the rule for dims that do not divide evenly.
///
/// ```
/// use varwire_core::{DType, Description, Mesh, Placement, Sharding};
///
/// let columns = Sharding::new(Mesh::of_shape(&[4])?, &[Placement::shard(1)])?;
/// let shard = Description::new(DType::F32, &[8, 10])?.piece(&columns, 3)?;
/// assert_eq!(shard.shape(), [8, 1]);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sharding {
    mesh: Mesh,
    placements: Arc<[Placement]>,
    split_rule: SplitRule,
}

/// What the ranks along one axis of a mesh hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Placement {
    /// Equal values.
    Replicate,
    /// Different indices of one dim.
    Shard {
        /// The tensor's dim.
        dim: u32,
        /// Its turn among the axes that cut this dim, the outermost being 0.
        order: u32,
        /// The dim is dealt out in this many rounds, so each rank holds that many runs of it.
        split_factor: u64,
    },
    /// Terms that have yet to be reduced, such as the gradients that each rank found.
    Partial(Reduction),
    /// Different indices of one dim, which is cut only between blocks. That keeps attention heads
    /// or the groups of quantised weights whole. The split rule shares out the blocks.
    Blocks {
        /// The tensor's dim.
        dim: u32,
        /// Its turn among the axes that cut this dim, the outermost being 0.
        order: u32,
        /// The number of indices in a block. The last block can have fewer.
        block_size: u64,
    },
}

/// How the terms of a partial placement make up the tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reduction {
    /// Their sum.
    Sum,
    /// The greatest.
    Max,
    /// The least.
    Min,
    /// Their product.
    Prod,
    /// Their mean.
    Avg,
    /// Whether any bool is true.
    Any,
    /// Whether every bool is true.
    All,
}

/// How a dim is cut when the axis does not divide it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SplitRule {
    /// 10 over 4 is 3, 3, 3, 1, as in Paddle 3 and PyTorch.
    #[default]
    Ceil,
    /// 10 over 4 is 3, 3, 2, 2, as in Paddle 2.6 and NumPy.
    Balanced,
}

impl Placement {
    /// One run of `dim` for each rank.
    pub fn shard(dim: u32) -> Self {
        Self::Shard {
            dim,
            order: 0,
            split_factor: 1,
        }
    }

    /// One run of whole blocks of `dim` for each rank.
    pub fn blocks(dim: u32, block_size: u64) -> Self {
        Self::Blocks {
            dim,
            order: 0,
            block_size,
        }
    }

    /// The dim that this cuts, if it cuts one.
    pub fn dim(self) -> Option<u32> {
        match self {
            Self::Shard { dim, .. } | Self::Blocks { dim, .. } => Some(dim),
            Self::Replicate | Self::Partial(_) => None,
        }
    }
}

impl Sharding {
    /// One placement for each axis of the mesh, with the default split rule.
    ///
    /// Axes on one dim cut it in rising `order`, and in the mesh's order where that is equal. Their
    /// orders are renumbered from 0.
    ///
    /// # Errors
    /// Fails if there are too few or too many placements, or if a split factor or a block size is 0.
    pub fn new(mesh: Mesh, placements: &[Placement]) -> Result<Self> {
        let axis_count = mesh.shape().len();
        let placement_count = placements.len();
        if placement_count != axis_count {
            return Err(Error::invalid_dist(format_args!(
                "the mesh has {axis_count} axes, but there are {placement_count} placements"
            )));
        }
        for placement in placements {
            if let Placement::Shard {
                split_factor: 0, ..
            } = placement
            {
                return Err(Error::invalid_dist("a split factor is 0"));
            }
            if let Placement::Blocks { block_size: 0, .. } = placement {
                return Err(Error::invalid_dist("a block size is 0"));
            }
        }
        let mut placements = placements.to_vec();
        renumber_orders(&mut placements);
        Ok(Self {
            mesh,
            placements: placements.into(),
            split_rule: SplitRule::default(),
        })
    }

    /// The same with another split rule.
    pub fn with_split_rule(self, split_rule: SplitRule) -> Self {
        Self { split_rule, ..self }
    }

    /// The ranks.
    pub fn mesh(&self) -> &Mesh {
        &self.mesh
    }

    /// What each axis of the mesh does.
    pub fn placements(&self) -> &[Placement] {
        &self.placements
    }

    /// How uneven dims are cut.
    pub fn split_rule(&self) -> SplitRule {
        self.split_rule
    }

    /// Checks that a tensor of `dim_count` dims has every dim that is sharded.
    ///
    /// # Errors
    /// Names the first dim that it lacks.
    #[doc(hidden)]
    pub fn check_dims(&self, dim_count: usize) -> Result<()> {
        for placement in self.placements() {
            if let Some(dim) = placement.dim()
                && dim as usize >= dim_count
            {
                return Err(Error::invalid_dist(format_args!(
                    "dim {dim} is sharded, but the tensor has {dim_count} dims"
                )));
            }
        }
        Ok(())
    }
}

/// Numbers the axes that cut each dim 0, 1, 2 and so on, so that equal shardings compare equal.
fn renumber_orders(placements: &mut [Placement]) {
    #[derive(PartialEq, Eq, PartialOrd, Ord)]
    struct Turn<'a> {
        dim: u32,
        order: &'a mut u32,
    }

    let mut turns = Vec::new();
    for placement in placements {
        if let Placement::Shard { dim, order, .. } | Placement::Blocks { dim, order, .. } =
            placement
        {
            turns.push(Turn { dim: *dim, order });
        }
    }
    // The sort is stable, so axes of equal order stay in the mesh's order.
    turns.sort();
    for turns_on_dim in turns.chunk_by_mut(|a, b| a.dim == b.dim) {
        for (order, turn) in (0..).zip(turns_on_dim) {
            *turn.order = order;
        }
    }
}

impl fmt::Display for Reduction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sum => "sum",
            Self::Max => "max",
            Self::Min => "min",
            Self::Prod => "prod",
            Self::Avg => "avg",
            Self::Any => "any",
            Self::All => "all",
        })
    }
}

impl fmt::Display for SplitRule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Ceil => "ceil",
            Self::Balanced => "balanced",
        })
    }
}
