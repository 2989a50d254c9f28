//! What must hold for any input. `tests/fuzz_cases.rs` runs this too, on the seeds and on every input
//! that once failed.

mod codecs;
mod meter;
pub mod repair;
mod seeds;
mod wires;

use std::sync::atomic::Ordering::Relaxed;

use varwire::Limits;
use varwire_compress::Codec;

use meter::{HELD_LEN, PEAK_LEN};
pub use seeds::seeds;

/// Panics unless the properties of `target` hold for `input`.
pub fn check(target: &str, input: &[u8]) {
    match target {
        "parts" => wires::parts(input),
        "brpc" => wires::brpc(input),
        "saved" => wires::saved(input),
        "program" => wires::program(input),
        "dist_attr" => wires::dist_attr(input),
        "frame" => wires::frame(&repair::frame(input)),
        _ => codecs::check(codecs_of(target), input),
    }
}

fn codecs_of(target: &str) -> &'static [Codec] {
    match target {
        "codec_lz4" => &[Codec::Lz4, Codec::Lz4Planes],
        "codec_fields" => &[Codec::Fields],
        "codec_sparse" => &[Codec::Sparse],
        "codec_integers" => &[Codec::Integers],
        _ => panic!("there is no target {target}"),
    }
}

/// Low enough that a length which escapes them shows in [`bounded`].
fn limits() -> Limits {
    let mut limits = Limits::default();
    (limits.max_header_len, limits.max_values_len) = (64 << 10, 256 << 10);
    (limits.max_variables, limits.max_mesh_ranks) = (256, 1024);
    limits
}

/// Runs one step of decoding, and checks the most that it holds against the limits and the input.
fn bounded<T>(input_len: usize, work: impl FnOnce() -> T) -> T {
    /// The allocation that tries whether there is room, and is freed at once.
    const TRIAL_LEN: usize = 1 << 20;
    let before = HELD_LEN.load(Relaxed);
    PEAK_LEN.store(before, Relaxed);
    let result = work();
    // Values, a copy of LoD offsets and the codecs' own memory, then what a parser makes of its input.
    let allowed = 4 * limits().max_values_len as usize + (1 << 20) + 128 * input_len;
    let peak_len = PEAK_LEN.load(Relaxed) - before;
    assert!(
        peak_len <= allowed + TRIAL_LEN,
        "{peak_len} bytes were held for {input_len}"
    );
    result
}
