//! Saved tensors: the records of Paddle's `SerializeToStream`, as in a `.pdiparams` file.
//!
//! A file is one message that ends where the input does. It has no envelope, no names and no count.
//! The names are in the program beside it, which the `program` feature reads.
//!
//! ```
//! use varwire_core::{Decoder, Encoder, Message, Variable};
//! use varwire_paddle::saved::{self, Record};
//!
//! let w = Variable::dense(&[2], vec![1f32, 2.0])?;
//! let file = saved::Encoder::new().encode(&Message::new("").with("w", w.clone())?)?;
//! let message = saved::Decoder::new(Record::Dense).decode(file.into_bytes()?)?;
//! assert_eq!(message.get("0"), Some(&w));
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod decoder;
mod encoder;
mod front;
pub(crate) mod tensor_desc;

pub use decoder::Decoder;
pub use encoder::Encoder;

use varwire_core::{DType, Name};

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
}

/// Whether variables of these names are in the order of a file: by name, bytewise, or numbered from
/// 0 as a [`Decoder`] numbers them.
#[doc(hidden)]
pub fn is_ordered<'a>(names: impl Iterator<Item = &'a Name> + Clone) -> bool {
    names.clone().is_sorted()
        || names
            .zip(0u64..)
            .all(|(name, number)| **name == number.to_string())
}
