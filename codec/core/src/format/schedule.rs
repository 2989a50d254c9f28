//! Tracks which variable an encoder's next values belong to.

use smallvec::SmallVec;

use crate::{Error, ErrorKind, Name, Result};

/// The variables that were announced to an encoder, each with a `T` of the format's own, and how
/// far their values have come.
#[derive(Debug)]
pub struct Schedule<T = ()> {
    entries: SmallVec<[Entry<T>; 2]>,
    /// The number of variables that have been opened.
    opened_count: usize,
    /// The bytes that the last of those still lacks.
    missing_len: u64,
    is_started: bool,
}

#[derive(Debug)]
struct Entry<T> {
    name: Name,
    values_len: u64,
    extra: T,
}

impl<T> Schedule<T> {
    /// Abandons the message in progress.
    #[inline]
    pub fn reset(&mut self) {
        self.entries.clear();
        self.opened_count = 0;
        self.missing_len = 0;
        self.is_started = false;
    }

    /// Begins a message. Each variable comes with the length of its values, and its `T`.
    #[inline]
    pub fn start(&mut self, variables: impl Iterator<Item = (Name, u64, T)>) {
        self.reset();
        let entries = variables.map(|(name, values_len, extra)| Entry {
            name,
            values_len,
            extra,
        });
        self.entries.extend(entries);
        self.is_started = true;
    }

    /// If the open variable is complete and another follows, opens that one and gives its length.
    /// Call it until it returns `None`, after `start` and after each `take`.
    #[inline]
    pub fn open_next(&mut self) -> Option<(u64, &T)> {
        if self.missing_len > 0 {
            return None;
        }
        let entry = self.entries.get(self.opened_count)?;
        self.opened_count += 1;
        self.missing_len = entry.values_len;
        Some((entry.values_len, &entry.extra))
    }

    /// Accounts for `len` bytes of the open variable, and returns how many it still lacks.
    ///
    /// # Errors
    /// Fails if the variable lacks fewer than `len`, or if no message has been started.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<u64> {
        let len = len as u64;
        if len > self.missing_len || !self.is_started {
            return Err(self.mismatch(len));
        }
        self.missing_len -= len;
        Ok(self.missing_len)
    }

    /// Ends the message.
    ///
    /// # Errors
    /// Fails if values are missing, or if no message has been started.
    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        if self.missing_len > 0 || !self.is_started {
            return Err(self.mismatch(0));
        }
        self.reset();
        Ok(())
    }

    /// The error for a caller who ends the open variable after `more_len` further bytes.
    #[cold]
    fn mismatch(&self, more_len: u64) -> Error {
        if !self.is_started {
            return ErrorKind::Misuse("no message has been started").into();
        }
        let Some(open) = self.entries[..self.opened_count].last() else {
            return Error::from(ErrorKind::LengthMismatch {
                expected: 0,
                found: more_len,
            });
        };
        let taken_len = open.values_len - self.missing_len;
        let kind = ErrorKind::LengthMismatch {
            expected: open.values_len,
            found: taken_len.saturating_add(more_len),
        };
        Error::from(kind).in_variable(&open.name)
    }
}

impl<T> Default for Schedule<T> {
    #[inline]
    fn default() -> Self {
        Self {
            entries: SmallVec::new(),
            opened_count: 0,
            missing_len: 0,
            is_started: false,
        }
    }
}

/// When an encoder gets the values of a message, which decides how much it copies in one call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Delivery {
    /// With the outline, by [`Encoder::encode_into`](crate::Encoder::encode_into).
    AtOnce,
    /// After [`Encoder::start`](crate::Encoder::start), whose caller drains the output as it goes.
    Later,
}

impl Delivery {
    /// How many of `merged_len` bytes of small values the encoder is about to copy.
    #[inline]
    pub fn copied_now(self, merged_len: u64) -> u64 {
        match self {
            Self::AtOnce => merged_len,
            Self::Later => 0,
        }
    }
}
