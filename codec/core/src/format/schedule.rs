//! Tracks which variable an encoder's next values belong to.

use smallvec::SmallVec;

use crate::{Error, ErrorKind, Name, Result};

/// The variables that were announced to an encoder, each with a `T` of the format's own, and how
/// far their values have come.
#[derive(Debug)]
pub struct Schedule<T = ()> {
    entries: SmallVec<[(Name, u64, T); 2]>,
    /// The number of variables that have been opened.
    opened: usize,
    /// The bytes that the last of those still lacks.
    missing: u64,
    started: bool,
}

impl<T> Schedule<T> {
    /// Abandons the message in progress.
    #[inline]
    pub fn reset(&mut self) {
        self.entries.clear();
        (self.opened, self.missing, self.started) = (0, 0, false);
    }

    /// Begins a message with these names and value lengths.
    #[inline]
    pub fn start(&mut self, entries: impl Iterator<Item = (Name, u64, T)>) {
        self.reset();
        self.entries.extend(entries);
        self.started = true;
    }

    /// If the open variable is complete and another follows, opens that one and gives its length.
    /// Call it until it returns `None`, after `start` and after each `take`.
    #[inline]
    pub fn open_next(&mut self) -> Option<(u64, &T)> {
        let (_, len, extra) = self
            .entries
            .get(self.opened)
            .filter(|_| self.missing == 0)?;
        self.opened += 1;
        self.missing = *len;
        Some((*len, extra))
    }

    /// Accounts for `len` bytes of the open variable, and returns how many it still lacks.
    #[inline]
    pub fn take(&mut self, len: usize) -> Result<u64> {
        match self.missing.checked_sub(len as u64) {
            Some(missing) if self.started => self.missing = missing,
            _ => return Err(self.mismatch(len as u64)),
        }
        Ok(self.missing)
    }

    /// Ends the message. Fails if values are missing.
    #[inline]
    pub fn finish(&mut self) -> Result<()> {
        if self.missing > 0 || !self.started {
            return Err(self.mismatch(0));
        }
        self.reset();
        Ok(())
    }

    #[cold]
    fn mismatch(&self, more: u64) -> Error {
        match self.entries[..self.opened].last() {
            Some(&(ref name, expected, _)) => {
                let found = (expected - self.missing).saturating_add(more);
                Error::from(ErrorKind::LengthMismatch { expected, found }).in_variable(name)
            }
            None if self.started => ErrorKind::LengthMismatch {
                expected: 0,
                found: more,
            }
            .into(),
            None => ErrorKind::Misuse("no message has been started").into(),
        }
    }
}

impl<T> Default for Schedule<T> {
    #[inline]
    fn default() -> Self {
        Self {
            entries: SmallVec::new(),
            opened: 0,
            missing: 0,
            started: false,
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
