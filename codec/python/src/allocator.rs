//! Gives large blocks mappings of their own.
//!
//! A framework leaves large holes in the heap, and `calloc` clears such a hole on one thread before
//! it hands it out. New pages are cleared as they are filled, by all the threads that load a model.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;

/// For smaller blocks, used memory is faster than new pages.
const MIN_MAPPED_LEN: usize = 32 << 20;

/// No system has smaller pages.
const PAGE_LEN: usize = 4096;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

struct Allocator;

fn is_mapped(layout: Layout) -> bool {
    layout.size() >= MIN_MAPPED_LEN && layout.align() <= PAGE_LEN
}

fn map(len: usize) -> *mut u8 {
    let access = libc::PROT_READ | libc::PROT_WRITE;
    // SAFETY: a new anonymous mapping disturbs nothing.
    match unsafe {
        libc::mmap(
            null_mut(),
            len,
            access,
            libc::MAP_PRIVATE | libc::MAP_ANON,
            -1,
            0,
        )
    } {
        libc::MAP_FAILED => null_mut(),
        start => start.cast(),
    }
}

// SAFETY: a block's layout says where it came from, and is the same when it is freed. A mapping is
// zeroed, and aligned to a page.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if is_mapped(layout) {
            return map(layout.size());
        }
        // SAFETY: the caller keeps the same rules.
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if is_mapped(layout) {
            return map(layout.size());
        }
        // SAFETY: as above.
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn dealloc(&self, start: *mut u8, layout: Layout) {
        if is_mapped(layout) {
            // SAFETY: this is the whole of a mapping that nothing uses any more.
            unsafe { libc::munmap(start.cast(), layout.size()) };
        } else {
            // SAFETY: the system's allocator has given this block.
            unsafe { System.dealloc(start, layout) };
        }
    }
}
