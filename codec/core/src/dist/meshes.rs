//! The meshes of one message.
//!
//! A mesh can hold a million process ids, and many variables share it. So both wires list each mesh
//! once, and a variable names its mesh by its position in that list.

use std::collections::HashMap;

use foldhash::fast::FixedState;

use super::{DistFields, Mesh, Sharding, SplitRule};
use crate::codes::WireCode;
use crate::memory::{try_reserve, try_reserve_entry};
use crate::{Description, Error, Limits, Outline, Result, check_limit};

/// Meshes by their position in a header.
#[derive(Debug, Default)]
pub struct Meshes {
    list: Vec<Mesh>,
    /// The hasher needs no seed, since a mesh hashes to a fingerprint that is seeded already.
    positions: HashMap<Mesh, usize, FixedState>,
    /// The number of process ids in all of them.
    rank_count: u64,
}

impl Meshes {
    /// The distinct meshes of a message, in the order of their first use, if it has any.
    ///
    /// # Errors
    /// As [`push`](Self::push).
    #[inline]
    pub fn of(outline: Outline<'_>, limits: &Limits) -> Result<Option<Box<Self>>> {
        // Most messages have none, and then neither build nor move this large struct.
        let mut meshes: Option<Box<Self>> = None;
        for (name, description) in outline.variables() {
            let Some(dist) = description.subject().dist() else {
                continue;
            };
            let meshes = meshes.get_or_insert_default();
            let mesh = dist.sharding().mesh();
            if !meshes.positions.contains_key(mesh) {
                meshes
                    .push(mesh.clone(), limits)
                    .map_err(|error| error.in_variable(name))?;
            }
        }
        Ok(meshes)
    }

    /// Checks that the message can have `count` more process ids, before they are read.
    ///
    /// # Errors
    /// Fails if that would pass [`Limits::max_mesh_ranks`].
    pub fn check_room(&self, count: usize, limits: &Limits) -> Result<()> {
        check_limit!(limits, max_mesh_ranks, self.rank_count + count as u64)
    }

    /// Appends a mesh.
    ///
    /// # Errors
    /// Fails if the meshes would pass a limit, or if memory runs out.
    pub fn push(&mut self, mesh: Mesh, limits: &Limits) -> Result<()> {
        let position = self.list.len();
        check_limit!(limits, max_variables, position + 1)?;
        check_limit!(limits, max_rank, mesh.shape().len())?;
        for name in mesh.axis_names() {
            check_limit!(limits, max_name_len, name.len())?;
        }
        self.check_room(mesh.process_ids().len(), limits)?;
        self.rank_count += mesh.process_ids().len() as u64;

        try_reserve(&mut self.list, 1)?;
        try_reserve_entry(&mut self.positions)?;
        // If an equal mesh came before, the key is that one. They then compare by their address.
        let entry = self.positions.entry(mesh);
        self.list.push(entry.key().clone());
        entry.or_insert(position);
        Ok(())
    }

    /// All of them, in order.
    pub fn list(&self) -> &[Mesh] {
        &self.list
    }

    /// The position of one of them.
    ///
    /// # Panics
    /// If `mesh` is not one of them.
    pub fn position(&self, mesh: &Mesh) -> u64 {
        self.positions[mesh] as u64
    }

    /// The plain tensor `local` as the dist tensor that a header describes.
    ///
    /// # Errors
    /// Fails if the fields contradict each other, the mesh, or the shape of `local`.
    pub fn describe(&self, local: Description, fields: &DistFields) -> Result<Description> {
        if fields.mesh >= self.list.len() as u64 {
            let reason = format!("there is no mesh {}", fields.mesh);
            return Err(Error::invalid_dist(reason));
        }
        let mesh = &self.list[fields.mesh as usize];
        let sharding = Sharding::new(mesh.clone(), &fields.placements)?;
        // That has renumbered the orders, which a header must have done already.
        if sharding.placements() != fields.placements {
            let reason = "the orders of the axes on one dim are not 0, 1, 2 and so on";
            return Err(Error::invalid_dist(reason));
        }
        let sharding = sharding.with_split_rule(SplitRule::from_code(fields.split_rule)?);
        local.with_dist(&sharding, &fields.global_shape, fields.rank)
    }
}
