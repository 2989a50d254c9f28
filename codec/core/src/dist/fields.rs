//! A dist tensor's description as plain numbers, which both wires store alike.

use super::{Placement, Reduction};
use crate::codes::WireCode;
use crate::{Error, ErrorKind, Result};

/// The description of a dist tensor, with the codes that both wires use.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "they are the specification's fields")]
pub struct DistFields {
    pub mesh: u64,
    pub placements: Vec<Placement>,
    pub split_rule: u64,
    pub global_shape: Vec<u64>,
    pub rank: u64,
}

/// A placement, with the codes that both wires use. A field that its kind does not need has its
/// default value, which is also what an absent field means.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "they are the specification's fields")]
pub struct PlacementFields {
    pub kind: u64,
    pub dim: u64,
    pub order: u64,
    pub split_factor: u64,
    pub reduction: u64,
    pub block_size: u64,
}

// The kinds of placement.
const REPLICATE: u64 = 0;
const SHARD: u64 = 1;
const PARTIAL: u64 = 2;
const BLOCKS: u64 = 3;

impl Default for PlacementFields {
    fn default() -> Self {
        Self {
            kind: REPLICATE,
            dim: 0,
            order: 0,
            split_factor: 1,
            reduction: 0,
            block_size: 1,
        }
    }
}

impl PlacementFields {
    /// The fields that stand for `placement`.
    pub fn of(placement: Placement) -> Self {
        match placement {
            Placement::Replicate => Self::default(),
            Placement::Shard {
                dim,
                order,
                split_factor,
            } => Self {
                kind: SHARD,
                dim: dim.into(),
                order: order.into(),
                split_factor,
                ..Self::default()
            },
            Placement::Blocks {
                dim,
                order,
                block_size,
            } => Self {
                kind: BLOCKS,
                dim: dim.into(),
                order: order.into(),
                block_size,
                ..Self::default()
            },
            Placement::Partial(reduction) => Self {
                kind: PARTIAL,
                reduction: reduction.code().into(),
                ..Self::default()
            },
        }
    }

    /// The placement that these fields stand for. Fields that its kind does not need are ignored.
    ///
    /// # Errors
    /// Fails if a code is unknown, or if the dim or the order does not fit in 32 bits.
    pub fn to_placement(self) -> Result<Placement> {
        match self.kind {
            REPLICATE => Ok(Placement::Replicate),
            SHARD => Ok(Placement::Shard {
                dim: dim_or_order(self.dim)?,
                order: dim_or_order(self.order)?,
                split_factor: self.split_factor,
            }),
            PARTIAL => Ok(Placement::Partial(Reduction::from_code(self.reduction)?)),
            BLOCKS => Ok(Placement::Blocks {
                dim: dim_or_order(self.dim)?,
                order: dim_or_order(self.order)?,
                block_size: self.block_size,
            }),
            kind => Err(ErrorKind::UnknownCode {
                what: "placement kind",
                code: kind as i64,
            }
            .into()),
        }
    }
}

fn dim_or_order(value: u64) -> Result<u32> {
    u32::try_from(value)
        .map_err(|_| Error::invalid_dist(format_args!("no tensor has a dim or order {value}")))
}
