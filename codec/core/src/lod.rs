//! Levels of detail: nested sequences laid over a tensor's rows.

use std::{ops::Range, sync::Arc};

use crate::memory::try_with_capacity;
use crate::{Error, ErrorKind, Result};

/// Zero or more levels of sequence offsets, outermost first.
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
    pub fn new(levels: Vec<Vec<u64>>) -> Result<Self> {
        for (level, offsets) in levels.iter().enumerate() {
            match offsets[..] {
                [] | [_] => return Err(invalid(level, "has fewer than two offsets".into())),
                [0, ..] => {}
                [first, ..] => return Err(invalid(level, format!("starts at {first}, not 0"))),
            }
            if !offsets.is_sorted() {
                let at = offsets
                    .windows(2)
                    .take_while(|pair| pair[0] <= pair[1])
                    .count();
                let (from, to) = (offsets[at], offsets[at + 1]);
                return Err(invalid(level, format!("falls from {from} to {to}")));
            }
            if let Some(outer) = level.checked_sub(1) {
                let sequence_count = offsets.len() as u64 - 1;
                check_end(
                    &levels,
                    outer,
                    sequence_count,
                    "the next level's sequence count",
                )?;
            }
        }
        Ok(Self((!levels.is_empty()).then(|| levels.into())))
    }

    /// A LoD from each level's sequence lengths.
    pub fn from_lengths(levels: impl IntoIterator<Item: AsRef<[u64]>>) -> Result<Self> {
        let offsets = |(level, lengths): (usize, &[u64])| {
            let mut offsets = vec![0u64];
            for (index, &length) in lengths.iter().enumerate() {
                let end = offsets[index].checked_add(length);
                offsets.push(end.ok_or_else(|| invalid(level, "overflows".into()))?);
            }
            Ok(offsets)
        };
        let levels = levels.into_iter().enumerate();
        Self::new(
            levels
                .map(|(at, level)| offsets((at, level.as_ref())))
                .collect::<Result<_>>()?,
        )
    }

    /// The offsets of one level, from the little-endian `u64`s that formats store.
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
    pub fn row_ranges(&self, level: usize) -> Result<impl ExactSizeIterator<Item = Range<u64>>> {
        let Some([offsets, inner @ ..]) = self.levels().get(level..) else {
            return Err(invalid(level, "does not exist".into()));
        };
        let row = |offset| {
            inner
                .iter()
                .fold(offset, |offset, next| next[offset as usize])
        };
        Ok(offsets
            .windows(2)
            .map(move |pair| row(pair[0])..row(pair[1])))
    }

    pub(crate) fn check_shape(&self, shape: &[u64]) -> Result<()> {
        match (self.levels().len().checked_sub(1), shape.first()) {
            (None, _) => Ok(()),
            (Some(last), Some(&rows)) => check_end(self.levels(), last, rows, "the first dim"),
            (Some(last), None) => Err(invalid(last, "is laid over a scalar".into())),
        }
    }
}

fn check_end(levels: &[Vec<u64>], level: usize, expected: u64, what: &str) -> Result<()> {
    match levels[level].last() {
        Some(&end) if end != expected => Err(invalid(
            level,
            format!("ends at {end}, but {what} is {expected}"),
        )),
        _ => Ok(()),
    }
}

fn invalid(level: usize, reason: String) -> Error {
    ErrorKind::InvalidLod { level, reason }.into()
}
