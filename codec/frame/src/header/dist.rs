//! The tables `Mesh`, `Dist` and `Placement`. Their field ids are the positions used here.

use varwire_core::codes::WireCode;
use varwire_core::dist::{DistFields, Meshes, PlacementFields};
use varwire_core::memory::try_with_capacity;
use varwire_core::{Description, Dist, Limits, Mesh, Result, check_limit};

use super::read::{dims, name};
use crate::flat::{Builder, Link, Slot, Table};

pub(super) fn read_meshes(header: Table<'_>, limits: &Limits) -> Result<Meshes> {
    let mut meshes = Meshes::default();
    for table in header.tables(super::root::MESHES)? {
        let table = table?;
        let (shape, ids, names) = (
            dims(table, 0, limits)?,
            table.numbers(1)?,
            table.strings(2)?,
        );
        meshes.check_room(ids.len(), limits)?;
        check_limit!(limits, max_rank, names.len())?;
        let mut process_ids = try_with_capacity(ids.len())?;
        process_ids.extend(ids);
        let names = names
            .map(|axis| name(axis?, limits))
            .collect::<Result<Vec<_>>>()?;
        meshes.push(Mesh::new(&shape, process_ids, names)?, limits)?;
    }
    Ok(meshes)
}

pub(super) fn write_meshes(builder: &mut Builder, link: Link, meshes: &Meshes) -> Result<()> {
    builder.objects(link, meshes.list().iter(), |builder, link, mesh| {
        let [shape, ids, names] = builder.table(link, [Slot::OFFSET; 3])?;
        builder.numbers(shape, mesh.shape().iter().copied())?;
        builder.numbers(ids, mesh.process_ids().iter().copied())?;
        builder.objects(names, mesh.axis_names().iter(), |builder, link, name| {
            builder.string(link, name)
        })
    })
}

pub(super) fn read(
    table: Table<'_>,
    local: Description,
    meshes: &Meshes,
    limits: &Limits,
) -> Result<Description> {
    let placement = |table: Table<'_>| {
        PlacementFields {
            kind: table.u8(0, 0)?.into(),
            dim: table.u32(1)?.into(),
            order: table.u32(2)?.into(),
            split_factor: table.u64(3)?.unwrap_or(1),
            reduction: table.u8(4, 0)?.into(),
        }
        .to_placement()
    };
    let placements = table.tables(1)?;
    check_limit!(limits, max_rank, placements.len())?;
    let fields = DistFields {
        mesh: table.u32(0)?.into(),
        placements: placements
            .map(|table| placement(table?))
            .collect::<Result<_>>()?,
        split_rule: table.u8(2, 0)?.into(),
        global_shape: dims(table, 3, limits)?.into_vec(),
        rank: table.u64(4)?.unwrap_or(0),
    };
    meshes.describe(local, &fields)
}

pub(super) fn write(builder: &mut Builder, link: Link, dist: &Dist, meshes: &Meshes) -> Result<()> {
    let sharding = dist.sharding();
    let (mesh, rule) = (
        meshes.position(sharding.mesh()) as u32,
        sharding.split_rule().code(),
    );
    let [_, placements, _, global_shape, _] = builder.table(
        link,
        [
            Slot::of(mesh),
            Slot::OFFSET,
            Slot::of(rule),
            Slot::OFFSET,
            Slot::of(dist.rank()),
        ],
    )?;
    builder.numbers(global_shape, dist.global_shape().iter().copied())?;
    builder.objects(
        placements,
        sharding.placements().iter(),
        |builder, link, &placement| {
            let PlacementFields {
                kind,
                dim,
                order,
                split_factor,
                reduction,
            } = PlacementFields::of(placement);
            let slots = [
                Slot::of(kind as u8),
                Slot::of(dim as u32),
                Slot::of(order as u32),
                Slot::of(split_factor),
                Slot::of(reduction as u8),
            ];
            builder.table(link, slots).map(drop)
        },
    )
}
