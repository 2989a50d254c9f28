//! Puts the shards of all ranks together into their global tensor.
//!
//! Several ranks can hold the same elements, as replicas or as the terms of a partial sum. So the
//! shards are first boiled down to *cells*, the distinct parts of the tensor: replicas are compared
//! and terms are reduced. Then each cell is copied to its place.

use varwire_core::memory::try_with_capacity;
use varwire_core::{Buffer, Description, ErrorKind, Result, Variable};

use crate::axes::Axes;
use crate::checks::{check_global, dist_of};
use crate::partial::Partials;
use crate::reduce::reduce;
use crate::region::{Place, Region};

/// The global tensor of `shards`, which may come in any order.
///
/// # Errors
/// Fails if memory runs out, or if:
/// - there are no shards, or one is not a dist tensor;
/// - they differ in their dtype, global shape, layout or sharding;
/// - a rank of the mesh is missing, or is there twice;
/// - two replicas have different values;
/// - the sharding has a reduction that the dtype lacks.
pub fn assemble<'a>(shards: impl IntoIterator<Item = &'a Variable>) -> Result<Variable> {
    let cells = cells_of(shards)?;
    let global = cells[0].description.global();

    // A single cell is the whole tensor already, and needs no copy.
    if let [only_cell] = &cells[..] {
        return Variable::new(global, only_cell.values.clone());
    }

    let mut tensor = Variable::zeroed(global)?;
    copy_cells(&cells, &mut tensor)?;
    Ok(tensor)
}

/// Like [`assemble`], but overwrites the values of an existing tensor.
///
/// # Errors
/// Fails as [`assemble`] does, or if `tensor` does not have the dtype, shape and layout of the
/// global tensor. An error leaves `tensor` as it was.
pub fn assemble_into<'a>(
    shards: impl IntoIterator<Item = &'a Variable>,
    tensor: &mut Variable,
) -> Result<()> {
    let cells = cells_of(shards)?;
    check_global(tensor, cells[0].description)?;
    copy_cells(&cells, tensor)
}

/// One distinct part of the global tensor.
struct Cell<'a> {
    /// The description of the first shard that holds it, which says where it belongs.
    description: &'a Description,
    /// Its values, with all terms reduced.
    values: Buffer,
}

/// Checks the shards, and returns their cells. There is at least one.
fn cells_of<'a>(shards: impl IntoIterator<Item = &'a Variable>) -> Result<Vec<Cell<'a>>> {
    let shards = in_mesh_order(shards)?;
    let sharding = dist_of(shards[0])?.sharding();
    let ranks = sharding.mesh().process_ids();
    let replicas = Axes::replicas(sharding);
    let terms = Axes::terms(sharding);
    let partials = Partials::new(sharding, shards[0].dtype())?;

    let mut cells = Vec::new();
    for (position, &shard) in shards.iter().enumerate() {
        let first_replica = replicas.first(position as u64) as usize;
        if position != first_replica {
            if !have_equal_values(shard, shards[first_replica]) {
                let ranks = [ranks[first_replica], ranks[position]];
                return Err(ErrorKind::ReplicasDiffer { ranks }.into());
            }
            continue;
        }

        // The first term of a cell stands for it, and fetches the other terms.
        if terms.index(position as u64) == 0 {
            let term_values: Vec<&Buffer> = (0..terms.count())
                .map(|term| shards[position + terms.offset(term) as usize].storage())
                .collect();
            cells.push(Cell {
                description: shard.description(),
                values: reduce(&partials, &term_values)?,
            });
        }
    }
    Ok(cells)
}

fn have_equal_values(left: &Variable, right: &Variable) -> bool {
    // Replicas often share their memory, and then need not be read.
    std::ptr::eq(left.bytes(), right.bytes()) || left.bytes() == right.bytes()
}

/// Sorts the shards by the position of their ranks in the mesh. Fails unless they are of one
/// tensor, and every rank is there exactly once.
fn in_mesh_order<'a>(shards: impl IntoIterator<Item = &'a Variable>) -> Result<Vec<&'a Variable>> {
    let mut shards = shards.into_iter().peekable();
    let Some(&first) = shards.peek() else {
        return Err(ErrorKind::Misuse("there are no shards to assemble").into());
    };
    let ranks = dist_of(first)?.sharding().mesh().process_ids();

    let mut slots: Vec<Option<&Variable>> = try_with_capacity(ranks.len())?;
    slots.resize(ranks.len(), None);
    for shard in shards {
        check_same_tensor(first, shard)?;
        let dist = dist_of(shard)?;
        let slot = &mut slots[dist.position() as usize];
        if slot.is_some() {
            return Err(ErrorKind::UnexpectedRank(dist.rank()).into());
        }
        *slot = Some(shard);
    }

    let mut sorted = Vec::new();
    let mut missing_ranks = Vec::new();
    for (slot, &rank) in slots.into_iter().zip(ranks) {
        match slot {
            Some(shard) => sorted.push(shard),
            None => missing_ranks.push(rank),
        }
    }
    if !missing_ranks.is_empty() {
        return Err(ErrorKind::MissingRanks(missing_ranks).into());
    }
    Ok(sorted)
}

/// Fails unless two shards describe the same global tensor and the same sharding.
fn check_same_tensor(first: &Description, other: &Description) -> Result<()> {
    let first_dist = dist_of(first)?;
    let other_dist = dist_of(other)?;
    let first_sharding = first_dist.sharding();
    let other_sharding = other_dist.sharding();

    let what = if first.dtype() != other.dtype() {
        "dtype"
    } else if first_dist.global_shape() != other_dist.global_shape() {
        "global shape"
    } else if first.layout() != other.layout() {
        "layout"
    } else if first_sharding.mesh() != other_sharding.mesh() {
        "mesh"
    } else if first_sharding.placements() != other_sharding.placements() {
        "placements"
    } else if first_sharding.split_rule() != other_sharding.split_rule() {
        "split rule"
    } else {
        return Ok(());
    };
    let ranks = [first_dist.rank(), other_dist.rank()];
    Err(ErrorKind::DifferentTensors { ranks, what }.into())
}

/// Copies each cell to its place in the global tensor.
fn copy_cells(cells: &[Cell<'_>], tensor: &mut Variable) -> Result<()> {
    // All that can fail comes before the first write, so that an error leaves the tensor as it was.
    let mut copies = Vec::new();
    for cell in cells {
        if !cell.values.is_empty() {
            let region = Region::of_shard(dist_of(cell.description)?)?;
            copies.push((cell, region));
        }
    }
    let global_shape = tensor.shape().to_vec();
    let element_len = tensor.dtype().element_len();
    let global_values = tensor.bytes_mut()?;

    // A shard's region leads from the global tensor to the shard, so it is copied backwards here.
    for (cell, region) in copies {
        let from = Place::target(cell.description.shape());
        let to = Place::source(&global_shape);
        region.copy(element_len, &cell.values, from, global_values, to);
    }
    Ok(())
}
