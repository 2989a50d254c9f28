//! Checks against [`Limits`], the same for readers and writers.

use std::{collections::HashSet, hash::BuildHasher};

use crate::{Description, Error, ErrorKind, Limits, Name, Outline, Result};

/// Fails if a value is over the named field of a [`Limits`].
#[doc(hidden)]
#[macro_export]
macro_rules! check_limit {
    ($limits:expr, $limit:ident, $value:expr) => {
        match $value as u64 {
            value if value <= $limits.$limit => Ok(()),
            value => Err($crate::support::over_limit(
                stringify!($limit),
                value,
                $limits.$limit,
            )),
        }
    };
}

/// An [`ErrorKind::OverLimit`].
#[cold]
pub fn over_limit(limit: &'static str, value: u64, max: u64) -> Error {
    ErrorKind::OverLimit { limit, value, max }.into()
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
    super::check_headroom(outline.variables().len() as u64 * super::ITEM_LEN / 2)?;
    let mut values_len = 0u64;
    let mut indexes_len = 0u64;
    for (name, description) in outline.variables() {
        check_limit!(limits, max_name_len, name.len())?;
        values_len = values_len.saturating_add(description.byte_len());
        indexes_len = indexes_len.saturating_add(index_len(description));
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
    let index_len: u64 = outline.variables().map(|(_, found)| index_len(found)).sum();
    check_limit!(limits, max_values_len, values_len.saturating_add(index_len))?;
    Ok(index_len > 0)
}

/// The size of a variable's LoD offsets or row ids.
#[inline]
pub fn index_len(description: &Description) -> u64 {
    let offset_count: usize = description.lod().levels().iter().map(Vec::len).sum();
    8 * offset_count as u64
        + description
            .rows()
            .map_or(0, |rows| rows.id_bytes().len() as u64)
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
        let mut hashes = super::try_with_capacity(entries.len())?;
        hashes.extend(entries.iter().map(|(name, _)| hasher.hash_one(name)));
        hashes.sort_unstable();
        if hashes.is_sorted_by(|a, b| a < b) {
            return Ok(None);
        }
    }
    let mut seen = HashSet::with_hasher(hasher);
    let len = (entries.len() * size_of::<&str>()) as u64;
    super::trying(|| seen.try_reserve(entries.len()))
        .map_err(|_| ErrorKind::OutOfMemory { len })?;
    Ok(entries
        .iter()
        .position(|(name, _)| !seen.insert(name.as_str())))
}
