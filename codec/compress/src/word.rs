//! Elements as unsigned words of 1, 2, 4 or 8 bytes.

use varwire_core::DType;

/// The size of the words of `dtype`. A complex element is two words.
pub(crate) fn width_of(dtype: DType) -> usize {
    match dtype {
        DType::C64 => 4,
        DType::C128 => 8,
        _ => dtype.element_len(),
    }
}

#[inline(always)]
pub(crate) fn load<const W: usize>(bytes: &[u8; W]) -> u64 {
    let mut word = [0; 8];
    word[..W].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

#[inline(always)]
pub(crate) fn store<const W: usize>(word: u64) -> [u8; W] {
    word.to_le_bytes().as_chunks().0[0]
}

/// Calls a function whose const parameter is a width that is known only at run time.
macro_rules! by_width {
    ($width:expr, $function:ident $arguments:tt) => {
        match $width {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            _ => $function::<8> $arguments,
        }
    };
}
pub(crate) use by_width;
