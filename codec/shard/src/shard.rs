//! Cuts a global tensor into the shards that the ranks of a mesh hold.

use varwire_core::memory::try_with_capacity;
use varwire_core::{Result, Sharding, Variable};

use crate::axes::Axes;
use crate::checks::{check_global, check_plain, dist_of};
use crate::cutter::Cutter;

/// The shard of `tensor` that `rank` holds. If its elements are contiguous in the tensor, as whole
/// rows are, it shares the tensor's memory.
///
/// # Errors
/// Fails if memory runs out, or if:
/// - the tensor has LoD or row ids, or is a shard itself;
/// - `rank` is not in the mesh;
/// - the sharding cuts a dim that the tensor lacks, or has a reduction that its dtype lacks;
/// - the shard would have only some of the bits of a byte.
pub fn shard(tensor: &Variable, sharding: &Sharding, rank: u64) -> Result<Variable> {
    check_plain(tensor)?;
    let description = tensor.piece(sharding, rank)?;
    let values = Cutter::new(&description)?.cut(0, tensor.storage())?;
    Variable::new(description, values)
}

/// The shard of every rank, in the order of the mesh. Replicas share their memory.
///
/// # Errors
/// Fails as [`shard`] does.
pub fn shard_all(tensor: &Variable, sharding: &Sharding) -> Result<Vec<Variable>> {
    let ranks = sharding.mesh().process_ids();
    let replicas = Axes::replicas(sharding);

    let mut shards: Vec<Variable> = try_with_capacity(ranks.len())?;
    for (position, &rank) in ranks.iter().enumerate() {
        let first_replica = replicas.first(position as u64) as usize;
        if first_replica == position {
            shards.push(shard(tensor, sharding, rank)?);
        } else {
            let description = tensor.piece(sharding, rank)?;
            let values = shards[first_replica].storage().clone();
            shards.push(Variable::new(description, values)?);
        }
    }
    Ok(shards)
}

/// Overwrites the values of an existing shard with its part of `tensor`. The shard's description
/// says which part that is.
///
/// # Errors
/// Fails if `shard` is not a dist tensor, or if `tensor` does not have the dtype, shape and layout
/// of its global tensor. Otherwise it fails as [`shard`] does.
pub fn shard_into(tensor: &Variable, shard: &mut Variable) -> Result<()> {
    dist_of(shard)?;
    check_global(tensor, &shard.global())?;
    Cutter::new(shard)?.cut_into(tensor.bytes(), shard.bytes_mut()?);
    Ok(())
}
