//! The tool's allocator: what happens when memory runs out.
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
