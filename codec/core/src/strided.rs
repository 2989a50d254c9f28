//! Values that do not lie in row-major order, such as those of a transposed or a stepped view.
//!
//! A view is reduced to *runs*, which are stretches of bytes that are contiguous in memory. The runs
//! along the last remaining dim make a *line*.

use crate::{Buffer, Description, Error, ErrorKind, Readable, Result, Storage};

/// This many lines are packed together. In a transposed view they share their cache lines.
const MAX_BAND_COUNT: usize = 32;

/// A view of a buffer with any strides. It is read as if it were row-major, and is packed only a
/// tile at a time.
///
/// ```
/// use varwire_core::{DType, Description, Readable, Strided};
///
/// // The transpose of the rows "abc" and "def".
/// let description = Description::new(DType::U8, &[3, 2])?;
/// let view = Strided::new(b"abcdef".to_vec().into(), &description, 0, &[1, 3])?;
/// assert_eq!(*view.packed()?, *b"adbecf");
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Strided {
    memory: Buffer,
    /// Where the first element lies.
    start: usize,
    run_len: usize,
    /// The dims that count runs, innermost first. A contiguous view has none.
    dims: Vec<Dim>,
    byte_len: u64,
}

#[derive(Clone, Copy, Debug)]
struct Dim {
    count: usize,
    stride: isize,
}

impl Dim {
    const SINGLE: Self = Self {
        count: 1,
        stride: 0,
    };

    /// The offset that is `index` steps from `start`.
    #[inline]
    fn step(self, start: usize, index: usize) -> usize {
        start.wrapping_add_signed(index as isize * self.stride)
    }
}

impl Strided {
    /// The tensor that `description` describes, whose first element lies at the byte `start` of
    /// `memory`. One step along each dim moves by its stride, in bytes, which may be negative or 0.
    ///
    /// # Errors
    /// Fails if there is not one stride for each dim, if an element lies outside `memory`, or if the
    /// dtype is smaller than a byte.
    pub fn new(
        memory: Buffer,
        description: &Description,
        start: u64,
        strides: &[i64],
    ) -> Result<Self> {
        let dtype = description.dtype();
        if dtype.is_sub_byte() {
            return Err(ErrorKind::SplitsByte { dtype }.into());
        }
        let shape = description.shape();
        crate::format::check_count(
            "strides",
            strides.len() as u64,
            "the shape",
            shape.len() as u64,
        )?;
        if description.byte_len() == 0 {
            return Ok(Buffer::default().into());
        }
        check_bounds(description, start, strides, memory.len())?;

        let mut view = Self {
            memory,
            start: start as usize,
            run_len: dtype.element_len(),
            dims: Vec::new(),
            byte_len: description.byte_len(),
        };
        for (&count, &stride) in shape.iter().zip(strides).rev() {
            if count > 1 {
                view.add_outer_dim(count as usize, stride as isize);
            }
        }
        Ok(view)
    }

    /// Joins the dim to the run or to the dim within it, if it only continues that.
    fn add_outer_dim(&mut self, count: usize, stride: isize) {
        match self.dims.last_mut() {
            None if stride == self.run_len as isize => self.run_len *= count,
            Some(inner) if inner.stride.checked_mul(inner.count as isize) == Some(stride) => {
                inner.count *= count;
            }
            _ => self.dims.push(Dim { count, stride }),
        }
    }

    /// Where the run with this row-major index lies.
    fn run_start(&self, mut index: usize) -> usize {
        let mut start = self.start;
        for dim in &self.dims {
            start = dim.step(start, index % dim.count);
            index /= dim.count;
        }
        start
    }

    /// Fills the start of `out` with as much from `offset` as one step can, and returns that length.
    fn copy_some(&self, offset: usize, out: &mut [u8]) -> usize {
        let run_index = offset / self.run_len;
        let skipped_len = offset % self.run_len;
        let start = self.run_start(run_index);
        if skipped_len > 0 || out.len() < self.run_len {
            let len = out.len().min(self.run_len - skipped_len);
            out[..len].copy_from_slice(&self.memory[start + skipped_len..][..len]);
            return len;
        }

        let mut line = self.dims.first().copied().unwrap_or(Dim::SINGLE);
        let mut band = self.dims.get(1).copied().unwrap_or(Dim::SINGLE);
        let wanted_count = out.len() / self.run_len;
        let column = run_index % line.count;
        if column == 0 && wanted_count >= line.count {
            let left_count = band.count - run_index / line.count % band.count;
            band.count = left_count
                .min(wanted_count / line.count)
                .min(MAX_BAND_COUNT);
        } else {
            line.count = wanted_count.min(line.count - column);
            band = Dim::SINGLE;
        }

        // With a length that is known here, each copy is one move.
        match self.run_len {
            1 => copy_band(&self.memory, start, line, band, 1, out),
            2 => copy_band(&self.memory, start, line, band, 2, out),
            4 => copy_band(&self.memory, start, line, band, 4, out),
            8 => copy_band(&self.memory, start, line, band, 8, out),
            run_len => copy_band(&self.memory, start, line, band, run_len, out),
        }
        band.count * line.count * self.run_len
    }
}

#[inline(always)]
fn copy_band(memory: &[u8], start: usize, line: Dim, band: Dim, run_len: usize, out: &mut [u8]) {
    for column in 0..line.count {
        let column_start = line.step(start, column);
        for row in 0..band.count {
            let run = &memory[band.step(column_start, row)..][..run_len];
            out[(row * line.count + column) * run_len..][..run_len].copy_from_slice(run);
        }
    }
}

/// Fails unless every element of a tensor that has some lies within `memory_len` bytes.
fn check_bounds(
    description: &Description,
    start: u64,
    strides: &[i64],
    memory_len: usize,
) -> Result<()> {
    // The dims multiply to less than 2^63, so these sums stay within 2^127.
    let mut lowest = i128::from(start);
    let mut end = lowest + description.dtype().element_len() as i128;
    for (&count, &stride) in description.shape().iter().zip(strides) {
        let reach = i128::from(count - 1) * i128::from(stride);
        lowest += reach.min(0);
        end += reach.max(0);
    }
    if lowest < 0 || end > memory_len as i128 {
        let reason = format!("the strides reach the bytes {lowest}..{end} of only {memory_len}");
        return Err(Error::from(ErrorKind::InvalidRange(reason)));
    }
    Ok(())
}

/// The view in which the buffer is row-major.
impl From<Buffer> for Strided {
    fn from(memory: Buffer) -> Self {
        Self {
            start: 0,
            run_len: memory.len(),
            dims: Vec::new(),
            byte_len: memory.len() as u64,
            memory,
        }
    }
}

impl Storage for Strided {
    fn byte_len(&self) -> u64 {
        self.byte_len
    }
}

impl Readable for Strided {
    fn copy_out(&self, offset: u64, out: &mut [u8]) {
        assert!(
            offset + out.len() as u64 <= self.byte_len,
            "the values end early"
        );
        let mut filled_len = 0;
        while filled_len < out.len() {
            filled_len += self.copy_some(offset as usize + filled_len, &mut out[filled_len..]);
        }
    }

    fn contiguous(&self) -> Option<&[u8]> {
        self.dims
            .is_empty()
            .then(|| &self.memory[self.start..][..self.run_len])
    }

    fn shared(&self) -> Option<Buffer> {
        self.dims
            .is_empty()
            .then(|| self.memory.slice(self.start..self.start + self.run_len))
    }
}
