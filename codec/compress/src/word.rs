//! How the codecs see a dtype: as elements of 1, 2, 4 or 8 bytes, each handled as a `u64` word.
//!
//! That size is the `width` of the specification. Inner loops take it as a const parameter `W`.

use varwire_core::DType;
use varwire_core::number::Component;

/// The width at which the codecs see `dtype`: the size of its component, so that a complex number
/// counts as two elements. A component of any other size than 2, 4 or 8 bytes is seen as bytes.
pub(crate) fn width_of(dtype: DType) -> usize {
    match dtype.component().bits() {
        16 => 2,
        32 => 4,
        64 => 8,
        _ => 1,
    }
}

/// Whether each element, as the codecs see it, is one whole integer.
pub(crate) fn is_integer(dtype: DType) -> bool {
    match dtype.component() {
        Component::Unsigned { bits } | Component::Signed { bits } => {
            bits as usize == 8 * width_of(dtype)
        }
        _ => false,
    }
}

/// Whether the elements are floats of more than one byte.
pub(crate) fn is_wide_float(dtype: DType) -> bool {
    matches!(dtype.component(), Component::Float(_)) && width_of(dtype) > 1
}

/// The whole elements in `bytes`.
#[inline(always)]
pub(crate) fn as_elements<const W: usize>(bytes: &[u8]) -> &[[u8; W]] {
    bytes.as_chunks().0
}

/// The whole elements in `bytes`, for writing.
#[inline(always)]
pub(crate) fn as_elements_mut<const W: usize>(bytes: &mut [u8]) -> &mut [[u8; W]] {
    bytes.as_chunks_mut().0
}

/// A little-endian element as a word, whose higher bytes are zero.
#[inline(always)]
pub(crate) fn to_word<const W: usize>(element: &[u8; W]) -> u64 {
    let mut bytes = [0; 8];
    bytes[..W].copy_from_slice(element);
    u64::from_le_bytes(bytes)
}

/// The low `W` bytes of a word as a little-endian element.
#[inline(always)]
pub(crate) fn to_element<const W: usize>(word: u64) -> [u8; W] {
    as_elements(&word.to_le_bytes())[0]
}

/// `by_width!(width, function(arguments))` calls `function::<W>(arguments)` with `W` equal to
/// `width`. It turns a width that is known only at run time into a constant.
macro_rules! by_width {
    ($width:expr, $function:ident $arguments:tt) => {
        match $width {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            4 => $function::<4> $arguments,
            width => {
                debug_assert_eq!(width, 8);
                $function::<8> $arguments
            }
        }
    };
}
pub(crate) use by_width;
