//! What `varwire convert` keeps, what it drops only on request, and how it compresses.

use std::ops::Range;

use serde_json::json;
use varwire::frame::{self, Compression};
use varwire::{DType, Lod, Message};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{assert_includes, encode, expected, message, ramp, vector, vector_path};

use crate::harness::{Folder, Run, convert_bytes, crc32_hex, frame_bytes, inspect_bytes};

/// Takes a golden vector to a compressed frame, and from there to a file with `extension`.
fn assert_survives_a_frame(path: &str, extension: &str) {
    let folder = Folder::new();
    let original = vector_path(path);
    let back = format!("a.{extension}");

    let mut to_frame = folder.tool("convert --compress auto");
    to_frame.args([&original, "a.vwf"]).run().succeeds();
    let mut from_frame = folder.tool("convert --any-dtype");
    from_frame.args(["a.vwf", &back]).run().succeeds();

    assert_eq!(folder.read(&back), vector(path), "{path}");
    let diff = folder.tool("diff a.vwf").arg(&original).run().succeeds();
    assert_eq!(diff.text(), "", "{path}");
}

#[test]
fn every_paddle_vector_goes_to_a_frame_and_back() {
    for (path, _) in expected("paddle", "brpc/") {
        assert_survives_a_frame(&path, "brpc");
    }
    for (path, _) in expected("paddle", "saved/") {
        assert_survives_a_frame(&path, "pdiparams");
    }
    assert_survives_a_frame("paddle/pir/model.pdiparams", "pdiparams");
}

#[test]
fn losing_more_than_an_envelope_needs_lossy() {
    struct Case {
        input: Vec<Message>,
        format: &'static str,
        /// How the tool words what the format cannot hold.
        loss: &'static str,
    }
    let plain = ramp(&[3]);
    let lod = Lod::from_lengths([[1, 2]]).unwrap();
    let with_lod = plain.clone().with_lod(lod).unwrap();
    let with_rows = plain.clone().with_rows(9, vec![4, 4, 0]).unwrap();
    let cases = [
        Case {
            input: vec![message("", [("a", with_lod)])],
            format: "safetensors",
            loss: r#"LoD, as in "a""#,
        },
        Case {
            input: vec![message("", [("a", with_rows.clone())])],
            format: "safetensors",
            loss: r#"row ids, as in "a""#,
        },
        Case {
            input: vec![message("", [("a", with_rows), ("b", ramp(&[1]))])],
            format: "pdiparams",
            loss: "row ids beside dense tensors",
        },
        Case {
            input: vec![message("", [("a", plain.clone())]); 2],
            format: "safetensors",
            loss: "further messages",
        },
    ];
    let only_values = json!({"kind": "dense", "lod": [], "crc32": crc32_hex(plain.bytes())});

    for case in cases {
        let folder = Folder::new();
        let frames: Vec<u8> = case.input.iter().flat_map(frame_bytes).collect();
        folder.write("in", &frames);
        let output = format!("out.{}", case.format);

        let refused = folder.run(&format!("convert in {output}"));
        refused.fails(case.loss).says("--lossy");
        assert_eq!(folder.names(), ["in"]);

        let lossy = folder.run(&format!("convert in {output} --lossy"));
        lossy.succeeds().says(&format!("dropped {}", case.loss));
        let variables = folder.run(&format!("inspect {output} --json")).variables();
        assert_includes(&variables[0], &only_values, case.loss);
    }
}

#[test]
fn lossy_does_not_allow_a_dtype_that_paddle_cannot_receive() {
    let bf16_call = vector("paddle/brpc/dtype_bf16.brpc");

    convert_bytes(&bf16_call, "--to brpc --lossy").fails("pass --any-dtype");
}

/// A message with 400,000 bytes of values, which every codec can shrink.
fn compressible() -> Message {
    let weights = tensor(Texture::Widened, DType::F32, 100_000, 0);
    message("m", [("w", weights)])
}

#[test]
fn a_frame_is_raw_unless_compression_is_asked_for() {
    let original = compressible();
    let encoder = frame::Encoder::with_compression(Compression::Auto);
    let compressed = encode(encoder, &original);

    let converted = convert_bytes(&compressed, "--to frame").succeeds();

    assert_eq!(converted.stdout, frame_bytes(&original));
}

#[test]
fn convert_prints_the_ratio_and_inspect_shows_the_codec() {
    /// What the frame takes besides its stored values.
    const OVERHEAD_LEN: Range<u64> = 1..300;
    let raw = frame_bytes(&compressible());
    let roundtrip = json!({
        "frame": "identical",
        "brpc": "identical",
        "pdiparams": "equal_values",
        "safetensors": "equal_values",
    });

    for (compression, codec) in [("none", "none"), ("lz4", "lz4-planes"), ("auto", "fields")] {
        let flags = format!("--to frame --compress {compression}");
        let converted = convert_bytes(&raw, &flags).succeeds();
        let frame_len = converted.stdout.len() as u64;

        let ratio_notice = format!("stored 400000 bytes in {frame_len}: ratio");
        let prints_ratio = converted.stderr.contains(&ratio_notice);
        assert_eq!(prints_ratio, compression != "none");

        let report = inspect_bytes(&converted.stdout, "--json --roundtrip");
        let variable = &report.variables()[0];
        let stored_len = variable["stored_bytes"].as_u64().unwrap();
        assert_eq!(variable["codecs"], json!([codec]));
        assert!(OVERHEAD_LEN.contains(&(frame_len - stored_len)));
        assert_eq!(report.json()["roundtrip"], roundtrip);

        let table = inspect_bytes(&converted.stdout, "").succeeds();
        assert!(table.text().contains(&format!("  {codec}  ")));
    }
}

#[test]
fn an_unknown_extension_or_compression_outside_a_frame_is_bad_usage() {
    let folder = Folder::new();
    let input = vector_path("paddle/brpc/sum.brpc");

    for (line, output) in [
        ("convert", "out.bin"),
        ("convert --compress auto", "out.brpc"),
    ] {
        let outcome = folder.tool(line).args([&input, output]).run();

        outcome.rejects_usage();
        assert!(folder.names().is_empty());
    }
}
