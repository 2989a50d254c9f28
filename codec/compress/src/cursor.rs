//! Checked cursors over a payload: a [`Source`] to read one, and a [`Sink`] to write one.

/// The unread part of a payload.
pub(crate) struct Source<'a> {
    rest: &'a [u8],
}

impl<'a> Source<'a> {
    pub(crate) fn new(payload: &'a [u8]) -> Self {
        Self { rest: payload }
    }

    /// The bytes that are still unread.
    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    /// Reads the next `len` bytes.
    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> ReadResult<&'a [u8]> {
        self.rest.split_off(..len).ok_or(ENDS_EARLY)
    }

    /// Reads all the bytes that are left.
    pub(crate) fn take_rest(&mut self) -> &'a [u8] {
        std::mem::take(&mut self.rest)
    }

    /// Reads the next `N` bytes.
    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> ReadResult<[u8; N]> {
        let (array, rest) = self.rest.split_first_chunk().ok_or(ENDS_EARLY)?;
        self.rest = rest;
        Ok(*array)
    }

    /// Reads the next byte.
    #[inline]
    pub(crate) fn byte(&mut self) -> ReadResult<u8> {
        let [byte] = self.array()?;
        Ok(byte)
    }

    /// Reads the `width` of an element, and checks it against the chunk's length.
    pub(crate) fn take_width(&mut self, decoded_len: usize) -> ReadResult<usize> {
        let width = usize::from(self.byte()?);
        if !matches!(width, 1 | 2 | 4 | 8) {
            return Err("the width is not 1, 2, 4 or 8");
        }
        check_whole_elements(decoded_len, width)?;
        Ok(width)
    }
}

const ENDS_EARLY: &str = "it ends early";

/// Fails unless `decoded_len` bytes are a whole number of elements of `width` bytes.
pub(crate) fn check_whole_elements(decoded_len: usize, width: usize) -> ReadResult<()> {
    if !decoded_len.is_multiple_of(width) {
        return Err("it is not whole elements");
    }
    Ok(())
}

/// The result of reading part of a payload. The error says which rule the payload breaks.
pub(crate) type ReadResult<T> = Result<T, &'static str>;

/// Why a whole payload cannot be decoded.
pub(crate) enum Fault {
    /// It breaks a rule of its codec, and the text says which.
    Invalid(&'static str),
    /// It holds the payload of a codec that this release does not know.
    UnknownCodec(varwire_core::Error),
}

impl From<&'static str> for Fault {
    fn from(reason: &'static str) -> Self {
        Self::Invalid(reason)
    }
}

/// A payload being written into a buffer of fixed size. A method gives `None` if there is no room,
/// which is how an encoder learns that it cannot beat the length that it was given.
pub(crate) struct Sink<'a> {
    out: &'a mut [u8],
    len: usize,
}

impl<'a> Sink<'a> {
    pub(crate) fn new(out: &'a mut [u8]) -> Self {
        Self { out, len: 0 }
    }

    /// How many bytes have been written.
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Takes back everything after the first `len` bytes.
    pub(crate) fn truncate(&mut self, len: usize) {
        debug_assert!(len <= self.len);
        self.len = len;
    }

    /// The room that is left. What is written there joins the payload only once it is
    /// [claimed](Self::claim).
    #[inline]
    pub(crate) fn room(&mut self) -> &mut [u8] {
        &mut self.out[self.len..]
    }

    /// Adds the next `len` bytes of the room to the payload as they are, and returns them.
    #[inline]
    pub(crate) fn claim(&mut self, len: usize) -> Option<&mut [u8]> {
        let claimed = self.out.get_mut(self.len..self.len + len)?;
        self.len += len;
        Some(claimed)
    }

    /// Appends a copy of `bytes`.
    #[inline]
    pub(crate) fn put(&mut self, bytes: &[u8]) -> Option<()> {
        self.claim(bytes.len())?.copy_from_slice(bytes);
        Some(())
    }
}
