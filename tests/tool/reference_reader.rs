//! Checks the tool's frames with the Python reader in `format-spec/reference`, which shares no
//! code with the crates.

use std::process::Command;

use varwire::{DType, Message};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{assert_includes, expected, repo, vector};

use crate::harness::{Run, convert_bytes, frame_bytes, inspect_bytes};

/// One of the scripts in `format-spec/reference`.
fn reference(script: &str) -> Command {
    let mut command = Command::new("python3");
    // `-B` keeps Python from writing bytecode into the repository.
    command.arg("-B");
    command.arg(repo("format-spec/reference").join(script));
    command
}

/// Tensors of every dtype, with such varied values that every codec gets chosen.
fn varied_tensors() -> Message {
    let textures = [
        Texture::Weights,
        Texture::Widened,
        Texture::Sparse(30),
        Texture::Rising(1 << 40),
        Texture::Few(5),
        Texture::Repeats(9),
    ];

    let mut tensors = Message::new("textures");
    for texture in textures {
        for &dtype in DType::ALL_WITH_SUB_BYTE {
            // The Python reader is slow, so only one dtype gets long tensors.
            let element_count = if dtype == DType::BF16 { 35_000 } else { 1500 };
            let name = format!("{texture:?} {dtype}");
            let values = tensor(texture, dtype, element_count, 5);
            tensors.push(name, values).unwrap();
        }
    }
    tensors
}

#[test]
#[ignore = "needs Python"]
fn it_reads_the_golden_frames() {
    let outcome = reference("check_vectors.py").run().succeeds();

    assert!(outcome.text().ends_with(" 0 differences\n"));
}

#[test]
#[ignore = "needs Python"]
fn it_reads_what_the_tool_writes_with_each_compression() {
    let mut frames = frame_bytes(&varied_tensors()).to_vec();
    for (path, _) in expected("frame", "valid/") {
        frames.extend_from_slice(&vector(&path));
    }
    let our_report = inspect_bytes(&frames, "--json").json();

    for compression in ["none", "lz4", "auto", "none --sealed", "auto --sealed"] {
        let flags = format!("--to frame --compress {compression}");
        let converted = convert_bytes(&frames, &flags).succeeds();

        let mut reader = reference("read_frame.py");
        let their_report = reader.arg("-").run_with_input(&converted.stdout).json();

        assert_includes(&our_report, &their_report, compression);
    }
}

#[test]
#[ignore = "needs Python"]
fn it_applies_the_patches_that_the_tool_makes() {
    let folder = crate::patches::training_run();

    let mut applier = reference("apply_patch.py");
    let their_result = applier
        .args([folder.path("1.vwf"), folder.path("p2.vwf")])
        .run()
        .json();

    assert_includes(
        &folder.run("inspect 2.vwf --json").json(),
        &their_result,
        "the result",
    );
}
