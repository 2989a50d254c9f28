//! Host memory that holds values or row ids.

use std::{any::Any, borrow::Cow, fmt, ops::Deref, ops::RangeBounds, sync::Arc};

use bytemuck::checked;
use bytes::Bytes;

use crate::memory::try_with_capacity;
use crate::memory::{Aligned, Block};
use crate::{Element, Error, ErrorKind, Result};

/// Bytes in host memory. A clone shares them, and the first write to shared bytes copies them.
///
/// A `Vec` of any [`Element`] becomes a buffer without a copy, and so does [`Bytes`]; wrap a
/// memory map or any other owner with [`Bytes::from_owner`].
#[derive(Clone)]
pub struct Buffer(Repr);

#[derive(Clone)]
enum Repr {
    Shared(Bytes),
    Owned(Arc<dyn Block>),
}

impl Buffer {
    /// `len` zero bytes, aligned to 64. Large buffers ask for huge pages.
    pub fn zeroed(len: u64) -> Result<Self> {
        Ok(Self(Repr::Owned(Arc::new(Aligned::zeroed(len)?))))
    }

    /// The bytes for writing. They are copied first, unless this buffer alone owns them.
    pub fn make_mut(&mut self) -> Result<&mut [u8]> {
        if self.block_mut().is_none() {
            *self = self.copy()?;
        }
        Ok(self
            .block_mut()
            .expect("a fresh copy has one owner")
            .bytes_mut())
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

    /// The length must be a multiple of `T`'s size.
    pub(crate) fn typed<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        match checked::try_cast_slice(self) {
            Ok(values) => Ok(Cow::Borrowed(values)),
            Err(checked::CheckedCastError::InvalidBitPattern) => Err(self.invalid_bool()),
            // Misaligned, so `T` is not bool, and every bit pattern is a `T`.
            Err(_) => {
                let elements = self.chunks_exact(size_of::<T>());
                let mut values = try_with_capacity(elements.len())?;
                values.extend(elements.map(checked::pod_read_unaligned::<T>));
                Ok(Cow::Owned(values))
            }
        }
    }

    pub(crate) fn typed_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        if !self.as_ptr().cast::<T>().is_aligned() {
            *self = self.copy()?;
        }
        self.typed::<T>()?;
        Ok(checked::cast_slice_mut(self.make_mut()?))
    }

    pub(crate) fn into_vec<T: Element>(mut self) -> Result<Vec<T>> {
        let original = self
            .block_mut()
            .and_then(|block| (block as &mut dyn Any).downcast_mut());
        if let Some(original) = original {
            return Ok(std::mem::take(original));
        }
        match self.typed::<T>()? {
            Cow::Owned(values) => Ok(values),
            Cow::Borrowed(borrowed) => {
                let mut values = try_with_capacity(borrowed.len())?;
                values.extend_from_slice(borrowed);
                Ok(values)
            }
        }
    }

    fn block_mut(&mut self) -> Option<&mut dyn Block> {
        match &mut self.0 {
            Repr::Shared(_) => None,
            Repr::Owned(block) => Arc::get_mut(block),
        }
    }

    fn copy(&self) -> Result<Self> {
        let mut block = Aligned::zeroed(self.len() as u64)?;
        block.bytes_mut().copy_from_slice(self);
        Ok(Self(Repr::Owned(Arc::new(block))))
    }

    fn invalid_bool(&self) -> Error {
        let index = self.iter().position(|&byte| byte > 1).unwrap_or_default();
        ErrorKind::InvalidBool {
            index,
            byte: self[index],
        }
        .into()
    }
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
        Self(Repr::Owned(Arc::new(bytemuck::cast_vec::<T, T::Bits>(
            values,
        ))))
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
        let more = if self.len() > 16 { ".." } else { "" };
        write!(
            f,
            "Buffer({} bytes: {:02x?}{more})",
            self.len(),
            &self[..self.len().min(16)]
        )
    }
}
