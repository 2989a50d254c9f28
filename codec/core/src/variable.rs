//! A description together with its values.

use std::borrow::Cow;
use std::ops::Deref;

use crate::buffer::typed;
use crate::{
    Buffer, Bytes, Description, Element, ErrorKind, Layout, Lent, Lod, Result, Sharding, Writable,
};

/// A [`Description`] and values of exactly the size that it calls for.
///
/// It dereferences to its description, so `variable.shape()` works. Equality compares bytes: a NaN
/// equals itself, and 0.0 differs from -0.0.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable<S = Buffer> {
    pub(crate) description: Description,
    pub(crate) storage: S,
}

/// Memory that can hold a variable's values, on the host or elsewhere.
pub trait Storage {
    /// The size of the values.
    fn byte_len(&self) -> u64;

    /// If the values are a slice of something larger and have at most `max_len` bytes, copies them
    /// so that the larger thing can be freed.
    ///
    /// # Errors
    /// Fails if there is no memory for the copy.
    fn detach(&mut self, max_len: u64) -> Result<()> {
        let _ = max_len;
        Ok(())
    }
}

impl Storage for Buffer {
    #[inline]
    fn byte_len(&self) -> u64 {
        self.len() as u64
    }

    fn detach(&mut self, max_len: u64) -> Result<()> {
        Buffer::detach(self, max_len)
    }
}

impl<S: Storage> Variable<S> {
    /// Joins a description and values.
    ///
    /// # Errors
    /// [`ErrorKind::LengthMismatch`] if their sizes differ.
    #[inline]
    pub fn new(description: Description, storage: S) -> Result<Self> {
        let expected = description.byte_len();
        let found = storage.byte_len();
        if found != expected {
            return Err(ErrorKind::LengthMismatch { expected, found }.into());
        }
        Ok(Self {
            description,
            storage,
        })
    }

    pub(crate) fn detach(&mut self, max_len: u64) -> Result<()> {
        self.description.detach(max_len)?;
        self.storage.detach(max_len)
    }
}

impl<S> Variable<S> {
    /// The same values as a LoD tensor.
    ///
    /// # Errors
    /// As [`Description::with_lod`].
    pub fn with_lod(self, lod: Lod) -> Result<Self> {
        Ok(Self {
            description: self.description.with_lod(lod)?,
            ..self
        })
    }

    /// The same values as selected rows: one id for each index of the first dim.
    ///
    /// # Errors
    /// As [`Description::with_rows`].
    pub fn with_rows(self, height: u64, ids: Vec<i64>) -> Result<Self> {
        Ok(Self {
            description: self.description.with_rows(height, ids.into())?,
            ..self
        })
    }

    /// The same values as the shard that `rank` holds of a tensor of `global_shape`.
    ///
    /// # Errors
    /// As [`Description::with_dist`].
    pub fn with_dist(self, sharding: &Sharding, global_shape: &[u64], rank: u64) -> Result<Self> {
        Ok(Self {
            description: self.description.with_dist(sharding, global_shape, rank)?,
            ..self
        })
    }

    /// The same values with another layout.
    pub fn with_layout(self, layout: Layout) -> Self {
        Self {
            description: self.description.with_layout(layout),
            ..self
        }
    }

    /// Everything but the values.
    #[inline]
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// Where the values are.
    #[inline]
    pub fn storage(&self) -> &S {
        &self.storage
    }

    /// The description and the values.
    pub fn into_parts(self) -> (Description, S) {
        (self.description, self.storage)
    }
}

impl<S: AsRef<[u8]>> Variable<S> {
    /// The raw values: little-endian and row-major.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        self.storage.as_ref()
    }

    /// The values as `T`: borrowed when their address is aligned, and copied when it is not.
    ///
    /// # Errors
    /// Fails if `T` is not the dtype, if a bool's byte is above 1, or if memory runs out.
    pub fn values<T: Element>(&self) -> Result<Cow<'_, [T]>> {
        self.check_dtype(T::DTYPE)?;
        typed(self.bytes())
    }
}

impl<S: Writable> Variable<S> {
    /// The raw values for writing, copied first if they are shared.
    ///
    /// # Errors
    /// Fails if there is no memory for that copy.
    pub fn bytes_mut(&mut self) -> Result<&mut [u8]> {
        self.storage.writable()
    }

    /// The same tensor in lent memory, for calls that write in place. Shared values are copied first.
    ///
    /// # Errors
    /// Fails if there is no memory for that copy.
    pub fn lend(&mut self) -> Result<Variable<Lent<'_>>> {
        let description = self.description.clone();
        let mut lent = Lent::new(self.storage.writable()?);
        lent.owners_description = Some(&mut self.description);
        Variable::new(description, lent)
    }
}

impl Variable {
    /// A dense tensor that takes over `values` without a copy.
    ///
    /// # Errors
    /// Fails if the number of values is not the product of the dims.
    pub fn dense<T: Element>(shape: &[u64], values: Vec<T>) -> Result<Self> {
        Self::new(Description::new(T::DTYPE, shape)?, values.into())
    }

    /// A variable whose values are all zero bytes.
    ///
    /// # Errors
    /// Fails if memory runs out.
    pub fn zeroed(description: Description) -> Result<Self> {
        let storage = Buffer::zeroed(description.byte_len())?;
        Self::new(description, storage)
    }

    /// The values as `T` for writing, copied first if they are shared or misaligned.
    ///
    /// # Errors
    /// As [`values`](Self::values).
    pub fn values_mut<T: Element>(&mut self) -> Result<&mut [T]> {
        self.check_dtype(T::DTYPE)?;
        self.storage.typed_mut()
    }

    /// The values as a `Vec`. Numbers that came from one and are not shared give that one back.
    ///
    /// # Errors
    /// As [`values`](Self::values).
    pub fn into_vec<T: Element>(self) -> Result<Vec<T>> {
        self.check_dtype(T::DTYPE)?;
        self.storage.into_vec()
    }

    /// The sequences of a LoD level, 0 being the outermost, each as a plain dense tensor that
    /// shares these values.
    ///
    /// # Errors
    /// Fails if there is no such level, or if a sequence of sub-byte elements ends inside a byte.
    pub fn sequences(&self, level: usize) -> Result<impl ExactSizeIterator<Item = Self>> {
        let ranges = self.lod().row_ranges(level)?;
        if self.dtype().is_sub_byte() {
            for rows in self.lod().row_ranges(level)? {
                self.dtype().len_of(rows.end * self.row_element_count())?;
            }
        }

        // Slices of a `Bytes` share one owner, where each slice of the storage would allocate one.
        let values = self.storage.to_bytes();
        Ok(ranges.map(move |rows| {
            let start = self.rows_len(rows.start) as usize;
            let end = self.rows_len(rows.end) as usize;
            Self {
                description: self.fewer_rows(rows.end - rows.start),
                storage: values.slice(start..end).into(),
            }
        }))
    }

    /// A variable whose values are the next bytes of `input`, which must hold them and
    /// `trailer_len` more. Those are passed over.
    #[doc(hidden)]
    #[inline(always)]
    pub fn split_from(description: Description, input: &mut Bytes, trailer_len: usize) -> Self {
        let len = description.byte_len() as usize;
        // Moving the last of the input spares two atomic operations.
        let mut values = if input.len() == len + trailer_len {
            std::mem::take(input)
        } else {
            input.split_to(len + trailer_len)
        };
        values.truncate(len);
        Self {
            description,
            storage: values.into(),
        }
    }
}

impl<S> Deref for Variable<S> {
    type Target = Description;

    #[inline]
    fn deref(&self) -> &Description {
        &self.description
    }
}
