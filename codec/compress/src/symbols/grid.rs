//! Where a level's codes lie: in a grid of eight rows, packed into planes.

use super::BLOCK_COUNT;

/// Consecutive codes that are a shift and a mask of consecutive bytes.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    /// Which row it is, and so which bit of the third plane it has.
    pub(crate) index: u8,
    /// The position of its first code.
    pub(crate) start: usize,
    pub(crate) len: usize,
    /// The plane that has its codes under `mask << shift`, less their third bit if they have three.
    pub(crate) plane: usize,
    pub(crate) shift: u8,
    pub(crate) mask: u8,
}

impl Row {
    pub(crate) const MAX_LEN: usize = BLOCK_COUNT / 8;

    /// The rows of `count` codes of `width` bits.
    #[inline(always)]
    pub(crate) fn all(count: usize, width: u8) -> impl Iterator<Item = Self> {
        let (columns, bits) = (count.div_ceil(8), if width == 3 { 2 } else { width });
        (0..8).map(move |index| {
            let start = (usize::from(index) * columns).min(count);
            let plane = usize::from(index * bits / 8);
            Self {
                index,
                start,
                len: columns.min(count - start),
                plane,
                shift: index * bits % 8,
                mask: (1 << bits) - 1,
            }
        })
    }
}
