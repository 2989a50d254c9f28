//! The fields that varwire adds to a header for dist tensors. Stock Paddle passes over them.
//!
//! A dist tensor is the shard that one process holds of a global tensor. The processes form a grid,
//! the *mesh*, and a *placement* for each axis of the mesh says how the tensor is spread along it.
//! A header lists each mesh once, and a variable's `Dist` message refers to one by its position.
//! `format-spec/dist.md` specifies both.

use varwire_core::codes::WireCode;
use varwire_core::dist::{DistFields, Meshes, PlacementFields};
use varwire_core::format::non_negative;
use varwire_core::memory::try_reserve;
use varwire_core::{Description, Dist, Layout, Limits, Mesh, Placement, Result, check_limit};

use super::schema;
use crate::proto::{Field, Fields, Sink};

/// Reads a variable's `Dist` message, and returns the variable as that dist tensor. `shard` has its
/// dtype and its local shape.
pub(super) fn read(
    dist_field: &Field<'_>,
    shard: Description,
    meshes: &Meshes,
    limits: &Limits,
) -> Result<Description> {
    let mut dist = DistFields::default();
    let mut layout = Layout::default();

    let mut message = dist_field.message()?;
    while let Some(field) = message.next()? {
        match field.number {
            schema::dist::MESH => dist.mesh = field.uint64()?,
            schema::dist::PLACEMENTS => {
                check_limit!(limits, max_rank, dist.placements.len() + 1)?;
                dist.placements.push(read_placement(field.message()?)?);
            }
            schema::dist::SPLIT_RULE => dist.split_rule = field.uint64()?,
            schema::dist::GLOBAL_SHAPE => read_dims(&field, &mut dist.global_shape, limits)?,
            schema::dist::RANK => dist.rank = non_negative("rank", field.int64()?)?,
            schema::dist::LAYOUT => layout = Layout::from_code(field.uint64()?)?,
            _ => {}
        }
    }
    meshes.describe(shard.with_layout(layout), &dist)
}

/// Writes the fields of a variable's `Dist` message. Its mesh must be one of `meshes`.
pub(super) fn write(
    dist: &Dist,
    layout: Layout,
    meshes: &Meshes,
    sink: &mut impl Sink,
) -> Result<()> {
    let sharding = dist.sharding();
    sink.integer(schema::dist::MESH, meshes.position(sharding.mesh()));
    for &placement in sharding.placements() {
        sink.message(schema::dist::PLACEMENTS, |sink| {
            write_placement(placement, sink);
            Ok(())
        })?;
    }

    let split_rule_code = sharding.split_rule().code();
    sink.integer(schema::dist::SPLIT_RULE, split_rule_code.into());
    sink.integers(schema::dist::GLOBAL_SHAPE, dist.global_shape());
    sink.integer(schema::dist::RANK, dist.rank());
    sink.integer(schema::dist::LAYOUT, layout.code().into());
    Ok(())
}

/// Reads a `Mesh` message, and appends it to `meshes`.
pub(super) fn read_mesh(
    mut message: Fields<'_>,
    meshes: &mut Meshes,
    limits: &Limits,
) -> Result<()> {
    let mut shape = Vec::new();
    let mut process_ids = Vec::new();
    let mut axis_names = Vec::new();

    while let Some(field) = message.next()? {
        match field.number {
            schema::mesh::SHAPE => read_dims(&field, &mut shape, limits)?,
            schema::mesh::PROCESS_IDS => field.each_integer(|id| {
                meshes.check_room(process_ids.len() + 1, limits)?;
                try_reserve(&mut process_ids, 1)?;
                process_ids.push(id as u64);
                Ok(())
            })?,
            schema::mesh::AXIS_NAMES => {
                check_limit!(limits, max_rank, axis_names.len() + 1)?;
                axis_names.push(field.name(limits)?);
            }
            _ => {}
        }
    }

    let mesh = Mesh::new(&shape, process_ids, axis_names)?;
    meshes.push(mesh, limits)
}

/// Writes the fields of a `Mesh` message.
pub(super) fn write_mesh(mesh: &Mesh, sink: &mut impl Sink) {
    sink.integers(schema::mesh::SHAPE, mesh.shape());
    sink.integers(schema::mesh::PROCESS_IDS, mesh.process_ids());
    for name in mesh.axis_names() {
        sink.bytes(schema::mesh::AXIS_NAMES, name.as_bytes());
    }
}

fn read_placement(mut message: Fields<'_>) -> Result<Placement> {
    let mut placement = PlacementFields::default();
    while let Some(field) = message.next()? {
        match field.number {
            schema::placement::KIND => placement.kind = field.uint64()?,
            schema::placement::DIM => placement.dim = field.uint64()?,
            schema::placement::ORDER => placement.order = field.uint64()?,
            schema::placement::SPLIT_FACTOR => placement.split_factor = field.uint64()?,
            schema::placement::REDUCTION => placement.reduction = field.uint64()?,
            schema::placement::BLOCK_SIZE => placement.block_size = field.uint64()?,
            _ => {}
        }
    }
    placement.to_placement()
}

/// Writes the fields of a `Placement` message that do not have their default value.
fn write_placement(placement: Placement, sink: &mut impl Sink) {
    use schema::placement::{BLOCK_SIZE, DIM, KIND, ORDER, REDUCTION, SPLIT_FACTOR};

    let mut write_unless_default = |number: u32, value: u64, default: u64| {
        if value != default {
            sink.integer(number, value);
        }
    };
    let fields = PlacementFields::of(placement);
    let default = PlacementFields::default();
    write_unless_default(KIND, fields.kind, default.kind);
    write_unless_default(DIM, fields.dim, default.dim);
    write_unless_default(ORDER, fields.order, default.order);
    write_unless_default(SPLIT_FACTOR, fields.split_factor, default.split_factor);
    write_unless_default(REDUCTION, fields.reduction, default.reduction);
    write_unless_default(BLOCK_SIZE, fields.block_size, default.block_size);
}

/// Appends the dims in one occurrence of a repeated field.
fn read_dims(field: &Field<'_>, dims: &mut Vec<u64>, limits: &Limits) -> Result<()> {
    field.each_integer(|dim| {
        check_limit!(limits, max_rank, dims.len() + 1)?;
        dims.push(non_negative("dim", dim)?);
        Ok(())
    })
}
