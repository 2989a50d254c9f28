//! Huge pages for large tensors. Faulting in 4 KiB pages costs several times more than filling them.

pub(super) const HUGE_PAGE_LEN: usize = 2 << 20;

/// Memory of this size holds a whole huge page wherever it starts.
pub(super) const MIN_HUGE_LEN: usize = 2 * HUGE_PAGE_LEN;

/// Asks the kernel to back the `len` bytes from `start` with huge pages, as far as whole ones fit.
#[cfg(all(target_os = "linux", not(miri)))]
#[allow(unsafe_code)]
pub(super) fn ask_for_huge_pages(start: *const u8, len: usize) {
    debug_assert!(len >= MIN_HUGE_LEN);
    let skipped_len = start.align_offset(HUGE_PAGE_LEN);
    let first_page = start.wrapping_add(skipped_len).cast_mut();
    let page_count = (len - skipped_len) / HUGE_PAGE_LEN;
    let pages_len = page_count * HUGE_PAGE_LEN;
    // SAFETY: this advice changes neither the contents nor the mapping of any range.
    // A refusal only costs speed, so the result is ignored.
    unsafe { libc::madvise(first_page.cast(), pages_len, libc::MADV_HUGEPAGE) };
}

#[cfg(not(all(target_os = "linux", not(miri))))]
pub(super) fn ask_for_huge_pages(_start: *const u8, _len: usize) {}
