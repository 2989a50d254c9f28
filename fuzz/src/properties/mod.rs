//! What must hold for any input, target by target.
//!
//! `tests/fuzz_cases.rs` compiles this module too, and runs it on the seeds and on every input that
//! once failed. Both crates provide `crate::repair`, which is `tests/src/repair.rs`.

mod bounds;
mod codecs;
mod decoding;
mod files;
mod frame;
mod meter;
mod paddle;
mod patch;
mod seeds;

use varwire_compress::Codec;

/// One fuzz target. A new one also needs a file in `fuzz_targets/` and an entry in `Cargo.toml`.
pub struct Target {
    /// The name of its program, and of its folders of inputs.
    pub name: &'static str,
    /// Panics unless the target's properties hold for the input.
    pub check: fn(&[u8]),
    /// Makes the inputs that the fuzzer starts from.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

const TARGETS: &[Target] = &[
    Target {
        name: "parts",
        check: paddle::check_parts,
        seeds: seeds::parts,
    },
    Target {
        name: "brpc",
        check: paddle::check_brpc,
        seeds: seeds::brpc,
    },
    Target {
        name: "saved",
        check: paddle::check_saved,
        seeds: seeds::saved,
    },
    Target {
        name: "program",
        check: paddle::check_program,
        seeds: seeds::programs,
    },
    Target {
        name: "dist_attr",
        check: paddle::check_dist_attr,
        seeds: seeds::dist_attrs,
    },
    Target {
        name: "frame",
        check: frame::check,
        seeds: seeds::frames,
    },
    Target {
        name: "seal",
        check: files::check_seal,
        seeds: seeds::sealed_frames,
    },
    Target {
        name: "index",
        check: files::check_index,
        seeds: seeds::indexes,
    },
    Target {
        name: "npy",
        check: files::check_file,
        seeds: seeds::arrays,
    },
    Target {
        name: "safetensors",
        check: files::check_file,
        seeds: seeds::safetensors,
    },
    Target {
        name: "patch",
        check: patch::check,
        seeds: patch::seeds,
    },
    Target {
        name: "codec_lz4",
        check: |input| codecs::check(&[Codec::Lz4, Codec::Lz4Planes], input),
        seeds: || seeds::payloads(&[Codec::Lz4, Codec::Lz4Planes]),
    },
    Target {
        name: "codec_fields",
        check: |input| codecs::check(&[Codec::Fields], input),
        seeds: || seeds::payloads(&[Codec::Fields]),
    },
    Target {
        name: "codec_sparse",
        check: |input| codecs::check(&[Codec::Sparse], input),
        seeds: || seeds::payloads(&[Codec::Sparse]),
    },
    Target {
        name: "codec_integers",
        check: |input| codecs::check(&[Codec::Integers], input),
        seeds: || seeds::payloads(&[Codec::Integers]),
    },
];

impl Target {
    /// The target of this name.
    ///
    /// # Panics
    /// Panics if there is none.
    pub fn named(name: &str) -> &'static Self {
        let Some(target) = TARGETS.iter().find(|target| target.name == name) else {
            panic!("there is no target {name}");
        };
        target
    }
}
