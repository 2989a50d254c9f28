//! The instruction sets, and the *kernels*: the inner loops that are written by hand for each set.
//!
//! Each kernel is a method of [`Isa`], which calls the function of the same name in [`scalar`],
//! `avx2` or `avx512`. The portable code defines the answer. It is the *twin* that a vector kernel
//! must equal byte for byte, and the unit tests hold the kernels to that.
//!
//! All other loops have one portable source, which [`Isa::vectorize`] compiles again for AVX2.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod prefetcher;
mod scalar;
#[cfg(test)]
mod tests;
#[cfg(target_arch = "x86_64")]
mod vectors;

pub(crate) use prefetcher::Prefetcher;

use crate::level::{Block, Level, MAX_SYMBOL_COUNT, ROW_COUNT, Table};

/// A set of instructions that this CPU is known to have. Every set gives the same bytes.
// The field is private, so that no one can name a set that has not been detected.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Isa(Kind);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Scalar,
    #[cfg(target_arch = "x86_64")]
    Avx2,
    #[cfg(target_arch = "x86_64")]
    Avx512,
}

/// How a decoder writes its output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stores {
    /// Through the cache, as usual.
    Cached,
    /// Around the cache, which saves reading each line before it is overwritten. Such stores must
    /// be followed by a fence before anything else touches their memory.
    NonTemporal,
}

impl Stores {
    #[inline]
    pub(crate) fn is_non_temporal(self) -> bool {
        self == Self::NonTemporal
    }
}

/// `dispatch!(isa, kernel(arguments))` calls `kernel` in the module of that instruction set.
macro_rules! dispatch {
    ($isa:expr, $kernel:ident $arguments:tt) => {
        match $isa.0 {
            Kind::Scalar => scalar::$kernel $arguments,
            #[cfg(target_arch = "x86_64")]
            #[allow(unsafe_code)]
            // SAFETY: only `Isa::all` makes this kind, after it has detected AVX2 and POPCNT.
            Kind::Avx2 => unsafe { avx2::$kernel $arguments },
            #[cfg(target_arch = "x86_64")]
            #[allow(unsafe_code)]
            // SAFETY: only `Isa::all` makes this kind, after it has detected those two and also
            // AVX-512 BW and VBMI2.
            Kind::Avx512 => unsafe { avx512::$kernel $arguments },
        }
    };
}

impl Isa {
    /// Portable code, which defines the answer.
    pub const SCALAR: Self = Self(Kind::Scalar);

    /// The sets that this CPU has, the fastest last.
    pub fn all() -> &'static [Self] {
        #[cfg(target_arch = "x86_64")]
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
            if is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2") {
                return &[Self::SCALAR, Self(Kind::Avx2), Self(Kind::Avx512)];
            }
            return &[Self::SCALAR, Self(Kind::Avx2)];
        }
        &[Self::SCALAR]
    }

    /// The fastest set that this CPU has.
    pub fn best() -> Self {
        Self::all().last().copied().unwrap_or(Self::SCALAR)
    }

    /// Runs `work` inside a function that is compiled for this set, so that the compiler may turn
    /// its loops into vector instructions. That reaches only what is inlined into the function, so
    /// `work` and all that it calls must be `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn vectorize<T>(self, work: impl FnOnce() -> T) -> T {
        dispatch!(self, vectorize(work))
    }

    /// Encodes the first `count` of `symbols` as one [level](crate::level), and returns how many of
    /// them it has escaped.
    ///
    /// The codes are packed into `planes`, where plane `p` starts at `p * MAX_COLUMN_COUNT`. Each
    /// symbol that `table` has no code for is appended to `escaped`. In all three blocks, the bytes
    /// past those that are in use may be overwritten.
    pub(crate) fn encode_level(
        self,
        symbols: &mut Block,
        count: usize,
        table: &Table,
        planes: &mut Block,
        escaped: &mut Block,
        prefetcher: &mut Prefetcher,
    ) -> usize {
        debug_assert!((1..=MAX_SYMBOL_COUNT).contains(&count));
        // The cells of the grid past the last code must be written as 0. The vector kernels code
        // the whole grid, so those cells are given the symbol whose code is 0.
        let cell_count = count.next_multiple_of(ROW_COUNT);
        symbols[count..cell_count].fill(table.symbols[0]);
        dispatch!(
            self,
            encode_level(symbols, count, table, planes, escaped, prefetcher)
        )
    }

    /// Writes the symbols of `level` to `out`, taking the next of `escaped` for each escape. The
    /// bytes of `out` after them may be overwritten.
    ///
    /// Returns how many escapes it met, which the caller must check. If there are more than the
    /// payload claims, the extra ones have been given stale bytes of `escaped`.
    pub(crate) fn decode_level(self, level: &Level, escaped: &Block, out: &mut Block) -> usize {
        dispatch!(self, decode_level(level, escaped, out))
    }

    /// Splits bf16 or f32 elements into their fields, of which there is one for each of their `W`
    /// bytes. It stops where the elements no longer fill a vector, and returns how many it has
    /// split. Its twin, which does the rest, is `split` in the layouts of the `fields` codec.
    pub(crate) fn split_floats<const W: usize>(
        self,
        elements: &[[u8; W]],
        fields: &mut [Block],
        prefetcher: &mut Prefetcher,
    ) -> usize {
        debug_assert!(W == 2 || W == 4);
        debug_assert!(elements.len() <= MAX_SYMBOL_COUNT);
        dispatch!(self, split_floats(elements, fields, prefetcher))
    }

    /// Whether [`join_floats`](Self::join_floats) can take `count` elements. It can if this set has
    /// vectors, and each row of the grid is a whole number of 32-byte vectors.
    pub(crate) fn can_join_floats(self, count: usize) -> bool {
        self != Self::SCALAR && count.is_multiple_of(ROW_COUNT * 32)
    }

    /// Decodes `level`, which holds the exponents of bf16 or f32 elements, and joins them with
    /// their `other_fields` on the way to `out`. Returns how many escapes it met.
    ///
    /// Its twin is [`decode_level`](Self::decode_level) followed by `join` in the layouts of the
    /// `fields` codec.
    ///
    /// # Safety
    /// [`can_join_floats`](Self::can_join_floats) must hold for the level's count, since the
    /// alignment of the stores depends on it. If they are non-temporal, this thread must drop a
    /// `Fence` before anything else touches `out`.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn join_floats<const W: usize>(
        self,
        level: &Level,
        escaped: &Block,
        other_fields: &[&[u8]],
        out: &mut [[u8; W]],
        stores: Stores,
        prefetcher: Prefetcher,
    ) -> usize {
        debug_assert!(W == 2 || W == 4);
        debug_assert!(self.can_join_floats(level.count));
        debug_assert_eq!(out.len(), level.count);
        debug_assert_eq!(other_fields.len(), W - 1);
        // The vector kernels ask what this function asks, so the caller's promise covers them.
        dispatch!(
            self,
            join_floats(level, escaped, other_fields, out, stores, prefetcher)
        )
    }

    /// Sets bit `i` of `masks[g]` if `flags[g][i]` is not zero, and clears it otherwise.
    pub(crate) fn nonzero_masks(self, flags: &[[u8; 64]], masks: &mut [u64]) {
        debug_assert_eq!(flags.len(), masks.len());
        dispatch!(self, nonzero_masks(flags, masks));
    }
}
