//! Reads the tables that describe dist tensors: `Mesh`, `Dist` and `Placement`.

use varwire_core::dist::{DistFields, Meshes, PlacementFields};
use varwire_core::format::check_limit;
use varwire_core::memory::try_with_capacity;
use varwire_core::{Limits, Mesh, Placement, Result};

use super::fields::{check_name, read_shape};
use super::flat::Table;
use super::schema;

/// Reads the meshes of a header, which its dist tensors refer to by position.
pub(super) fn read_meshes(header: Table<'_>, limits: &Limits) -> Result<Meshes> {
    let mut meshes = Meshes::default();
    for table in header.tables(schema::Header::VT_MESHES)? {
        let table = table?;
        let shape = read_shape(table, schema::Mesh::VT_SHAPE, limits)?;
        let listed_ids = table.numbers(schema::Mesh::VT_PROCESS_IDS)?;
        let listed_names = table.strings(schema::Mesh::VT_AXIS_NAMES)?;
        meshes.check_room(listed_ids.len(), limits)?;
        check_limit!(limits, max_rank, listed_names.len())?;

        let mut process_ids = try_with_capacity(listed_ids.len())?;
        process_ids.extend(listed_ids);
        let mut axis_names = Vec::new();
        for name in listed_names {
            let name = name?;
            check_name(name, limits)?;
            axis_names.push(name);
        }
        meshes.push(Mesh::new(&shape, process_ids, axis_names)?, limits)?;
    }
    Ok(meshes)
}

/// Reads the table that says which shard of which tensor a variable is.
pub(super) fn read_dist(table: Table<'_>, limits: &Limits) -> Result<DistFields> {
    let listed_placements = table.tables(schema::Dist::VT_PLACEMENTS)?;
    check_limit!(limits, max_rank, listed_placements.len())?;
    let mut placements = Vec::new();
    for placement in listed_placements {
        placements.push(read_placement(placement?)?);
    }
    Ok(DistFields {
        mesh: table.u32_or(schema::Dist::VT_MESH, 0)?.into(),
        placements,
        split_rule: table.u8_or(schema::Dist::VT_SPLIT_RULE, 0)?.into(),
        global_shape: read_shape(table, schema::Dist::VT_GLOBAL_SHAPE, limits)?.into_vec(),
        rank: table.u64_or(schema::Dist::VT_RANK, 0)?,
    })
}

fn read_placement(table: Table<'_>) -> Result<Placement> {
    let fields = PlacementFields {
        kind: table.u8_or(schema::Placement::VT_KIND, 0)?.into(),
        dim: table.u32_or(schema::Placement::VT_DIM, 0)?.into(),
        order: table.u32_or(schema::Placement::VT_ORDER, 0)?.into(),
        split_factor: table.u64_or(schema::Placement::VT_SPLIT_FACTOR, 1)?,
        reduction: table.u8_or(schema::Placement::VT_REDUCTION, 0)?.into(),
        block_size: table.u64_or(schema::Placement::VT_BLOCK_SIZE, 1)?,
    };
    fields.to_placement()
}
