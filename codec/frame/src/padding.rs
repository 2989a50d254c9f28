//! The zero bytes that keep sections aligned.

use varwire_core::{Error, Result};

/// Sections and frames start at multiples of this.
pub(crate) const ALIGNMENT: usize = 64;

/// The size of the padding that follows `len` bytes.
#[inline]
pub(crate) fn padding_len(len: u64) -> usize {
    // In two's complement, the low bits of `-len` are its distance to the next multiple.
    (len.wrapping_neg() % ALIGNMENT as u64) as usize
}

/// Fails at the first byte of `padding` that is not zero. `offset` is where the padding starts.
#[inline]
pub(crate) fn check_padding(padding: &[u8], offset: u64) -> Result<()> {
    // Without an early exit, this loop compiles to vector instructions.
    let mut set_bits = 0;
    for byte in padding {
        set_bits |= byte;
    }
    if set_bits == 0 {
        return Ok(());
    }
    let zeros_len = padding.iter().take_while(|&&byte| byte == 0).count();
    Err(Error::malformed("padding is not zero").at(offset + zeros_len as u64))
}
