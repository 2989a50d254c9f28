//! Input that knows where it is in the stream.

use std::ops::{Deref, DerefMut};

use bytes::Bytes;

/// The unread part of some input, and its position in the whole stream.
///
/// It dereferences to the [`Bytes`], so consume them in any way that you like, always from the
/// front. The position follows.
///
/// ```
/// use varwire_core::{Bytes, format::Cursor};
///
/// let mut bytes = Bytes::from_static(b"header, values");
/// let mut input = Cursor::new(&mut bytes, 100);
/// let header = input.split_to(6);
/// assert_eq!(header, "header");
/// assert_eq!(input.position(), 106);
/// ```
#[derive(Debug)]
pub struct Cursor<'a> {
    unread: &'a mut Bytes,
    /// The position just past the last byte. Consuming bytes does not move it.
    end: u64,
}

impl<'a> Cursor<'a> {
    /// A cursor over `unread`, whose first byte is at `position` in the stream.
    #[inline]
    pub fn new(unread: &'a mut Bytes, position: u64) -> Self {
        let end = position + unread.len() as u64;
        Self { unread, end }
    }

    /// The position of the next byte in the stream.
    #[inline]
    pub fn position(&self) -> u64 {
        self.end - self.unread.len() as u64
    }
}

impl Deref for Cursor<'_> {
    type Target = Bytes;

    #[inline]
    fn deref(&self) -> &Bytes {
        self.unread
    }
}

impl DerefMut for Cursor<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Bytes {
        self.unread
    }
}
