//! The memory that a stored variable takes, and that a reply takes beside its values.

use std::collections::HashSet;

use varwire::{Description, Mesh, Name};

/// Charged for each stored variable beyond its contents, so that empty ones are capped too.
const STORED_OVERHEAD_LEN: u64 = 384;

/// What each variable of a reply takes in the message, its header and its encoder.
const REPLY_OVERHEAD_LEN: u64 = 640;

/// An encoder copies a buffer that is shorter than this, and shares a longer one.
const MAX_COPIED_LEN: u64 = 4 << 10;

/// A writer encodes this much ahead of its socket.
const MAX_ENCODED_LEN: u64 = 512 << 10;

/// What a variable counts against the cap. Its mesh counts in full, though others may share it.
pub fn stored_len(name: &str, variable: &Description) -> u64 {
    own_len(name, variable) + mesh_of(variable).map_or(0, mesh_len)
}

/// What a stored variable takes without its mesh.
pub fn own_len(name: &str, variable: &Description) -> u64 {
    let offset_count: usize = variable.lod().levels().iter().map(Vec::capacity).sum();
    let id_count = variable.rows().map_or(0, |rows| rows.ids().len());
    STORED_OVERHEAD_LEN + variable.byte_len() + (name.len() + 8 * (offset_count + id_count)) as u64
}

pub fn mesh_of(variable: &Description) -> Option<&Mesh> {
    variable.dist().map(|dist| dist.sharding().mesh())
}

pub fn mesh_len(mesh: &Mesh) -> u64 {
    let names_len: usize = mesh.axis_names().iter().map(|axis| 64 + axis.len()).sum();
    (16 * mesh.process_ids().len() + names_len) as u64
}

/// What encoding and sending these variables takes.
pub fn reply_len(variables: &[(&Name, &Description)]) -> u64 {
    let mut len = 0;
    let mut copied_values_len = 0;
    let mut meshes = HashSet::new();
    for &(name, variable) in variables {
        len += REPLY_OVERHEAD_LEN + 4 * name.len() as u64;
        // On Paddle's wire an offset takes up to eleven bytes.
        len += 12 * variable.lod().levels().iter().map(Vec::len).sum::<usize>() as u64;
        len += variable
            .rows()
            .map_or(0, |rows| MAX_COPIED_LEN.min(rows.id_bytes().len() as u64));
        copied_values_len += MAX_COPIED_LEN.min(variable.byte_len());
        meshes.extend(mesh_of(variable));
    }
    let meshes_len: u64 = meshes.into_iter().map(mesh_len).sum();
    len + meshes_len + MAX_ENCODED_LEN.min(copied_values_len)
}
