//! The instruction sets, and the kernels that are written for each by hand.
//!
//! Everything else is one portable source, which [`Isa::vectorize`] compiles a second time for AVX2.

mod ahead;
#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod scalar;

pub(crate) use ahead::Ahead;

use crate::symbols::{Block, Level, Table};

/// A set of instructions that this CPU is known to have. Every set gives the same bytes.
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

/// Calls the function of this name in the module of an instruction set.
macro_rules! dispatch {
    ($isa:expr, $kernel:ident $arguments:tt) => {
        match $isa.0 {
            Kind::Scalar => scalar::$kernel $arguments,
            #[cfg(target_arch = "x86_64")]
            #[allow(unsafe_code)]
            // SAFETY: only `all` makes this kind, after detecting the features that it needs.
            Kind::Avx2 => unsafe { avx2::$kernel $arguments },
            #[cfg(target_arch = "x86_64")]
            #[allow(unsafe_code)]
            // SAFETY: likewise.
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
            let has_wide =
                is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vbmi2");
            return &[Self::SCALAR, Self(Kind::Avx2), Self(Kind::Avx512)]
                [..2 + usize::from(has_wide)];
        }
        &[Self::SCALAR]
    }

    /// The fastest set that this CPU has.
    pub fn best() -> Self {
        Self::all().last().copied().unwrap_or(Self::SCALAR)
    }

    /// Runs `work`, compiled for this set as far as it is `#[inline(always)]`.
    #[inline(always)]
    pub(crate) fn vectorize<T>(self, work: impl FnOnce() -> T) -> T {
        dispatch!(self, run(work))
    }

    /// Writes the planes of the first `count` symbols' codes, `Row::MAX_LEN` apart. Symbols that `table`
    /// lacks get the highest code, and are copied to `escaped`. Returns how many they are.
    pub(crate) fn encode_level(
        self,
        symbols: &mut Block,
        count: usize,
        table: &Table,
        planes: &mut Block,
        escaped: &mut Block,
        ahead: &mut Ahead,
    ) -> usize {
        // The cells past the last code must be 0.
        symbols[count..count.next_multiple_of(8)].fill(table.symbols[0]);
        dispatch!(
            self,
            encode_level(symbols, count, table, planes, escaped, ahead)
        )
    }

    /// Writes a level's symbols to `out`, taking the next of `escaped` for each highest code.
    /// Returns how many of those it took.
    pub(crate) fn decode_level(self, level: &Level, escaped: &Block, out: &mut Block) -> usize {
        dispatch!(self, decode_level(level, escaped, out))
    }

    /// Splits the first so many bf16 or f32 elements into their `W` fields, and returns how many.
    /// The portable code in `fields` is its twin, and does the rest.
    pub(crate) fn split_floats<const W: usize>(
        self,
        elements: &[[u8; W]],
        fields: &mut [Block],
        ahead: &mut Ahead,
    ) -> usize {
        dispatch!(self, split_floats(elements, fields, ahead))
    }

    /// Whether [`join_floats`](Self::join_floats) takes `count` elements: if each row of their codes
    /// is whole vectors. Otherwise its twin does the work, which is the portable code in `fields`.
    pub(crate) fn joins_floats(self, count: usize) -> bool {
        self != Self::SCALAR && count.is_multiple_of(8 * 32)
    }

    /// [`decode_level`](Self::decode_level) of the exponents of bf16 or f32 elements, joined with
    /// their other fields on the way to `out`.
    ///
    /// # Safety
    /// If `streamed`, the stores bypass the cache, and this thread must drop a `Fence` before
    /// anything else touches `out`.
    #[allow(unsafe_code)]
    pub(crate) unsafe fn join_floats<const W: usize>(
        self,
        level: &Level,
        escaped: &Block,
        others: &[&[u8]],
        out: &mut [[u8; W]],
        streamed: bool,
        ahead: Ahead,
    ) -> usize {
        dispatch!(
            self,
            join_floats(level, escaped, others, out, streamed, ahead)
        )
    }

    /// Sets each bit of `masks` to whether the byte at its place in `flags` is other than zero.
    pub(crate) fn nonzero_masks(self, flags: &[[u8; 64]], masks: &mut [u64]) {
        dispatch!(self, nonzero_masks(flags, masks));
    }
}
