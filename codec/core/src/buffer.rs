//! Host memory that holds values or row ids.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, RangeBounds};
use std::sync::Arc;

use bytemuck::checked::{self, CheckedCastError};
use bytes::Bytes;

use crate::memory::{Aligned, Block, ITEM_LEN, check_headroom, try_with_capacity, zeroed_parts};
use crate::{Element, Error, ErrorKind, Result};

/// Bytes in host memory. A clone shares them, and the first write to shared bytes copies them.
///
/// A `Vec` of any [`Element`] becomes a buffer without a copy, and so does [`Bytes`]; wrap a
/// memory map or any other owner with [`Bytes::from_owner`].
#[derive(Clone)]
pub struct Buffer(Repr);

#[derive(Clone)]
enum Repr {
    /// A slice of memory that belongs to something else, such as a decoder's input. It is never
    /// written.
    Shared(Bytes),
    /// Memory that belongs to this buffer and its clones. The last of them can write to it.
    Owned(Arc<dyn Block>),
}

impl Buffer {
    /// `len` zero bytes, aligned to 64. Large buffers ask for huge pages.
    ///
    /// # Errors
    /// Fails if memory runs out.
    pub fn zeroed(len: u64) -> Result<Self> {
        Ok(Self::owned(Aligned::zeroed(len)?))
    }

    /// A [`zeroed`](Self::zeroed) buffer of each of these sizes. Neighbours share an allocation of
    /// some 32 MiB, so that all lie in huge pages, and it is freed with the last of them.
    #[doc(hidden)]
    pub fn zeroed_together(lens: &[u64]) -> Result<Vec<Self>> {
        let mut buffers = try_with_capacity(lens.len())?;
        zeroed_parts(lens, |part| {
            check_headroom(ITEM_LEN)?;
            buffers.push(Self::owned(part));
            Ok(())
        })?;
        Ok(buffers)
    }

    /// The bytes for writing. They are copied first, unless this buffer alone owns them.
    ///
    /// # Errors
    /// Fails if there is no memory for that copy.
    #[expect(clippy::missing_panics_doc, reason = "a fresh copy has one owner")]
    pub fn make_mut(&mut self) -> Result<&mut [u8]> {
        if self.block_mut().is_none() {
            *self = self.copy()?;
        }
        let block = self.block_mut().expect("a fresh copy has one owner");
        Ok(block.bytes_mut())
    }

    /// The bytes as [`Bytes`], without a copy.
    pub fn to_bytes(&self) -> Bytes {
        match &self.0 {
            Repr::Shared(bytes) => bytes.clone(),
            Repr::Owned(_) => Bytes::from_owner(self.clone()),
        }
    }

    /// Some of the bytes, without a copy. The slice keeps the whole buffer alive.
    ///
    /// # Panics
    /// If the range is reversed or reaches past the end.
    pub fn slice(&self, range: impl RangeBounds<usize>) -> Self {
        let bounds = (range.start_bound().cloned(), range.end_bound().cloned());
        // A clone of owned memory needs no allocation, and can be written again once it is alone.
        if self[bounds].len() == self.len() {
            return self.clone();
        }
        self.to_bytes().slice(bounds).into()
    }

    /// Readies the buffer to be overwritten with `len` bytes, and returns whether that was possible
    /// without allocating.
    #[doc(hidden)]
    pub fn refit(&mut self, len: usize) -> bool {
        self.block_mut().is_some_and(|block| block.refit(len))
    }

    pub(crate) fn is_owned(&self) -> bool {
        matches!(self.0, Repr::Owned(_))
    }

    /// Copies a slice of some other memory if it has at most `max_len` bytes.
    pub(crate) fn detach(&mut self, max_len: u64) -> Result<()> {
        if !self.is_owned() && self.len() as u64 <= max_len {
            *self = self.copy()?;
        }
        Ok(())
    }

    /// The bytes as elements for writing. They are copied if they are misaligned or shared.
    pub(crate) fn typed_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        if !self.as_ptr().cast::<T>().is_aligned() {
            *self = self.copy()?;
        }
        // This gives an error for an invalid bool, at which the cast below would panic.
        typed::<T>(self)?;
        Ok(checked::cast_slice_mut(self.make_mut()?))
    }

    /// The `Vec` that this buffer was made from if nothing shares it, and otherwise a copy.
    pub(crate) fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        if let Some(block) = self.block_mut()
            && let Some(original) = (block as &mut dyn Any).downcast_mut::<Vec<T>>()
        {
            return Ok(std::mem::take(original));
        }
        match typed::<T>(&self)? {
            Cow::Owned(values) => Ok(values),
            Cow::Borrowed(borrowed) => {
                let mut values = try_with_capacity(borrowed.len())?;
                values.extend_from_slice(borrowed);
                Ok(values)
            }
        }
    }

    fn owned(block: impl Block) -> Self {
        Self(Repr::Owned(Arc::new(block)))
    }

    /// The memory, if this buffer alone owns it.
    fn block_mut(&mut self) -> Option<&mut dyn Block> {
        match &mut self.0 {
            Repr::Shared(_) => None,
            Repr::Owned(block) => Arc::get_mut(block),
        }
    }

    fn copy(&self) -> Result<Self> {
        let mut block = Aligned::zeroed(self.len() as u64)?;
        block.bytes_mut().copy_from_slice(self);
        Ok(Self::owned(block))
    }
}

/// The bytes as elements, which they must be a whole number of. They are copied if they are
/// misaligned.
pub(crate) fn typed<T: Element>(bytes: &[u8]) -> Result<Cow<'_, [T]>> {
    debug_assert!(bytes.len().is_multiple_of(size_of::<T>()));
    match checked::try_cast_slice(bytes) {
        Ok(values) => Ok(Cow::Borrowed(values)),
        Err(CheckedCastError::InvalidBitPattern) => Err(invalid_bool(bytes)),
        // The bytes are misaligned. So `T` is not bool, and every bit pattern is a `T`.
        Err(CheckedCastError::PodCastError(_)) => {
            let elements = bytes.chunks_exact(size_of::<T>());
            let mut values = try_with_capacity(elements.len())?;
            values.extend(elements.map(checked::pod_read_unaligned::<T>));
            Ok(Cow::Owned(values))
        }
    }
}

/// The error that names the first byte that is not a bool. There must be one.
fn invalid_bool(bytes: &[u8]) -> Error {
    let index = bytes.iter().position(|&byte| byte > 1).unwrap_or_default();
    let byte = bytes[index];
    ErrorKind::InvalidBool { index, byte }.into()
}

impl Default for Buffer {
    #[inline]
    fn default() -> Self {
        Bytes::new().into()
    }
}

impl Deref for Buffer {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        match &self.0 {
            Repr::Shared(bytes) => bytes,
            Repr::Owned(block) => block.bytes(),
        }
    }
}

impl AsRef<[u8]> for Buffer {
    #[inline]
    fn as_ref(&self) -> &[u8] {
        self
    }
}

impl From<Bytes> for Buffer {
    #[inline]
    fn from(bytes: Bytes) -> Self {
        Self(Repr::Shared(bytes))
    }
}

impl<T: Element> From<Vec<T>> for Buffer {
    fn from(values: Vec<T>) -> Self {
        // Bools are held as bytes, since `make_mut` lets any byte be written.
        Self::owned(bytemuck::cast_vec::<T, T::Bits>(values))
    }
}

impl PartialEq for Buffer {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Buffer {}

impl fmt::Debug for Buffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const MAX_SHOWN_LEN: usize = 16;
        let len = self.len();
        let shown = &self[..len.min(MAX_SHOWN_LEN)];
        let more = if len > MAX_SHOWN_LEN { ".." } else { "" };
        write!(f, "Buffer({len} bytes: {shown:02x?}{more})")
    }
}
