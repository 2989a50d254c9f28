//! Seeded bytes that look random.

/// `len` bytes that look random, and are the same for the same seed.
pub fn noise(len: u64, seed: u64) -> Vec<u8> {
    let words = (0..).map(|index| scramble(seed ^ index));
    let bytes = words.flat_map(u64::to_le_bytes);
    bytes.take(len as usize).collect()
}

/// Spreads each bit of `key` over the whole word, with the multipliers of SplitMix64.
fn scramble(key: u64) -> u64 {
    let mut word = key.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    word ^= word >> 29;
    word.wrapping_mul(0xBF58_476D_1CE4_E5B9).rotate_left(32)
}
