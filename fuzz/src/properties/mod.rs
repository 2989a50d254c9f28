//! What must hold for any input. `tests/fuzz_cases.rs` runs this too, on the seeds and on every input
//! that once failed.

mod codecs;
pub mod repair;
mod seeds;
mod wires;

use std::alloc::System;

use stats_alloc::{INSTRUMENTED_SYSTEM, Region, StatsAlloc};
use varwire::Limits;
use varwire_compress::Codec;

pub use seeds::seeds;

#[global_allocator]
static ALLOCATOR: &StatsAlloc<System> = &INSTRUMENTED_SYSTEM;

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

/// Runs one step of decoding, and checks all that it allocates against the limits and the input.
fn bounded<T>(input_len: usize, work: impl FnOnce() -> T) -> T {
    let region = Region::new(ALLOCATOR);
    let result = work();
    // Values, a copy of LoD offsets and the codecs' own memory, then what a parser makes of its input.
    let allowed = 4 * limits().max_values_len as usize + (1 << 20) + 128 * input_len;
    let allocated = region.change().bytes_allocated;
    assert!(allocated <= allowed, "{allocated} bytes were allocated for {input_len}");
    result
}
