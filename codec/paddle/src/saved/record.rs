//! What a reader must be told about the records of a file, because the file does not say it.

use varwire_core::{DType, Description, Name, Result};

/// Which kind of record a file holds. Nothing in the file says so.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Record {
    /// Dense tensors, with or without LoD.
    Dense,
    /// Selected rows.
    SelectedRows,
}

/// What is known of a record from outside its file.
///
/// ```
/// use varwire_core::DType;
/// use varwire_paddle::saved::Parameter;
///
/// let weight = Parameter::new("w").with_dtype(DType::F32).with_shape([2, 3]);
/// assert_eq!(weight.dtype, Some(DType::F32));
/// assert_eq!(weight.shape, Some(vec![2, 3]));
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Parameter {
    /// The variable's name.
    pub name: Name,
    /// The dtype that the record must have, if that is known.
    pub dtype: Option<DType>,
    /// The shape that the record must have, if that is known.
    pub shape: Option<Vec<u64>>,
}

impl Parameter {
    /// A record of any dtype and shape.
    pub fn new(name: impl Into<Name>) -> Self {
        Self {
            name: name.into(),
            dtype: None,
            shape: None,
        }
    }

    /// This parameter, for a record that must have this [`dtype`](Self::dtype).
    pub fn with_dtype(mut self, dtype: DType) -> Self {
        self.dtype = Some(dtype);
        self
    }

    /// This parameter, for a record that must have this [`shape`](Self::shape).
    pub fn with_shape(mut self, shape: impl Into<Vec<u64>>) -> Self {
        self.shape = Some(shape.into());
        self
    }

    /// Fails unless a record has the dtype and the shape that are known for it.
    pub(super) fn check(&self, description: &Description) -> Result<()> {
        if let Some(dtype) = self.dtype {
            description.check_dtype(dtype)?;
        }
        if let Some(shape) = &self.shape {
            description.check_shape(shape)?;
        }
        Ok(())
    }
}
