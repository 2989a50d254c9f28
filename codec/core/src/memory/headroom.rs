//! Makes running out of memory an error, also where the allocations are small.
//!
//! A large allocation can be tried, but a `Box`, an `Arc` or a map's node aborts the process when it
//! fails. So code that makes many of those first says how many bytes it is about to take. Each
//! thread has a *credit* of bytes that it may take unchecked. When that is spent, a trial allocation
//! shows whether there is room for another credit. The trial asks for a margin too, so that after a
//! failure there is still memory to build the error.

use std::cell::Cell;

use crate::{ErrorKind, Result};

/// How many bytes a thread may take between two trials.
const CREDIT_LEN: u64 = 256 << 10;

/// How many bytes a trial wants to see free. It is several credits, since callers only estimate.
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
    if spend(len) || try_to_renew_credit(len) {
        return Ok(());
    }
    let len = len.saturating_add(MARGIN_LEN);
    Err(ErrorKind::OutOfMemory { len }.into())
}

/// Charges the credit for an allocation of `len` bytes that has just succeeded, and returns whether
/// there is still room for small ones.
#[inline]
pub(crate) fn leaves_headroom(len: u64) -> bool {
    spend(len) || try_to_renew_credit(0)
}

/// Runs an allocation whose failure the caller handles.
pub(crate) fn trying<T>(allocate: impl FnOnce() -> T) -> T {
    IS_TRYING.set(true);
    let outcome = allocate();
    IS_TRYING.set(false);
    outcome
}

/// Whether varwire will report a failure of the current allocation as an error. The tool's global
/// allocator asks this, since it ends the process with a message on any other failure.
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
fn try_to_renew_credit(len: u64) -> bool {
    let len = usize::try_from(len.saturating_add(MARGIN_LEN)).unwrap_or(usize::MAX);
    let mut trial = Vec::<u8>::new();
    let has_room = trying(|| trial.try_reserve_exact(len)).is_ok();
    // The compiler would remove an allocation that nothing uses.
    std::hint::black_box(&mut trial);
    CREDIT.set(if has_room { CREDIT_LEN } else { 0 });
    has_room
}
