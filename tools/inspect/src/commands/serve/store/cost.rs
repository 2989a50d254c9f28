//! The memory that a stored variable takes, and that a reply takes beside its values.
//!
//! These are estimates. The tests of the budget check them against the memory that a server holds.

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

/// A LoD offset or a row id, in memory.
const INDEX_ITEM_LEN: u64 = 8;

/// A LoD offset in a reply. On Paddle's wire it takes up to eleven bytes.
const ENCODED_OFFSET_LEN: u64 = 12;

/// How many copies of a variable's name are allowed for while its reply is encoded.
const NAME_COPY_COUNT: u64 = 4;

/// What a mesh takes for each of its ranks.
const MESH_RANK_LEN: u64 = 16;

/// What a mesh takes for each of its axes, beyond the axis's name.
const MESH_AXIS_LEN: u64 = 64;

/// What a variable counts against the cap. Its mesh counts in full, though others may share it.
pub fn stored_len(name: &str, description: &Description) -> u64 {
    let mut len = own_len(name, description);
    if let Some(mesh) = mesh_of(description) {
        len += mesh_len(mesh);
    }
    len
}

/// What a stored variable takes without its mesh.
pub fn own_len(name: &str, description: &Description) -> u64 {
    let mut len = STORED_OVERHEAD_LEN + name.len() as u64 + description.byte_len();
    for level in description.lod().levels() {
        len += INDEX_ITEM_LEN * level.capacity() as u64;
    }
    if let Some(rows) = description.rows() {
        len += INDEX_ITEM_LEN * rows.ids().len() as u64;
    }
    len
}

/// The mesh of a dist tensor. Other variables have none.
pub fn mesh_of(description: &Description) -> Option<&Mesh> {
    Some(description.dist()?.sharding().mesh())
}

pub fn mesh_len(mesh: &Mesh) -> u64 {
    let mut len = MESH_RANK_LEN * mesh.process_ids().len() as u64;
    for axis_name in mesh.axis_names() {
        len += MESH_AXIS_LEN + axis_name.len() as u64;
    }
    len
}

/// What encoding and sending a reply with these variables takes.
pub fn reply_len(variables: &[(&Name, &Description)]) -> u64 {
    let mut len = 0;
    let mut copied_values_len = 0;
    let mut seen_meshes = HashSet::new();

    for &(name, description) in variables {
        len += REPLY_OVERHEAD_LEN + NAME_COPY_COUNT * name.len() as u64;
        for level in description.lod().levels() {
            len += ENCODED_OFFSET_LEN * level.len() as u64;
        }
        if let Some(rows) = description.rows() {
            len += MAX_COPIED_LEN.min(rows.id_bytes().len() as u64);
        }
        if let Some(mesh) = mesh_of(description)
            && seen_meshes.insert(mesh)
        {
            len += mesh_len(mesh);
        }
        copied_values_len += MAX_COPIED_LEN.min(description.byte_len());
    }
    len + copied_values_len.min(MAX_ENCODED_LEN)
}
