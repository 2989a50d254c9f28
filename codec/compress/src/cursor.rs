//! Checked cursors over a payload.

/// The error says which rule a payload breaks.
pub(crate) type Decoded<T> = Result<T, &'static str>;

/// Why a whole payload cannot be decoded.
pub(crate) enum Fault {
    Invalid(&'static str),
    /// It holds a payload of a codec that this release does not know.
    Unknown(varwire_core::Error),
}

impl From<&'static str> for Fault {
    fn from(reason: &'static str) -> Self {
        Self::Invalid(reason)
    }
}

/// The unread part of a payload.
pub(crate) struct Source<'a>(pub(crate) &'a [u8]);

impl<'a> Source<'a> {
    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Decoded<&'a [u8]> {
        self.0.split_off(..len).ok_or("it ends early")
    }

    pub(crate) fn take_rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.0)
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Decoded<[u8; N]> {
        Ok(self.take(N)?.as_chunks().0[0])
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Decoded<u8> {
        Ok(self.take(1)?[0])
    }

    /// Reads an element width, and checks it against the decoded length.
    pub(crate) fn width(&mut self, decoded_len: usize) -> Decoded<usize> {
        match self.byte()? {
            width @ (1 | 2 | 4 | 8) => check_width(width.into(), decoded_len),
            _ => Err("the width is not 1, 2, 4 or 8"),
        }
    }
}

pub(crate) fn check_width(width: usize, decoded_len: usize) -> Decoded<usize> {
    decoded_len
        .is_multiple_of(width)
        .then_some(width)
        .ok_or("it is not whole elements")
}

/// A payload being written. Each method gives `None` when there is no room.
pub(crate) struct Sink<'a> {
    out: &'a mut [u8],
    len: usize,
}

impl<'a> Sink<'a> {
    pub(crate) fn new(out: &'a mut [u8]) -> Self {
        Self { out, len: 0 }
    }

    pub(crate) fn len(&self) -> usize {
        self.len
    }

    pub(crate) fn rewind(&mut self, len: usize) {
        self.len = len;
    }

    /// The room that is left. It may be scribbled on.
    #[inline]
    pub(crate) fn room(&mut self) -> &mut [u8] {
        &mut self.out[self.len..]
    }

    /// Appends the next `len` bytes of the room, and returns them.
    #[inline]
    pub(crate) fn claim(&mut self, len: usize) -> Option<&mut [u8]> {
        let claimed = self.out.get_mut(self.len..self.len + len)?;
        self.len += len;
        Some(claimed)
    }

    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.claim(bytes.len())
            .map(|claimed| claimed.copy_from_slice(bytes))
    }
}
