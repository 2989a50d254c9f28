//! Cuts one rank's shard out of the bytes of its global tensor.

use varwire_core::{Buffer, Description, Result};

use crate::partial::{fill, filler_of};
use crate::selection::{Selection, window_at};

/// Cuts one rank's shard out of a global tensor that comes a window of bytes at a time.
///
/// If the windows follow each other, so do the values that are cut from them. Together those are
/// what [`shard`](crate::shard()) gives, for partial placements too.
///
/// ```
/// use varwire_core::{DType, Description, Mesh, Placement, Sharding};
/// use varwire_shard::Cutter;
///
/// let by_columns = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(1)])?;
/// let shard = Description::new(DType::U8, &[2, 4])?.piece(&by_columns, 1)?;
/// let cutter = Cutter::new(&shard)?;
///
/// assert_eq!(*cutter.cut(0, &b"abc".to_vec().into())?, *b"c");
/// assert_eq!(*cutter.cut(3, &b"defgh".to_vec().into())?, *b"dgh");
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Cutter {
    selection: Selection,
    /// A later term of a partial sum or product holds only this element, a zero or a one.
    filler: Option<Vec<u8>>,
}

impl Cutter {
    /// The cutter for the shard with this description.
    ///
    /// # Errors
    /// Fails if memory runs out, or if:
    /// - `shard` is not a dist tensor;
    /// - its sharding has a reduction that its dtype lacks;
    /// - it has only some of the bits of a byte of the global tensor.
    pub fn new(shard: &Description) -> Result<Self> {
        Ok(Self {
            filler: filler_of(shard)?,
            selection: Selection::of_shard(shard)?,
        })
    }

    /// The shard's values in `window`, which holds the global tensor's bytes from `start`. If they
    /// are contiguous there, they share its memory.
    ///
    /// # Errors
    /// Fails if memory runs out.
    pub fn cut(&self, start: u64, window: &Buffer) -> Result<Buffer> {
        let Some(filler) = &self.filler else {
            return self.selection.cut(start, window);
        };

        let range = self.selection.part_range(window_at(start, window.len()));
        let mut values = Buffer::zeroed(range.end - range.start)?;
        // Zeroed memory that nobody writes to costs no pages.
        let is_zero = filler.iter().all(|&byte| byte == 0);
        if !is_zero {
            // The window can start inside an element.
            let mut rotated = filler.clone();
            rotated.rotate_left((range.start % filler.len() as u64) as usize);
            fill(values.make_mut()?, &rotated);
        }
        Ok(values)
    }

    /// Overwrites all of the shard's values, given all of the global tensor's.
    pub(crate) fn cut_into(&self, global: &[u8], values: &mut [u8]) {
        match &self.filler {
            Some(filler) => fill(values, filler),
            None => self.selection.gather(0, global, values),
        }
    }
}
