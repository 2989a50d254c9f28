//! What the AVX2 and the AVX-512 kernels share. Here `N` is the size of a vector in bytes.

use crate::level::Row;

/// `by_code_bits!(code_bits, function(arguments))` calls `function::<BITS>(arguments)` with `BITS`
/// equal to `code_bits`. With the size of a code as a constant, a loop over the rows of the grid is
/// unrolled, and each row's plane and shift are constants too.
macro_rules! by_code_bits {
    ($code_bits:expr, $function:ident $arguments:tt) => {
        match $code_bits {
            1 => $function::<1> $arguments,
            2 => $function::<2> $arguments,
            3 => $function::<3> $arguments,
            code_bits => {
                debug_assert_eq!(code_bits, 4);
                $function::<4> $arguments
            }
        }
    };
}
pub(super) use by_code_bits;

/// The whole vectors in `bytes`.
#[inline(always)]
pub(super) fn as_vectors<const N: usize>(bytes: &[u8]) -> &[[u8; N]] {
    bytes.as_chunks().0
}

/// The whole vectors in `bytes`, for writing.
#[inline(always)]
pub(super) fn as_vectors_mut<const N: usize>(bytes: &mut [u8]) -> &mut [[u8; N]] {
    bytes.as_chunks_mut().0
}

/// `N` floats of `W` bytes that are to be joined, with a vector of each field but the exponent.
pub(super) struct FloatGroup<'a, const W: usize, const N: usize> {
    /// Where the joined elements go.
    pub(super) out: &'a mut [[u8; W]; N],
    /// The sign of each element, above the top seven bits of its mantissa.
    pub(super) signs_and_mantissas: &'a [u8; N],
    /// Byte 1 of each f32. For bf16 it means nothing.
    pub(super) second_bytes: &'a [u8; N],
    /// Byte 0 of each f32. For bf16 it means nothing.
    pub(super) first_bytes: &'a [u8; N],
}

/// The groups of floats from the start of `row` on. `other_fields` are those after the exponent.
#[inline(always)]
pub(super) fn float_groups<'a, const W: usize, const N: usize>(
    row: &Row,
    other_fields: &[&'a [u8]],
    out: &'a mut [[u8; W]],
) -> impl Iterator<Item = FloatGroup<'a, W, N>> {
    let (outs, _) = out[row.start..].as_chunks_mut::<N>();
    let vectors_of = |field: usize| as_vectors::<N>(&other_fields[field][row.start..]);

    // A bf16 has only one other field. That stands in for the two that it lacks, so that one loop
    // serves both types. The stand-ins are never loaded.
    let signs_and_mantissas = vectors_of(0);
    let second_bytes = vectors_of(if W == 4 { 1 } else { 0 });
    let first_bytes = vectors_of(if W == 4 { 2 } else { 0 });

    // Zipped slices share one counter, and need no bounds checks.
    let zipped = outs
        .iter_mut()
        .zip(signs_and_mantissas)
        .zip(second_bytes)
        .zip(first_bytes);
    zipped.map(
        |(((out, signs_and_mantissas), second_bytes), first_bytes)| FloatGroup {
            out,
            signs_and_mantissas,
            second_bytes,
            first_bytes,
        },
    )
}
