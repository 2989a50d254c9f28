//! Memory that will be needed soon.

/// Two runs of memory that the kernels fetch a little of at each step, so that waiting for
/// memory overlaps with their work. These are hints: no address is ever read or written.
#[derive(Clone, Copy, Default)]
#[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
pub(crate) struct Ahead {
    starts: [usize; 2],
    offset: usize,
    step_len: usize,
}

impl Ahead {
    pub(crate) fn new(starts: [*const u8; 2], step_len: usize) -> Self {
        Self {
            starts: starts.map(<*const u8>::addr),
            offset: 0,
            step_len,
        }
    }

    #[inline(always)]
    pub(crate) fn step(&mut self) {
        #[cfg(target_arch = "x86_64")]
        for start in self.starts {
            varwire_core::copy::prefetch(start.wrapping_add(self.offset));
        }
        self.offset += self.step_len;
    }
}
