//! Settings of the system's allocator.
#![allow(unsafe_code)]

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
