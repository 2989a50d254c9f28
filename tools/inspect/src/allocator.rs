//! The tool's allocator: what happens when memory runs out, and when freed memory is given back.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::{self, Write};
use std::process;

use varwire::memory::is_trying_to_allocate;

#[global_allocator]
static ALLOCATOR: Reporting = Reporting;

/// The system's allocator, except that a failure which Rust would abort on is an ordinary error of
/// the tool: a message, and the exit status 1.
struct Reporting;

// SAFETY: each method passes its arguments to the system's allocator and returns its result.
unsafe impl GlobalAlloc for Reporting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        let memory = unsafe { System.alloc(layout) };
        exit_if_failed(memory, layout.size());
        memory
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        let memory = unsafe { System.alloc_zeroed(layout) };
        exit_if_failed(memory, layout.size());
        memory
    }

    unsafe fn realloc(&self, old_memory: *mut u8, layout: Layout, new_len: usize) -> *mut u8 {
        // SAFETY: the caller keeps the same contract.
        let memory = unsafe { System.realloc(old_memory, layout, new_len) };
        exit_if_failed(memory, new_len);
        memory
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: the caller keeps the same contract.
        unsafe { System.dealloc(memory, layout) }
    }
}

/// Ends the process if an allocation of `len` bytes has failed. The exception is an allocation that
/// the library is only trying: it handles that failure itself, and can then name the variable.
#[inline]
fn exit_if_failed(memory: *mut u8, len: usize) {
    if memory.is_null() && !is_trying_to_allocate() {
        // Standard error has no buffer, so this allocates nothing.
        let _ = writeln!(io::stderr(), "varwire: error: cannot allocate {len} bytes");
        process::exit(1);
    }
}

/// Makes freed memory available to all threads, and gives large blocks back to the system at once.
/// Otherwise glibc keeps up to 64 MiB for each of many threads, which no budget would count.
///
/// Call it before starting a thread.
pub fn release_freed_memory_promptly() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        /// A block this large gets a mapping of its own, which is unmapped when it is freed.
        const MIN_MAPPED_LEN: libc::c_int = 128 << 10;

        // SAFETY: these only set parameters of the allocator, and no other thread is using it yet.
        unsafe {
            libc::mallopt(libc::M_ARENA_MAX, 1);
            libc::mallopt(libc::M_MMAP_THRESHOLD, MIN_MAPPED_LEN);
        }
    }
}
