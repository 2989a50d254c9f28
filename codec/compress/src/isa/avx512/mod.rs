//! The AVX-512 kernels, for CPUs with VBMI2, which compacts or expands 64 bytes in one instruction.
//! Apart from non-temporal stores, they touch memory only through checked slices.

mod floats;
mod levels;

use super::Ahead;
pub(super) use super::avx2::{nonzero_masks, run};
pub(super) use floats::{join_floats, split_floats};
pub(super) use levels::{decode_level, encode_level};

/// Two steps, since those are measured in vectors of 32. The encoders take only one for each vector,
/// and leave the rest to the CPU: at the full pace they waited on their own fetches, and lost 6%.
#[inline]
#[target_feature(enable = "avx2")]
fn step(ahead: &mut Ahead) {
    ahead.step();
    ahead.step();
}
