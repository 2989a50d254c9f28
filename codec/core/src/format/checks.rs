//! Checks against [`Limits`], the same for readers and writers.

use std::{collections::HashSet, hash::BuildHasher};

use crate::memory::{ITEM_LEN, check_headroom, try_with_capacity, trying};
use crate::{Error, ErrorKind, Limits, Name, Outline, Result};

/// Fails if a value is over the named field of a [`Limits`].
#[doc(hidden)]
#[macro_export]
macro_rules! check_limit {
    ($limits:expr, $limit:ident, $value:expr) => {
        match $value as u64 {
            value if value <= $limits.$limit => Ok(()),
            value => Err($crate::Error::over_limit(
                stringify!($limit),
                value,
                $limits.$limit,
            )),
        }
    };
}

/// Checks a message against every limit but the header's, and returns the size of its values.
#[inline]
pub fn check_outline(outline: Outline<'_>, limits: &Limits) -> Result<u64> {
    let envelope = outline.envelope();
    check_limit!(limits, max_name_len, envelope.name.len())?;
    let counts = [
        outline.variables().len(),
        envelope.recv.len(),
        envelope.metadata.len(),
    ];
    counts
        .iter()
        .try_for_each(|&count| check_limit!(limits, max_variables, count))?;
    envelope
        .recv
        .iter()
        .try_for_each(|name| check_limit!(limits, max_name_len, name.len()))?;
    // An encoder keeps a name and a few sizes for each variable.
    check_headroom(outline.variables().len() as u64 * ITEM_LEN / 2)?;
    let mut values_len = 0u64;
    let mut indexes_len = 0u64;
    for (name, description) in outline.variables() {
        check_limit!(limits, max_name_len, name.len())?;
        values_len = values_len.saturating_add(description.byte_len());
        indexes_len = indexes_len.saturating_add(description.index_len());
        check_limit!(limits, max_rank, description.shape().len())
            .and_then(|()| check_limit!(limits, max_lod_levels, description.lod().levels().len()))
            .and_then(|()| check_limit!(limits, max_values_len, values_len))
            .and_then(|()| check_limit!(limits, max_index_len, indexes_len))
            .map_err(|error| error.in_variable(name))?;
    }
    Ok(values_len)
}

/// [`check_outline`] for a format that counts LoD offsets and row ids as values. Returns whether
/// there are any.
#[inline]
pub fn check_indexed_outline(outline: Outline<'_>, limits: &Limits) -> Result<bool> {
    let values_len = check_outline(outline, limits)?;
    let index_len: u64 = outline
        .variables()
        .map(|(_, found)| found.index_len())
        .sum();
    check_limit!(limits, max_values_len, values_len.saturating_add(index_len))?;
    Ok(index_len > 0)
}

/// Fails at the first entry whose name an earlier one has. `offset` locates an entry by its index.
#[inline]
pub fn check_distinct<T>(
    entries: &[(Name, T)],
    offset: impl FnOnce(usize) -> Option<u64>,
) -> Result<()> {
    let Some(at) = find_repeat(entries)? else {
        return Ok(());
    };
    let error = Error::from(ErrorKind::RepeatedName).in_variable(&entries[at].0);
    Err(offset(at).into_iter().fold(error, Error::at))
}

#[inline]
pub(crate) fn find_repeat<T>(entries: &[(Name, T)]) -> Result<Option<usize>> {
    if entries.len() <= 8 {
        let is_repeat = |&at: &usize| entries[..at].iter().any(|(name, _)| *name == entries[at].0);
        return Ok((1..entries.len()).find(is_repeat));
    }
    let hasher = foldhash::fast::RandomState::default();
    // A set this large misses the cache at every step, and sorted hashes nearly always settle it.
    if entries.len() > 1 << 16 {
        let mut hashes = try_with_capacity(entries.len())?;
        hashes.extend(entries.iter().map(|(name, _)| hasher.hash_one(name)));
        hashes.sort_unstable();
        if hashes.is_sorted_by(|a, b| a < b) {
            return Ok(None);
        }
    }
    let mut seen = HashSet::with_hasher(hasher);
    let len = (entries.len() * size_of::<&str>()) as u64;
    trying(|| seen.try_reserve(entries.len())).map_err(|_| ErrorKind::OutOfMemory { len })?;
    Ok(entries
        .iter()
        .position(|(name, _)| !seen.insert(name.as_str())))
}

/// A size that a format stores signed.
#[inline]
pub fn non_negative(what: &'static str, value: i64) -> Result<u64> {
    u64::try_from(value).map_err(|_| ErrorKind::Negative { what, value }.into())
}

/// Fails unless two counts agree.
#[inline]
pub fn check_count(what: &'static str, found: u64, by: &'static str, expected: u64) -> Result<()> {
    if found != expected {
        return Err(ErrorKind::CountMismatch {
            what,
            by,
            expected,
            found,
        }
        .into());
    }
    Ok(())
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
