//! The row ids of selected rows.

use std::sync::Arc;

use crate::format::check_count;
use crate::{Buffer, Error, Result};

const ID_LEN: usize = size_of::<i64>();

/// Which rows of a taller table a tensor holds: the table's height, and an id for each row.
/// The gradient of an embedding table has this form, since a batch touches few of its rows.
///
/// Ids may repeat, be unsorted, and lie outside the height, as hashed ids do. Only an operation
/// that indexes by them checks their range.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rows {
    height: u64,
    ids: Arc<Buffer>,
}

impl Rows {
    pub(crate) fn new(height: u64, ids: Buffer, shape: &[u64]) -> Result<Self> {
        let Some(&row_count) = shape.first() else {
            return Err(Error::malformed("selected rows need at least one dim"));
        };
        if i64::try_from(height).is_err() {
            let reason = format!("the height {height} is above 2^63-1");
            return Err(Error::malformed(reason));
        }
        if !ids.len().is_multiple_of(ID_LEN) {
            let reason = format!("{} bytes are not a whole number of i64 row ids", ids.len());
            return Err(Error::malformed(reason));
        }
        let id_count = (ids.len() / ID_LEN) as u64;
        check_count("row ids", id_count, "the first dim", row_count)?;
        Ok(Self {
            height,
            ids: Arc::new(ids),
        })
    }

    /// The number of rows in the whole table.
    pub fn height(&self) -> u64 {
        self.height
    }

    /// The id of each row, in order.
    pub fn ids(&self) -> impl ExactSizeIterator<Item = i64> + DoubleEndedIterator + Clone {
        let (ids, _) = self.ids.as_chunks::<ID_LEN>();
        ids.iter().map(|&id| i64::from_le_bytes(id))
    }

    /// The ids as little-endian `i64`s.
    pub fn id_bytes(&self) -> &Buffer {
        &self.ids
    }

    pub(crate) fn detach(&mut self, max_len: u64) -> Result<()> {
        Arc::make_mut(&mut self.ids).detach(max_len)
    }
}
