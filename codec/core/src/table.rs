//! Finds rows of a table by their ids, in the whole table or in a shard of it.

use crate::dist::{Holding, Split};
use crate::memory::try_with_capacity;
use crate::{Description, Error, ErrorKind, Placement, Readable, Result, Variable};

/// Where each row of a global table lies among the rows that a tensor holds.
pub(crate) struct Table {
    height: u64,
    shard: Option<Shard>,
}

struct Shard {
    rank: u64,
    split: Split,
    holding: Holding,
}

impl Table {
    /// Fails unless `table` has a first dim, and holds whole rows with their final values.
    pub(crate) fn of(table: &Description) -> Result<Self> {
        let global = table.global();
        let Some(&height) = global.shape().first() else {
            return Err(ErrorKind::Misuse("a scalar has no rows").into());
        };
        let Some(dist) = table.dist() else {
            return Ok(Self {
                height,
                shard: None,
            });
        };
        check_cut_by_rows(dist.sharding().placements())?;

        let split = Split::new(dist.sharding(), 0, height);
        let shard = Shard {
            rank: dist.rank(),
            holding: split.holding(dist.position()),
            split,
        };
        Ok(Self {
            height,
            shard: Some(shard),
        })
    }

    /// The index in the tensor of the row with this id.
    #[inline]
    pub(crate) fn row_of(&self, id: i64) -> Result<usize> {
        let global_row = check_row_id(id, self.height)?;
        let Some(Shard {
            rank,
            split,
            holding,
        }) = &self.shard
        else {
            return Ok(global_row as usize);
        };
        let row = split.owner(global_row).local;
        if row >= holding.count() || holding.run_at(row).start != global_row {
            return Err(Error::invalid_dist(format!(
                "rank {rank} does not hold row {id}"
            )));
        }
        Ok(row as usize)
    }
}

/// The id as an index, if a table of this height has it.
///
/// # Errors
/// [`ErrorKind::RowOutOfRange`] if not.
#[inline]
pub fn check_row_id(id: i64, height: u64) -> Result<u64> {
    // A negative id becomes a huge one.
    if id as u64 >= height {
        return Err(ErrorKind::RowOutOfRange { id, height }.into());
    }
    Ok(id as u64)
}

/// Checks that each rank of a table with these placements holds whole rows.
///
/// # Errors
/// [`ErrorKind::Unsupported`] if a placement is partial, or cuts another dim than the first.
pub fn check_cut_by_rows(placements: &[Placement]) -> Result<()> {
    for placement in placements {
        match placement {
            Placement::Replicate
            | Placement::Shard { dim: 0, .. }
            | Placement::Blocks { dim: 0, .. } => {}
            _ => {
                return Err(Error::unsupported(
                    "finding rows in a table that is not cut by rows",
                ));
            }
        }
    }
    Ok(())
}

impl<S: Readable> Variable<S> {
    /// The rows of this table that have these ids, as selected rows. As in Paddle's look-up, they
    /// come in the order of `ids`, and a repeated id gives its row again.
    ///
    /// If this is a shard, the ids are those of the global table.
    ///
    /// ```
    /// use varwire_core::Variable;
    ///
    /// let table = Variable::dense(&[3, 1], vec![10i32, 11, 12])?;
    /// assert_eq!(*table.gather_rows(&[2, 0, 2])?.values::<i32>()?, [12, 10, 12]);
    /// assert!(table.gather_rows(&[3]).is_err());
    /// # Ok::<(), varwire_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// Fails if an id is not that of a row here, if this is not a dense tensor or a shard of whole
    /// rows, if a row does not fill whole bytes, or if memory runs out.
    pub fn gather_rows(&self, ids: &[i64]) -> Result<Variable> {
        if self.rows().is_some() || self.patch().is_some() {
            return Err(Error::unsupported(
                "gathering from selected rows or a patch",
            ));
        }
        let table = Table::of(self)?;
        let mut rows = try_with_capacity(ids.len())?;
        for &id in ids {
            rows.push(table.row_of(id)?);
        }
        self.pick_rows(&rows)?.with_rows(table.height, ids.to_vec())
    }

    /// The rows with these indices, which exist, as a plain tensor.
    #[doc(hidden)]
    pub fn pick_rows(&self, rows: &[usize]) -> Result<Variable> {
        let row_len = self.dtype().len_of(self.row_element_count())?;
        let mut shape = self.shape().to_vec();
        shape[0] = rows.len() as u64;
        let description = Description::new(self.dtype(), &shape)?.with_layout(self.layout());
        let mut picked = Variable::zeroed(description)?;
        if row_len > 0 {
            let outs = picked.bytes_mut()?.chunks_exact_mut(row_len as usize);
            for (&row, out) in rows.iter().zip(outs) {
                self.storage().copy_out(row as u64 * row_len, out);
            }
        }
        Ok(picked)
    }
}
