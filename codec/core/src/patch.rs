//! What a patch says of itself. `format-spec/patch.md` specifies it, and `varwire-patch` makes and
//! applies its values.

use std::sync::Arc;

use crate::{DType, Description, Error, Result};

/// What a variable that is a *patch* does to the tensor of its name.
///
/// The variable itself has the dtype `u8` and one dim, and its values are the coded changes.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Patch {
    /// It changes some of the values, or none.
    Changes(Changes),
    /// The tensor no longer exists.
    Removal,
}

/// Which values a patch is for, and which it gives.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Changes(Arc<Parts>);

#[derive(Debug, PartialEq, Eq)]
struct Parts {
    tensor: Description,
    base_crc: u32,
    new_crc: u32,
    count: u64,
}

impl Changes {
    /// Fails unless `tensor` can be patched, and the rest fits it.
    #[doc(hidden)]
    pub fn new(tensor: Description, base_crc: u32, new_crc: u32, count: u64) -> Result<Self> {
        if !tensor.can_be_patched() {
            return Err(Error::unsupported(
                "a patch for LoD, selected rows or a patch",
            ));
        }
        let word_count = tensor.byte_len() / tensor.dtype().word_len() as u64;
        if count > word_count {
            return Err(Error::malformed(format!(
                "a patch changes {count} of {word_count} words"
            )));
        }
        // Otherwise nobody could tell whether the patch has been applied.
        if (count == 0) != (base_crc == new_crc) {
            return Err(Error::malformed(
                "a patch's checksums are equal only if it changes nothing",
            ));
        }
        Ok(Self(Arc::new(Parts {
            tensor,
            base_crc,
            new_crc,
            count,
        })))
    }

    /// The tensor that it is for, which is plain or a dist tensor.
    pub fn tensor(&self) -> &Description {
        &self.0.tensor
    }

    /// The CRC-32 of the values before, as zlib computes it.
    pub fn base_crc(&self) -> u32 {
        self.0.base_crc
    }

    /// The CRC-32 of the values after.
    pub fn new_crc(&self) -> u32 {
        self.0.new_crc
    }

    /// How many *words* change. A word is an element, but has at least one byte and at most four.
    pub fn count(&self) -> u64 {
        self.0.count
    }
}

impl DType {
    /// The size of the words that a patch changes.
    #[doc(hidden)]
    pub fn word_len(self) -> usize {
        self.element_len().clamp(1, 4)
    }
}
