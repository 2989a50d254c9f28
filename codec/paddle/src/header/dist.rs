//! The fields that varwire adds for dist tensors, which stock Paddle passes over.

use varwire_core::codes::WireCode;
use varwire_core::dist::{DistFields, Meshes, PlacementFields};
use varwire_core::format::non_negative;
use varwire_core::memory::try_reserve;
use varwire_core::{Description, Dist, Layout, Limits, Mesh, Placement, Result, check_limit};

use super::read::name;
use crate::proto::{Field, Sink};

/// Field numbers of `Mesh`.
mod mesh {
    pub(super) const SHAPE: u32 = 1;
    pub(super) const PROCESS_IDS: u32 = 2;
    pub(super) const AXIS_NAMES: u32 = 3;
}

const MESH: u32 = 1;
const PLACEMENTS: u32 = 2;
const SPLIT_RULE: u32 = 3;
const GLOBAL_SHAPE: u32 = 4;
const RANK: u32 = 5;
const LAYOUT: u32 = 6;

pub(super) fn read_mesh(message: &Field<'_>, meshes: &mut Meshes, limits: &Limits) -> Result<()> {
    let (mut fields, mut shape, mut ids, mut names) =
        (message.message()?, Vec::new(), Vec::new(), Vec::new());
    while let Some(field) = fields.next()? {
        match field.number {
            mesh::SHAPE => read_dims(&field, &mut shape, limits)?,
            mesh::PROCESS_IDS => field.each_integer(|id| {
                meshes.check_room(ids.len() + 1, limits)?;
                try_reserve(&mut ids, 1)?;
                ids.push(id as u64);
                Ok(())
            })?,
            mesh::AXIS_NAMES => {
                check_limit!(limits, max_rank, names.len() + 1)?;
                names.push(name(&field, limits)?);
            }
            _ => {}
        }
    }
    meshes.push(Mesh::new(&shape, ids, names)?, limits)
}

pub(super) fn mesh_fields(found: &Mesh, sink: &mut impl Sink) -> Result<()> {
    sink.integers(mesh::SHAPE, found.shape());
    sink.integers(mesh::PROCESS_IDS, found.process_ids());
    found
        .axis_names()
        .iter()
        .for_each(|name| sink.bytes(mesh::AXIS_NAMES, name.as_bytes()));
    Ok(())
}

pub(super) fn read(
    message: &Field<'_>,
    local: Description,
    meshes: &Meshes,
    limits: &Limits,
) -> Result<Description> {
    let (mut fields, mut dist, mut layout) =
        (message.message()?, DistFields::default(), Layout::default());
    while let Some(field) = fields.next()? {
        match field.number {
            MESH => dist.mesh = field.int64()? as u64,
            PLACEMENTS => {
                check_limit!(limits, max_rank, dist.placements.len() + 1)?;
                dist.placements.push(read_placement(&field)?);
            }
            SPLIT_RULE => dist.split_rule = field.int64()? as u64,
            GLOBAL_SHAPE => read_dims(&field, &mut dist.global_shape, limits)?,
            RANK => dist.rank = non_negative("rank", field.int64()?)?,
            LAYOUT => layout = Layout::from_code(field.int64()? as u64)?,
            _ => {}
        }
    }
    meshes.describe(local.with_layout(layout), &dist)
}

pub(super) fn fields(
    dist: &Dist,
    layout: Layout,
    meshes: &Meshes,
    sink: &mut impl Sink,
) -> Result<()> {
    let sharding = dist.sharding();
    sink.integer(MESH, meshes.position(sharding.mesh()));
    for &placement in sharding.placements() {
        sink.message(PLACEMENTS, |sink| {
            let fields = PlacementFields::of(placement);
            let default = PlacementFields::default();
            for (number, value, default) in [
                (1, fields.kind, default.kind),
                (2, fields.dim, default.dim),
                (3, fields.order, default.order),
                (4, fields.split_factor, default.split_factor),
                (5, fields.reduction, default.reduction),
            ] {
                if value != default {
                    sink.integer(number, value);
                }
            }
            Ok(())
        })?;
    }
    sink.integer(SPLIT_RULE, sharding.split_rule().code().into());
    sink.integers(GLOBAL_SHAPE, dist.global_shape());
    sink.integer(RANK, dist.rank());
    sink.integer(LAYOUT, layout.code().into());
    Ok(())
}

fn read_placement(message: &Field<'_>) -> Result<Placement> {
    let mut fields = message.message()?;
    let mut placement = PlacementFields::default();
    while let Some(field) = fields.next()? {
        let value = match field.number {
            1 => &mut placement.kind,
            2 => &mut placement.dim,
            3 => &mut placement.order,
            4 => &mut placement.split_factor,
            5 => &mut placement.reduction,
            _ => continue,
        };
        *value = field.int64()? as u64;
    }
    placement.to_placement()
}

fn read_dims(field: &Field<'_>, dims: &mut Vec<u64>, limits: &Limits) -> Result<()> {
    field.each_integer(|dim| {
        check_limit!(limits, max_rank, dims.len() + 1)?;
        non_negative("dim", dim).map(|dim| dims.push(dim))
    })
}
