//! The meshes of one message, which both wires store once each.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use crate::codes::WireCode;
use crate::dist::invalid;
use crate::memory::{try_reserve, trying};
use crate::{
    Description, ErrorKind, Limits, Mesh, Outline, Placement, Reduction, Result, Sharding,
    SplitRule, check_limit,
};

/// Meshes by their position in a header.
#[derive(Debug, Default)]
pub struct Meshes {
    list: Vec<Mesh>,
    /// A mesh hashes to a fingerprint that is seeded already.
    positions: HashMap<Mesh, usize, FixedState>,
    rank_count: u64,
}

impl Meshes {
    /// The distinct meshes of a message, in the order of their first use.
    #[inline]
    pub fn of(outline: Outline<'_>, limits: &Limits) -> Result<Option<Box<Self>>> {
        let mut meshes = None::<Box<Self>>;
        for (name, description) in outline.variables() {
            if let Some(dist) = description.dist() {
                let (all, mesh) = (meshes.get_or_insert_default(), dist.sharding().mesh());
                if !all.positions.contains_key(mesh) {
                    all.push(mesh.clone(), limits)
                        .map_err(|error| error.in_variable(name))?;
                }
            }
        }
        Ok(meshes)
    }

    /// Fails if the message cannot have `count` more process ids.
    pub fn check_room(&self, count: usize, limits: &Limits) -> Result<()> {
        check_limit!(limits, max_mesh_ranks, self.rank_count + count as u64)
    }

    /// Appends a mesh. One that equals an earlier one shares its memory, and so compares at once.
    pub fn push(&mut self, mesh: Mesh, limits: &Limits) -> Result<()> {
        check_limit!(limits, max_variables, self.list.len() + 1)?;
        check_limit!(limits, max_rank, mesh.shape().len())?;
        mesh.axis_names()
            .iter()
            .try_for_each(|name| check_limit!(limits, max_name_len, name.len()))?;
        self.check_room(mesh.process_ids().len(), limits)?;
        self.rank_count += mesh.process_ids().len() as u64;
        try_reserve(&mut self.list, 1)?;
        trying(|| self.positions.try_reserve(1)).map_err(|_| ErrorKind::OutOfMemory {
            len: 32 * self.list.len() as u64,
        })?;
        let entry = self.positions.entry(mesh);
        self.list.push(entry.key().clone());
        entry.or_insert(self.list.len() - 1);
        Ok(())
    }

    /// All of them, in order.
    pub fn list(&self) -> &[Mesh] {
        &self.list
    }

    /// The position of one of them.
    pub fn position(&self, mesh: &Mesh) -> u64 {
        self.positions[mesh] as u64
    }

    /// `local` as the dist tensor that a header describes.
    pub fn describe(&self, local: Description, dist: &DistFields) -> Result<Description> {
        let mesh = usize::try_from(dist.mesh)
            .ok()
            .and_then(|at| self.list.get(at));
        let mesh = mesh.ok_or_else(|| invalid(format_args!("there is no mesh {}", dist.mesh)))?;
        let sharding = Sharding::new(mesh.clone(), &dist.placements)?;
        if sharding.placements() != dist.placements {
            return Err(invalid(
                "the orders of the axes on one dim are not 0, 1, 2 and so on",
            ));
        }
        let rule = SplitRule::from_code(dist.split_rule)?;
        local.with_dist(
            &sharding.with_split_rule(rule),
            &dist.global_shape,
            dist.rank,
        )
    }
}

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
}

// The kinds of placement.
const REPLICATE: u64 = 0;
const SHARD: u64 = 1;
const PARTIAL: u64 = 2;

impl Default for PlacementFields {
    fn default() -> Self {
        Self {
            kind: REPLICATE,
            dim: 0,
            order: 0,
            split_factor: 1,
            reduction: 0,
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
            Placement::Partial(reduction) => Self {
                kind: PARTIAL,
                reduction: reduction.code().into(),
                ..Self::default()
            },
        }
    }

    /// The placement that these fields stand for. Fields that its kind does not need are ignored.
    pub fn to_placement(self) -> Result<Placement> {
        match self.kind {
            REPLICATE => Ok(Placement::Replicate),
            SHARD => Ok(Placement::Shard {
                dim: dim_or_order(self.dim)?,
                order: dim_or_order(self.order)?,
                split_factor: self.split_factor,
            }),
            PARTIAL => Ok(Placement::Partial(Reduction::from_code(self.reduction)?)),
            kind => Err(ErrorKind::UnknownCode {
                what: "placement kind",
                code: kind as i64,
            }
            .into()),
        }
    }
}

fn dim_or_order(value: u64) -> Result<u32> {
    u32::try_from(value).map_err(|_| invalid(format_args!("no tensor has a dim or order {value}")))
}
