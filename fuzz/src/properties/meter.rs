//! A global allocator that counts what is held, and can refuse more. `tests/metered.rs` compiles
//! this file too.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[global_allocator]
static ALLOCATOR: Metered = Metered;

/// The bytes that the whole process has allocated and not freed.
pub static HELD_LEN: AtomicUsize = AtomicUsize::new(0);

/// The most that has been held at once. Set it to [`HELD_LEN`] to begin a measurement.
pub static PEAK_LEN: AtomicUsize = AtomicUsize::new(0);

/// An allocation fails if more than this would then be held.
pub static CAP_LEN: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Metered;

// SAFETY: it passes each call to the system's allocator, or fails it.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let len = layout.size();
        if HELD_LEN.load(Relaxed).saturating_add(len) > CAP_LEN.load(Relaxed) {
            return std::ptr::null_mut();
        }
        let held_before_len = HELD_LEN.fetch_add(len, Relaxed);
        PEAK_LEN.fetch_max(held_before_len + len, Relaxed);
        // SAFETY: the system's allocator asks for what this function's caller has promised.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD_LEN.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller promises that `alloc` gave this memory, so it is the system's.
        unsafe { System.dealloc(memory, layout) }
    }
}
