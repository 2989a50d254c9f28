//! Builds the tables that describe dist tensors: `Mesh`, `Dist` and `Placement`.

use flatbuffers::{FlatBufferBuilder, WIPOffset};
use varwire_core::codes::WireCode;
use varwire_core::dist::{Meshes, PlacementFields};
use varwire_core::{Dist, Mesh, Placement};

use super::schema;

pub(super) fn write_mesh<'a>(
    builder: &mut FlatBufferBuilder<'a>,
    mesh: &Mesh,
) -> WIPOffset<schema::Mesh<'a>> {
    let mut axis_names = Vec::new();
    for name in mesh.axis_names() {
        axis_names.push(builder.create_string(name));
    }
    let fields = schema::MeshArgs {
        shape: Some(builder.create_vector(mesh.shape())),
        process_ids: Some(builder.create_vector(mesh.process_ids())),
        axis_names: Some(builder.create_vector(&axis_names)),
    };
    schema::Mesh::create(builder, &fields)
}

/// `meshes` must hold the mesh of `dist`.
pub(super) fn write_dist<'a>(
    builder: &mut FlatBufferBuilder<'a>,
    dist: &Dist,
    meshes: &Meshes,
) -> WIPOffset<schema::Dist<'a>> {
    let sharding = dist.sharding();
    let mut placements = Vec::new();
    for &placement in sharding.placements() {
        placements.push(write_placement(builder, placement));
    }
    let fields = schema::DistArgs {
        mesh: meshes.position(sharding.mesh()) as u32,
        placements: Some(builder.create_vector(&placements)),
        split_rule: schema::SplitRule(sharding.split_rule().code()),
        global_shape: Some(builder.create_vector(dist.global_shape())),
        rank: dist.rank(),
    };
    schema::Dist::create(builder, &fields)
}

fn write_placement<'a>(
    builder: &mut FlatBufferBuilder<'a>,
    placement: Placement,
) -> WIPOffset<schema::Placement<'a>> {
    // Each code came from a field of the size that it is cast back to here.
    let codes = PlacementFields::of(placement);
    let fields = schema::PlacementArgs {
        kind: schema::PlacementKind(codes.kind as u8),
        dim: codes.dim as u32,
        order: codes.order as u32,
        split_factor: codes.split_factor,
        reduction: schema::Reduction(codes.reduction as u8),
        block_size: codes.block_size,
    };
    schema::Placement::create(builder, &fields)
}
