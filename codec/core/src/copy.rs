//! Copies that go around the cache.
//!
//! An ordinary store first reads the line that it overwrites. For a tensor too large to stay in the
//! cache, that read is wasted, and non-temporal stores skip it.

use std::marker::PhantomData;

/// Tensors of at least this size would mostly leave the cache before anything reads them.
const MIN_STREAMED_LEN: u64 = 8 << 20;

/// A shorter copy has too few whole cache lines to pay for its ragged ends.
#[cfg(target_arch = "x86_64")]
const MIN_VECTOR_COPY_LEN: usize = 256;

/// How far ahead of a copy its source is fetched: one page.
const PREFETCH_DISTANCE: usize = 4096;

/// Whether a tensor of `len` bytes should be written around the cache.
#[inline]
pub fn is_streamed(len: u64) -> bool {
    len >= MIN_STREAMED_LEN
}

/// Copies part of a tensor of `tensor_len` bytes, in the way that suits that size.
#[inline]
pub fn copy_values(to: &mut [u8], from: &[u8], tensor_len: u64) {
    Stream::scope(to, is_streamed(tensor_len), |to| to.write(0, from));
}

/// Write-only access to memory, lent by [`Stream::scope`].
///
/// Nothing may touch memory between a non-temporal store and a fence on the same thread. Safe code
/// can leak any value that it owns, so the fence belongs to the scope, and a stream cannot leave it:
///
/// ```compile_fail
/// let mut memory = [0; 512];
/// let stream = varwire_core::copy::Stream::scope(&mut memory, true, |stream| stream);
/// ```
///
/// Nor can it move to another thread:
///
/// ```compile_fail
/// varwire_core::copy::Stream::scope(&mut [0; 512], true, |stream| {
///     std::thread::scope(|threads| drop(threads.spawn(|| stream.write(0, &[1; 512]))));
/// });
/// ```
pub struct Stream<'a> {
    to: &'a mut [u8],
    streamed: bool,
    /// Stores below this offset may still await their fence.
    unfenced_end: usize,
    /// Keeps the stream on this thread, since a fence covers only its own thread's stores.
    one_thread: PhantomData<*const ()>,
}

/// Completes this thread's non-temporal stores when it is dropped.
pub struct Fence;

impl Stream<'_> {
    /// Lends `work` a stream that writes to `to`, around the cache if `streamed`.
    #[inline]
    pub fn scope<T>(to: &mut [u8], streamed: bool, work: impl FnOnce(&mut Stream<'_>) -> T) -> T {
        let _fence = if streamed { Some(Fence) } else { None };
        work(&mut Stream {
            to,
            streamed,
            unfenced_end: 0,
            one_thread: PhantomData,
        })
    }

    /// Copies `from` to offset `at`. It is fastest when the offsets rise from call to call.
    ///
    /// # Panics
    ///
    /// Panics if `from` does not fit there.
    #[inline]
    pub fn write(&mut self, at: usize, from: &[u8]) {
        self.write_fetching(at, from, PREFETCH_DISTANCE);
    }

    /// [`write`](Self::write), while fetching what lies `distance` bytes after each part of `from`.
    ///
    /// # Panics
    ///
    /// As `write`.
    #[inline]
    pub fn write_fetching(&mut self, at: usize, from: &[u8], distance: usize) {
        #[cfg(not(target_arch = "x86_64"))]
        let _ = distance;
        if self.streamed && at < self.unfenced_end {
            // This write may cover bytes that an earlier one stored.
            drop(Fence);
        }
        let to = &mut self.to[at..][..from.len()];
        self.unfenced_end = at + from.len();
        #[cfg(target_arch = "x86_64")]
        if self.streamed && from.len() >= MIN_VECTOR_COPY_LEN && is_x86_feature_detected!("avx") {
            // SAFETY: AVX was detected just above. A later write to these bytes fences first, and
            // nothing else can reach them until `scope` has fenced on this thread.
            #[allow(unsafe_code)]
            return unsafe { stream_avx(to, from, distance) };
        }
        to.copy_from_slice(from);
    }
}

impl Drop for Fence {
    #[inline]
    fn drop(&mut self) {
        #[cfg(target_arch = "x86_64")]
        #[allow(unsafe_code, unused_unsafe)]
        // SAFETY: SSE is part of x86-64.
        unsafe {
            std::arch::x86_64::_mm_sfence();
        }
    }
}

/// Starts to fetch the line at any address into the second-level cache.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
#[allow(unsafe_code, unused_unsafe)]
pub fn prefetch(address: usize) {
    use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
    // SAFETY: SSE is part of x86-64, and a prefetch never faults.
    unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::without_provenance(address)) }
}

/// `to.copy_from_slice(from)`, for at least 64 bytes.
///
/// # Safety
/// The CPU must have AVX, and a store fence must come before the next access to `to`.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx")]
#[allow(unsafe_code)]
unsafe fn stream_avx(to: &mut [u8], from: &[u8], distance: usize) {
    use std::arch::x86_64::*;

    // A non-temporal store needs an aligned address, so the bytes before the first cache line of
    // `to`, and those after its last, are copied plainly.
    let head_len = to.as_ptr().addr().wrapping_neg() % 64;
    let (to_head, to) = to.split_at_mut(head_len);
    let (from_head, from) = from.split_at(head_len);
    let (to_lines, to_tail) = to.as_chunks_mut::<64>();
    let (from_lines, from_tail) = from.as_chunks::<64>();

    to_head.copy_from_slice(from_head);
    for (to, from) in to_lines.iter_mut().zip(from_lines) {
        // The hardware's own prefetcher stops at the end of each page.
        prefetch(from.as_ptr().addr().wrapping_add(distance));
        for half in [0, 32] {
            // SAFETY: both halves lie within the 64-byte lines, and `to` is aligned to 64.
            unsafe {
                let bytes = _mm256_loadu_si256(from.as_ptr().add(half).cast());
                _mm256_stream_si256(to.as_mut_ptr().add(half).cast(), bytes);
            }
        }
    }
    to_tail.copy_from_slice(from_tail);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_equals_a_plain_copy_at_every_alignment() {
        let source: Vec<u8> = (0..700u32).map(|i| (i * 7 + i / 256) as u8).collect();
        for at in 0..65 {
            for len in (0..600).step_by(7).chain(255..322) {
                let mut streamed = [0xAA; 700];
                let mut plain = [0xAA; 700];
                Stream::scope(&mut streamed, true, |to| to.write(at, &source[3..][..len]));
                plain[at..][..len].copy_from_slice(&source[3..][..len]);
                assert_eq!(streamed, plain, "{len} bytes at {at}");
            }
        }
    }
}
