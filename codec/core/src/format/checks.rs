//! Checks that every format makes of its input.

use crate::{Error, ErrorKind, Result};

/// Converts a size that a format stores signed. `what` names it in the error.
///
/// # Errors
/// [`ErrorKind::Negative`] if it is below zero.
#[inline]
pub fn non_negative(what: &'static str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| ErrorKind::Negative { what, value }.into())
}

/// Checks that two counts agree.
///
/// # Errors
/// [`ErrorKind::CountMismatch`], which reads "`found` `what`, but `by` calls for `expected`".
#[inline]
pub fn check_count(what: &'static str, found: u64, by: &'static str, expected: u64) -> Result<()> {
    if found == expected {
        return Ok(());
    }
    Err(Error::from(ErrorKind::CountMismatch {
        what,
        by,
        expected,
        found,
    }))
}

/// Checks as much of a format's `magic` as has `arrived`, so that input of another format is
/// turned away at its first wrong byte.
///
/// # Errors
/// [`ErrorKind::Malformed`] with the text `reason`, if a byte differs.
#[inline]
pub fn check_magic(arrived: &[u8], magic: &[u8], reason: &str) -> Result<()> {
    let len = arrived.len().min(magic.len());
    if arrived[..len] != magic[..len] {
        return Err(Error::malformed(reason));
    }
    Ok(())
}
