//! Levels of detail: nested sequences laid over a tensor's rows.

use std::ops::Range;
use std::sync::Arc;

use crate::memory::try_with_capacity;
use crate::{Error, ErrorKind, Result};

/// A "level of detail": Paddle's way to batch sequences of different lengths without padding.
///
/// The sequences' rows lie end to end in one tensor, and a list of offsets says where each sequence
/// starts. Sequences can be grouped in turn, so a LoD has zero or more such levels, outermost first.
///
/// Each level has two or more offsets, starts at 0 and never falls. Each level ends at the number
/// of sequences in the next, and the last ends at the tensor's number of rows.
///
/// ```
/// // Two documents, of two sentences and of one; the sentences have 2, 3 and 4 words.
/// let lod = varwire_core::Lod::from_lengths([vec![2, 1], vec![2, 3, 4]])?;
/// assert_eq!(lod.levels(), [vec![0, 2, 3], vec![0, 2, 5, 9]]);
/// assert_eq!(lod.row_ranges(0)?.collect::<Vec<_>>(), [0..5, 5..9]);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Lod(Option<Arc<[Vec<u64>]>>);

impl Lod {
    pub(crate) const NONE: Self = Self(None);

    /// A LoD from each level's offsets.
    ///
    /// # Errors
    /// [`ErrorKind::InvalidLod`] if a level breaks one of the rules above.
    pub fn new(levels: Vec<Vec<u64>>) -> Result<Self> {
        if levels.is_empty() {
            return Ok(Self::NONE);
        }
        for (level, offsets) in levels.iter().enumerate() {
            check_offsets(level, offsets)?;
            if level > 0 {
                let sequence_count = offsets.len() as u64 - 1;
                let what = "the next level's sequence count";
                check_end(&levels, level - 1, sequence_count, what)?;
            }
        }
        Ok(Self(Some(levels.into())))
    }

    /// A LoD from each level's sequence lengths.
    ///
    /// # Errors
    /// Fails if a level has no sequences, or if its lengths do not add up to the number of
    /// sequences in the next.
    pub fn from_lengths(levels: impl IntoIterator<Item: AsRef<[u64]>>) -> Result<Self> {
        let mut offset_levels = Vec::new();
        for (level, lengths) in levels.into_iter().enumerate() {
            let mut end = 0u64;
            let mut offsets = vec![end];
            for &length in lengths.as_ref() {
                end = end
                    .checked_add(length)
                    .ok_or_else(|| invalid(level, "overflows"))?;
                offsets.push(end);
            }
            offset_levels.push(offsets);
        }
        Self::new(offset_levels)
    }

    /// The offsets of one level, from the little-endian `u64`s that formats store.
    ///
    /// # Errors
    /// Fails if memory runs out.
    #[doc(hidden)]
    pub fn offsets_from_le_bytes(level: &[u8]) -> Result<Vec<u64>> {
        let (words, _) = level.as_chunks();
        let mut offsets = try_with_capacity(words.len())?;
        offsets.extend(words.iter().map(|&word| u64::from_le_bytes(word)));
        Ok(offsets)
    }

    /// Each level's offsets.
    #[inline]
    pub fn levels(&self) -> &[Vec<u64>] {
        self.0.as_deref().unwrap_or_default()
    }

    /// Whether there are no levels.
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    /// The tensor's rows that each sequence of `level` covers.
    ///
    /// # Errors
    /// Fails if there is no such level.
    pub fn row_ranges(&self, level: usize) -> Result<impl ExactSizeIterator<Item = Range<u64>>> {
        let Some([offsets, inner_levels @ ..]) = self.levels().get(level..) else {
            return Err(invalid(level, "does not exist"));
        };
        // An offset indexes the next level, and one of the last level is a row.
        let to_row = move |mut offset: u64| {
            for inner_offsets in inner_levels {
                offset = inner_offsets[offset as usize];
            }
            offset
        };
        let sequences = offsets.windows(2);
        Ok(sequences.map(move |bounds| to_row(bounds[0])..to_row(bounds[1])))
    }

    /// Checks that the sequences cover exactly the rows of a tensor of this shape.
    pub(crate) fn check_shape(&self, shape: &[u64]) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let last_level = self.levels().len() - 1;
        let Some(&row_count) = shape.first() else {
            return Err(invalid(last_level, "is laid over a scalar"));
        };
        check_end(self.levels(), last_level, row_count, "the first dim")
    }
}

/// Checks the rules that concern one level alone.
fn check_offsets(level: usize, offsets: &[u64]) -> Result<()> {
    if offsets.len() < 2 {
        return Err(invalid(level, "has fewer than two offsets"));
    }
    let first = offsets[0];
    if first != 0 {
        return Err(invalid(level, format!("starts at {first}, not 0")));
    }
    // `is_sorted` uses vector instructions, so only a fault is searched for one pair at a time.
    if !offsets.is_sorted()
        && let Some(&[from, to]) = offsets.windows(2).find(|pair| pair[0] > pair[1])
    {
        return Err(invalid(level, format!("falls from {from} to {to}")));
    }
    Ok(())
}

/// Checks that `level` ends at `expected`, which the error calls `what`.
fn check_end(levels: &[Vec<u64>], level: usize, expected: u64, what: &str) -> Result<()> {
    if let Some(&end) = levels[level].last()
        && end != expected
    {
        let reason = format!("ends at {end}, but {what} is {expected}");
        return Err(invalid(level, reason));
    }
    Ok(())
}

fn invalid(level: usize, reason: impl Into<String>) -> Error {
    let reason = reason.into();
    ErrorKind::InvalidLod { level, reason }.into()
}
