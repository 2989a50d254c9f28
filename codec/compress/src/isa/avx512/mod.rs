//! The AVX-512 kernels. [`Isa`](super::Isa) says what each one does.
//!
//! They need the VBMI2 extension, which compacts or expands 64 bytes in one instruction. A vector
//! has 64 bytes, and a *lane* is one of its numbers: a byte, unless something else is said. A
//! comparison gives a `u64` with a bit for each lane. Most instructions that move bytes about treat
//! a vector as four separate *quarters* of 16 bytes.
//!
//! Apart from the non-temporal stores, the kernels touch memory only through checked slices. A
//! `cast` between an array and a vector compiles to an unaligned load or store.

mod floats;
mod levels;

// These two have no AVX-512 form of their own.
pub(super) use super::avx2::{nonzero_masks, vectorize};
pub(super) use floats::{join_floats, split_floats};
pub(super) use levels::{decode_level, encode_level};

/// The bytes in a vector.
const VECTOR_LEN: usize = 64;
