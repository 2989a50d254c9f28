//! Fetches memory into the cache shortly before it is needed.

/// Walks along two runs of memory, and asks the CPU to fetch a little of each at every step.
///
/// The kernels take a step for each vector that they work on, so that waiting for memory overlaps
/// with their work. A prefetch is only a hint. Nothing is read or written, so any address will do,
/// even one past the end of a buffer.
#[derive(Clone, Copy)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) struct Prefetcher {
    /// The address at which each run starts.
    starts: [usize; 2],
    /// How far into both runs the next step fetches.
    offset: usize,
    step_len: usize,
}

impl Prefetcher {
    pub(crate) fn new(starts: [*const u8; 2], step_len: usize) -> Self {
        Self {
            starts: starts.map(|start| start.addr()),
            offset: 0,
            step_len,
        }
    }

    /// A prefetcher for when there is nothing to fetch. It stays at address 0.
    pub(crate) fn idle() -> Self {
        Self::new([std::ptr::null(); 2], 0)
    }

    /// Fetches one cache line of each run, and moves on.
    #[inline(always)]
    pub(crate) fn step(&mut self) {
        #[cfg(target_arch = "x86_64")]
        for start in self.starts {
            varwire_core::copy::prefetch(start.wrapping_add(self.offset));
        }
        self.offset += self.step_len;
    }
}
