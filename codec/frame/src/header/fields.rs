//! Reads the kinds of field that several tables of the header have.

use smallvec::SmallVec;
use varwire_core::format::check_limit;
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::{Limits, Result};

use super::flat::{Field, Table};

/// Reads the dims of a tensor or of a mesh.
#[inline(always)]
pub(super) fn read_shape(
    table: Table<'_>,
    field: Field,
    limits: &Limits,
) -> Result<SmallVec<[u64; 8]>> {
    let dims = table.numbers(field)?;
    check_limit!(limits, max_rank, dims.len())?;
    // For a few dims, pushing is faster than `collect`.
    let mut shape = SmallVec::new();
    for dim in dims {
        shape.push(dim);
    }
    Ok(shape)
}

/// Checks the length of a name, and that there is memory for it and for what it names.
#[inline(always)]
pub(super) fn check_name(name: &str, limits: &Limits) -> Result<()> {
    check_limit!(limits, max_name_len, name.len())?;
    check_headroom(ITEM_LEN + name.len() as u64)
}
