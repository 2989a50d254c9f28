//! Memory for small tensors. An allocation for each would take longer than decoding them.

use varwire::{Buffer, Name, Result, Variable};

use crate::memory::Region;

const MAX_TENSOR_LEN: u64 = 16 << 10;

/// A tensor keeps its whole slab alive.
const MAX_SLAB_LEN: usize = 256 << 10;

const ALIGNMENT: usize = 64;

pub struct Slab {
    /// What nothing has been given of the current allocation.
    unused: Region,
    /// What the tensors that are still to come may need.
    wanted_len: usize,
}

impl Slab {
    pub fn for_tensors(variables: &[(Name, Variable)]) -> Self {
        let small = variables
            .iter()
            .filter(|(_, variable)| Self::takes(variable));
        Self {
            unused: Region::sharing(Buffer::default()),
            wanted_len: small
                .map(|(_, variable)| padded_len(variable.bytes()))
                .sum(),
        }
    }

    pub fn takes(variable: &Variable) -> bool {
        (1..=MAX_TENSOR_LEN).contains(&variable.byte_len())
    }

    /// `values` are those of one of the tensors that it is for.
    pub fn copy_of(&mut self, values: &[u8]) -> Result<Region> {
        let len = padded_len(values);
        if self.unused.range().len() < len {
            self.unused =
                Region::owning(Buffer::zeroed(self.wanted_len.min(MAX_SLAB_LEN) as u64)?)?;
        }
        self.wanted_len -= len;

        let copy = self.unused.slice(0..values.len());
        self.unused = self.unused.slice(len..self.unused.range().len());
        // SAFETY: the memory is new, and this part of it has been given to nothing else.
        #[allow(unsafe_code)]
        unsafe { copy.bytes_mut() }.copy_from_slice(values);
        Ok(copy)
    }
}

fn padded_len(values: &[u8]) -> usize {
    values.len().next_multiple_of(ALIGNMENT)
}
