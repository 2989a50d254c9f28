//! A global allocator that counts what is held, and can refuse more.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

#[global_allocator]
static ALLOCATOR: Metered = Metered;

pub static HELD_LEN: AtomicUsize = AtomicUsize::new(0);
pub static PEAK_LEN: AtomicUsize = AtomicUsize::new(0);
pub static CAP_LEN: AtomicUsize = AtomicUsize::new(usize::MAX);

struct Metered;

// SAFETY: it passes each call to the system's allocator, or fails it.
unsafe impl GlobalAlloc for Metered {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if HELD_LEN.load(Relaxed).saturating_add(layout.size()) > CAP_LEN.load(Relaxed) {
            return std::ptr::null_mut();
        }
        PEAK_LEN.fetch_max(
            HELD_LEN.fetch_add(layout.size(), Relaxed) + layout.size(),
            Relaxed,
        );
        // SAFETY: the caller keeps the same contract.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        HELD_LEN.fetch_sub(layout.size(), Relaxed);
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}
