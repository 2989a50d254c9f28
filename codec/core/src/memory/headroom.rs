//! Makes running out of memory an error, also where the allocations are small.
//!
//! A large allocation can be tried, but a `Box`, an `Arc` or a map's node aborts the process when it
//! fails. So code that makes many of those says how much it is about to take, and every so often a
//! trial allocation shows that there is still room for them, and for the error if there is not.

use std::cell::Cell;

use crate::{ErrorKind, Result};

/// What a thread may take between two trials.
const CREDIT_LEN: u64 = 256 << 10;

/// What a trial wants to see free. It is several credits, since callers only estimate.
const MARGIN_LEN: u64 = 4 * CREDIT_LEN;

/// An estimate of the small allocations that come with one variable, name or metadata entry.
pub const ITEM_LEN: u64 = 256;

thread_local! {
    /// What this thread may still take before its next trial.
    static CREDIT: Cell<u64> = const { Cell::new(CREDIT_LEN) };
    /// Whether this thread is inside [`trying`].
    static IS_TRYING: Cell<bool> = const { Cell::new(false) };
}

/// Checks that there is room for small allocations of about `len` bytes in all.
///
/// # Errors
/// [`ErrorKind::OutOfMemory`] if there is not.
#[inline]
pub fn check_headroom(len: u64) -> Result<()> {
    if spend(len) || has_room(len) {
        return Ok(());
    }
    let len = len.saturating_add(MARGIN_LEN);
    Err(ErrorKind::OutOfMemory { len }.into())
}

/// Whether an allocation of `len` bytes that has just succeeded left room for small ones.
#[inline]
pub(crate) fn left_headroom(len: u64) -> bool {
    spend(len) || has_room(0)
}

/// Runs an allocation whose failure the caller handles.
pub(crate) fn trying<T>(allocate: impl FnOnce() -> T) -> T {
    IS_TRYING.set(true);
    let outcome = allocate();
    IS_TRYING.set(false);
    outcome
}

/// For a global allocator: whether varwire makes an error of it if the current allocation fails.
pub fn is_trying_to_allocate() -> bool {
    IS_TRYING.get()
}

/// Takes `len` from the credit, and returns whether that covered it.
#[inline]
fn spend(len: u64) -> bool {
    let Some(left) = CREDIT.get().checked_sub(len) else {
        return false;
    };
    CREDIT.set(left);
    true
}

/// Makes a trial allocation of `len` bytes and the margin. If that succeeds, the credit is renewed.
#[cold]
fn has_room(len: u64) -> bool {
    let len = usize::try_from(len.saturating_add(MARGIN_LEN)).unwrap_or(usize::MAX);
    let mut trial = Vec::<u8>::new();
    let has_room = trying(|| trial.try_reserve_exact(len)).is_ok();
    // The compiler would remove an allocation that nothing uses.
    std::hint::black_box(&mut trial);
    CREDIT.set(if has_room { CREDIT_LEN } else { 0 });
    has_room
}
