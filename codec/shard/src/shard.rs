//! Cuts a global tensor into the shards that the ranks of a mesh hold.

use varwire_core::memory::try_with_capacity;
use varwire_core::{Buffer, Result, Sharding, Variable};

use crate::axes::Axes;
use crate::checks::{check_global, check_plain, dist_of};
use crate::partial::{fill, filler_of};
use crate::region::{Place, Region};

/// The shard of `tensor` that `rank` holds. If its elements are contiguous in the tensor, as whole
/// rows are, it shares the tensor's memory.
///
/// # Errors
/// Fails if memory runs out, or if:
/// - the tensor has LoD or row ids, or is a shard itself;
/// - `rank` is not in the mesh;
/// - the sharding cuts a dim that the tensor lacks, or has a reduction that its dtype lacks.
pub fn shard(tensor: &Variable, sharding: &Sharding, rank: u64) -> Result<Variable> {
    check_plain(tensor)?;
    let description = tensor.piece(sharding, rank)?;

    // A later term of a partial sum or product holds only zeros or ones.
    if let Some(filler) = filler_of(&description)? {
        let mut term = Variable::zeroed(description)?;
        // Zeroed memory that nobody writes to costs no pages.
        let is_zero = filler.iter().all(|&byte| byte == 0);
        if !is_zero {
            fill(term.bytes_mut()?, &filler);
        }
        return Ok(term);
    }

    if description.byte_len() == 0 {
        return Variable::new(description, Buffer::default());
    }
    let region = Region::of_shard(dist_of(&description)?)?;
    let values = region.pack(tensor.storage(), tensor.shape(), &description)?;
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
    let description = shard.description().clone();
    let dist = dist_of(&description)?;
    check_global(tensor, &description)?;

    if let Some(filler) = filler_of(&description)? {
        fill(shard.bytes_mut()?, &filler);
    } else if description.byte_len() > 0 {
        Region::of_shard(dist)?.copy(
            tensor.dtype().element_len(),
            tensor.bytes(),
            Place::source(tensor.shape()),
            shard.bytes_mut()?,
            Place::target(description.shape()),
        );
    }
    Ok(())
}
