//! Finds a name that is used twice.

use std::collections::HashSet;
use std::hash::BuildHasher;

use foldhash::fast::RandomState;

use crate::memory::{try_with_capacity, trying};
use crate::{Error, ErrorKind, Name, Result};

/// Up to this many names, comparing every pair is faster than hashing.
const MAX_COMPARED_COUNT: usize = 8;

/// A set of more names than this misses the cache at every step.
const MAX_CACHED_COUNT: usize = 1 << 16;

/// Checks that no two entries have the same name. `offset_of` tells where in the input the entry of
/// a given index is, if that is known.
///
/// # Errors
/// [`ErrorKind::RepeatedName`] for the first entry whose name an earlier one has.
#[inline]
pub fn check_distinct<T>(
    entries: &[(Name, T)],
    offset_of: impl FnOnce(usize) -> Option<u64>,
) -> Result<()> {
    let Some(index) = find_repeat(entries, |(name, _)| name)? else {
        return Ok(());
    };
    let (name, _) = &entries[index];
    let error = Error::from(ErrorKind::RepeatedName).in_variable(name);
    match offset_of(index) {
        Some(offset) => Err(error.at(offset)),
        None => Err(error),
    }
}

/// The index of the first entry whose name an earlier one has. Fails only if memory runs out.
#[inline]
pub(crate) fn find_repeat<T>(
    entries: &[T],
    name_of: impl Fn(&T) -> &Name,
) -> Result<Option<usize>> {
    if entries.len() <= MAX_COMPARED_COUNT {
        for (index, entry) in entries.iter().enumerate() {
            let name = name_of(entry);
            if entries[..index].iter().any(|other| name_of(other) == name) {
                return Ok(Some(index));
            }
        }
        return Ok(None);
    }

    let hasher = RandomState::default();
    if entries.len() > MAX_CACHED_COUNT {
        // If all the hashes differ, as they nearly always do, then so do the names.
        let mut hashes = try_with_capacity(entries.len())?;
        hashes.extend(entries.iter().map(|entry| hasher.hash_one(name_of(entry))));
        hashes.sort_unstable();
        if hashes.is_sorted_by(|a, b| a < b) {
            return Ok(None);
        }
    }

    let mut seen = HashSet::with_hasher(hasher);
    if trying(|| seen.try_reserve(entries.len())).is_err() {
        let len = (entries.len() * size_of::<&str>()) as u64;
        return Err(ErrorKind::OutOfMemory { len }.into());
    }
    for (index, entry) in entries.iter().enumerate() {
        let is_new = seen.insert(name_of(entry).as_str());
        if !is_new {
            return Ok(Some(index));
        }
    }
    Ok(None)
}
