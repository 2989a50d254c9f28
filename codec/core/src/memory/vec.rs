//! Vectors and maps whose sizes come from input.

use std::collections::HashMap;
use std::hash::{BuildHasher, Hash};

use super::headroom::{ITEM_LEN, leaves_headroom, trying};
use super::huge_pages::{MIN_HUGE_LEN, ask_for_huge_pages};
use crate::{ErrorKind, Result};

/// Up to this size a vector is allocated the ordinary way, which is faster. The headroom that
/// [`check_headroom`](super::check_headroom) keeps covers it.
const SMALL_LEN: usize = 4096;

/// Like [`Vec::reserve`].
///
/// # Errors
/// Fails if memory runs out.
#[inline]
pub fn try_reserve<T>(vec: &mut Vec<T>, additional: usize) -> Result<()> {
    if vec.capacity() - vec.len() >= additional {
        return Ok(());
    }
    grow(vec, additional)
}

/// Like [`Vec::with_capacity`].
///
/// # Errors
/// Fails if memory runs out.
#[inline]
pub fn try_with_capacity<T>(capacity: usize) -> Result<Vec<T>> {
    if capacity <= SMALL_LEN / size_of::<T>().max(1) {
        return Ok(Vec::with_capacity(capacity));
    }
    let mut vec = Vec::new();
    try_reserve(&mut vec, capacity)?;
    Ok(vec)
}

/// `len` zero bytes. Their pages cost nothing until they are written, because the request reaches
/// `calloc`.
///
/// # Errors
/// Fails if memory runs out.
pub fn try_zeroed(len: u64) -> Result<Vec<u8>> {
    if let Ok(count) = usize::try_from(len)
        && let Ok(bytes) = trying(|| bytemuck::try_zeroed_vec(count))
        && leaves_headroom(len + ITEM_LEN)
    {
        return Ok(bytes);
    }
    Err(ErrorKind::OutOfMemory { len }.into())
}

/// Makes room for one more entry in `map`, with an error if there is no memory.
pub(crate) fn try_reserve_entry<K: Eq + Hash, V>(
    map: &mut HashMap<K, V, impl BuildHasher>,
) -> Result<()> {
    if trying(|| map.try_reserve(1)).is_err() {
        // A map grows by doubling.
        let len = (2 * map.len() * size_of::<(K, V)>()) as u64;
        return Err(ErrorKind::OutOfMemory { len }.into());
    }
    Ok(())
}

fn grow<T>(vec: &mut Vec<T>, additional: usize) -> Result<()> {
    let count = (vec.len() as u64).saturating_add(additional as u64);
    let len = count.saturating_mul(size_of::<T>() as u64);
    if trying(|| vec.try_reserve(additional)).is_err() || !leaves_headroom(len) {
        return Err(ErrorKind::OutOfMemory { len }.into());
    }
    // Only an empty vector asks: the advice splits a mapping, which can then no longer grow in place.
    if vec.is_empty() && len >= MIN_HUGE_LEN as u64 {
        ask_for_huge_pages(vec.as_ptr().cast(), vec.capacity() * size_of::<T>());
    }
    Ok(())
}
