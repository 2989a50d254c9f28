//! Memory that others own, and that varwire fills where it is.

use std::fmt;

use bytemuck::Pod;

use crate::{Description, Element, Error, Readable, Result, Storage, Variable, Writable};

/// Host memory that its owner has lent for writing, such as a tensor of a live model.
///
/// A [`Buffer`](crate::Buffer) is copied when it is written while shared. Lent memory cannot be
/// shared, so it is written where it is or the call fails. It is only borrowed, so no error takes it
/// from its owner. A whole model is a [`Scope`](crate::Scope) of lent variables.
///
/// A target takes on the LoD or row ids of the values that fill it. Each call checks names, dtypes
/// and shapes before it writes. One that then fails on damaged or missing input leaves unspecified
/// bytes in its targets, unless it says otherwise.
///
/// ```
/// use varwire_core::Variable;
///
/// let mut weights = vec![1f32, 2.0];
/// Variable::lent(&[2], &mut weights)?.add(&Variable::dense(&[2], vec![10f32, 10.0])?)?;
/// assert_eq!(weights, [11.0, 12.0]);
/// # Ok::<(), varwire_core::Error>(())
/// ```
pub struct Lent<'a> {
    bytes: &'a mut [u8],
    /// That of the variable that has lent them, which must not keep the LoD of values that are gone.
    pub(crate) owners_description: Option<&'a mut Description>,
}

impl<'a> Lent<'a> {
    /// Lends these bytes. [`Variable::new`] gives them a description.
    pub fn new(bytes: &'a mut [u8]) -> Self {
        Self {
            bytes,
            owners_description: None,
        }
    }
}

impl<'a> Variable<Lent<'a>> {
    /// A dense tensor in the memory of `values`. Lend bools as bytes, since a peer can send any byte.
    ///
    /// # Errors
    /// Fails if the number of values is not the product of the dims.
    pub fn lent<T: Element + Pod>(shape: &[u64], values: &'a mut [T]) -> Result<Self> {
        let bytes = bytemuck::cast_slice_mut(values);
        Self::new(Description::new(T::DTYPE, shape)?, Lent::new(bytes))
    }

    /// [`bytes_mut`](Self::bytes_mut), which cannot fail for lent memory.
    #[doc(hidden)]
    pub fn lent_bytes(&mut self) -> &mut [u8] {
        self.storage.bytes
    }

    /// Takes on what values that have overwritten these say of themselves, such as their LoD.
    #[doc(hidden)]
    pub fn describe_as(&mut self, description: &Description) {
        assert_eq!(description.byte_len(), self.byte_len());
        let mut description = description.clone();
        // Which shard a tensor is, if any, is its owner's to say.
        if self.dist().is_none() && description.dist().is_some() {
            description = description.into_plain();
        }
        if let Some(owners) = &mut self.storage.owners_description {
            **owners = description.clone();
        }
        self.description = description;
    }
}

impl Description {
    /// Checks that the values of `incoming` can overwrite those of this tensor: they have its dtype
    /// and shape and, if it is a shard, are that same shard.
    #[doc(hidden)]
    pub fn check_takes(&self, incoming: &Self) -> Result<()> {
        if incoming.patch().is_some() {
            return Err(Error::unsupported("taking a patch for values"));
        }
        incoming.check_dtype(self.dtype())?;
        incoming.check_shape(self.shape())?;
        if self.dist().is_some() && self.dist() != incoming.dist() {
            return Err(Error::invalid_dist(
                "the values are not those of this shard",
            ));
        }
        Ok(())
    }
}

impl Storage for Lent<'_> {
    fn byte_len(&self) -> u64 {
        self.bytes.len() as u64
    }
}

impl Readable for Lent<'_> {
    fn copy_out(&self, offset: u64, out: &mut [u8]) {
        self.as_ref().copy_out(offset, out);
    }

    fn contiguous(&self) -> Option<&[u8]> {
        Some(self.bytes)
    }
}

impl Writable for Lent<'_> {
    fn writable(&mut self) -> Result<&mut [u8]> {
        Ok(self.bytes)
    }
}

impl AsRef<[u8]> for Lent<'_> {
    fn as_ref(&self) -> &[u8] {
        self.bytes
    }
}

impl fmt::Debug for Lent<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Lent({} bytes)", self.bytes.len())
    }
}
