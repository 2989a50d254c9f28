//! The limits that the targets decode with, and the check that memory stays within them.

use std::sync::atomic::Ordering::Relaxed;

use varwire::Limits;

use super::meter::{HELD_LEN, PEAK_LEN};

/// The memory that a decoder may take whatever its input, such as the codecs' workspace.
const FIXED_LEN: usize = 1 << 20;

/// The allocation that tries whether there is room, and is freed at once.
const TRIAL_LEN: usize = 1 << 20;

/// How many bytes a parser may make of one byte of its input.
const MAX_EXPANSION: usize = 128;

/// Limits so low that a length which escapes them shows in [`bounded`].
pub fn limits() -> Limits {
    Limits::default()
        .with_max_header_len(64 << 10)
        .with_max_values_len(256 << 10)
        .with_max_variables(256)
        .with_max_mesh_ranks(1024)
}

/// Runs one step of decoding, and panics if it ever holds more memory than the limits and the
/// length of the input account for.
pub fn bounded<T>(input_len: usize, work: impl FnOnce() -> T) -> T {
    let held_before_len = HELD_LEN.load(Relaxed);
    PEAK_LEN.store(held_before_len, Relaxed);
    let result = work();
    let peak_len = PEAK_LEN.load(Relaxed) - held_before_len;

    // Besides the values, there may be a copy of the LoD offsets, and the codecs' buffers.
    let for_values_len = 4 * limits().max_values_len as usize;
    let allowed_len = for_values_len + FIXED_LEN + TRIAL_LEN + MAX_EXPANSION * input_len;
    assert!(
        peak_len <= allowed_len,
        "{peak_len} bytes were held for {input_len}"
    );
    result
}
