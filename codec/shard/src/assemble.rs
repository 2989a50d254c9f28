//! Puts shards that are in memory together into their global tensor.
//!
//! First the values of each *cell*, or distinct part of the tensor, are found: replicas are
//! compared and terms are reduced. Then each cell is copied to its place.

use varwire_core::{Buffer, Description, Result, Variable};

use crate::cells::{Cells, Required};
use crate::checks::check_global;
use crate::reduce::reduce;

/// The global tensor of `shards`, which may come in any order.
///
/// # Errors
/// Fails if memory runs out, or if:
/// - there are no shards, or one is not a dist tensor;
/// - they differ in their dtype, global shape, layout or sharding;
/// - a rank of the mesh is missing, or is there twice;
/// - two replicas have different values;
/// - the sharding has a reduction that the dtype lacks, or splits a byte between ranks.
pub fn assemble<'a>(shards: impl IntoIterator<Item = &'a Variable>) -> Result<Variable> {
    Contents::new(shards, Required::EveryRank)?.into_tensor()
}

/// Like [`assemble`], but needs only one of each set of replicas, and no shard that is without
/// elements. Replicas that are given all the same are still compared.
///
/// ```
/// use varwire_core::{Mesh, Placement, Sharding, Variable};
/// use varwire_shard::{assemble_distinct, shard_all};
///
/// let tensor = Variable::dense(&[4], vec![1u8, 2, 3, 4])?;
/// let placements = [Placement::Replicate, Placement::shard(0)];
/// let shards = shard_all(&tensor, &Sharding::new(Mesh::of_shape(&[3, 2])?, &placements)?)?;
///
/// // The even ranks hold the first half, and the odd ranks the second.
/// assert_eq!(assemble_distinct([&shards[4], &shards[1]])?, tensor);
/// # Ok::<(), varwire_core::Error>(())
/// ```
///
/// # Errors
/// Fails as [`assemble`] does, except that
/// [`MissingRanks`](varwire_core::ErrorKind::MissingRanks) lists the first rank of each set of
/// replicas of which none is given.
pub fn assemble_distinct<'a>(shards: impl IntoIterator<Item = &'a Variable>) -> Result<Variable> {
    Contents::new(shards, Required::OneReplica)?.into_tensor()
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
    let contents = Contents::new(shards, Required::EveryRank)?;
    check_global(tensor, &contents.cells.global)?;
    contents.copy_to(tensor.bytes_mut()?);
    Ok(())
}

/// The cells of a global tensor, and the values of each.
struct Contents {
    cells: Cells,
    values: Vec<Buffer>,
}

impl Contents {
    fn new<'a>(shards: impl IntoIterator<Item = &'a Variable>, required: Required) -> Result<Self> {
        let shards: Vec<&Variable> = shards.into_iter().collect();
        let descriptions: Vec<&Description> =
            shards.iter().map(|shard| shard.description()).collect();
        let cells = Cells::new(&descriptions, required)?;

        let mut values = Vec::new();
        for cell in &cells.list {
            let mut terms = Vec::new();
            for term in &cell.terms {
                let first = shards[term.first.index];
                for &other in &term.others {
                    if !have_equal_values(first, shards[other.index]) {
                        return Err(term.differs_in(other));
                    }
                }
                terms.push(first.storage());
            }
            values.push(reduce(&cells.partials, &terms)?);
        }
        Ok(Self { cells, values })
    }

    fn into_tensor(self) -> Result<Variable> {
        let global = self.cells.global.clone();
        // A single cell is the whole tensor already, and needs no copy.
        if let [only_cell] = &self.values[..] {
            return Variable::new(global, only_cell.clone());
        }
        let mut tensor = Variable::zeroed(global)?;
        self.copy_to(tensor.bytes_mut()?);
        Ok(tensor)
    }

    fn copy_to(&self, global: &mut [u8]) {
        for (cell, values) in self.cells.list.iter().zip(&self.values) {
            cell.selection.scatter(values, 0, global);
        }
    }
}

fn have_equal_values(left: &Variable, right: &Variable) -> bool {
    // Replicas often share their memory, and then need not be read.
    std::ptr::eq(left.bytes(), right.bytes()) || left.bytes() == right.bytes()
}
