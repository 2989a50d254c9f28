//! What happens when memory runs out, and when it is given back.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

#[global_allocator]
static ALLOCATOR: Reporting = Reporting;

/// The system's allocator, except that a failure which Rust would abort on is an ordinary error of
/// the tool. The library handles the failures that it expects, and can then name the variable.
struct Reporting;

// SAFETY: each method passes its arguments to the system's allocator and returns its result.
unsafe impl GlobalAlloc for Reporting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, len: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        checked(unsafe { System.realloc(memory, layout, len) }, len)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[inline]
fn checked(memory: *mut u8, len: usize) -> *mut u8 {
    if memory.is_null() && !varwire::memory::is_trying_to_allocate() {
        // Standard error has no buffer, so this allocates nothing.
        let _ = writeln!(
            std::io::stderr(),
            "varwire: error: cannot allocate {len} bytes"
        );
        std::process::exit(1);
    }
    memory
}

/// Makes freed memory available to all threads, and gives large blocks back to the system at once.
/// Otherwise glibc keeps up to 64 MiB for each of many threads, which no budget would count.
///
/// Call it before starting a thread.
pub fn keep_little() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: these only set parameters of the allocator, and no other thread is using it yet.
    unsafe {
        libc::mallopt(libc::M_ARENA_MAX, 1);
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}
