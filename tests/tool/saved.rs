//! Paddle's saved tensors, or `.pdiparams` files: how they open, and the order they are written in.
//!
//! Such a file is a run of records, one for each tensor. A record has no name, so its position is
//! all that identifies it. `programs.rs` tests where the names come from.

use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Map, Value, json};
use varwire::{DType, Layout};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{assert_includes, expected, message, ramp, skipped, vector, vector_path};

use crate::harness::{
    Folder, Run, convert_bytes, decode_frame, frame_bytes, one_float, record_values, save, tool,
};

#[test]
fn every_saved_tensor_is_recognised_by_its_content_and_named_after_its_file() {
    let roundtrip = json!({"pdiparams": "identical", "frame": "identical", "brpc": "identical"});

    for (path, meaning) in expected("paddle", "saved/") {
        let mut inspect = tool("inspect --json --roundtrip");
        let outcome = inspect.arg(vector_path(&path)).run();

        let report = outcome.json();
        let expected_report = json!({"format": "pdiparams", "messages": [meaning]});
        assert_includes(&report, &expected_report, &path);
        assert_includes(&report["roundtrip"], &roundtrip, &path);
        let (_folder, file_name) = path.rsplit_once('/').unwrap();
        assert_eq!(outcome.variable_names()[0], file_name);
    }
}

#[test]
fn every_saved_tensor_passes_unchanged_through_a_pipe() {
    for (path, _) in expected("paddle", "saved/") {
        let original = vector(&path);

        let converted = convert_bytes(&original, "--to pdiparams").succeeds();

        assert_eq!(converted.stdout, original, "{path}");
    }
}

#[test]
fn files_published_by_other_projects_open() {
    let Some(folder) = env::var_os("VARWIRE_PUBLIC_VECTORS").map(PathBuf::from) else {
        return skipped(
            "set VARWIRE_PUBLIC_VECTORS to a folder of published files and their expected.json",
        );
    };
    let expected_json = fs::read(folder.join("expected.json")).unwrap();
    let meanings: Map<String, Value> = serde_json::from_slice(&expected_json).unwrap();

    for (path, meaning) in meanings {
        let mut inspect = tool("inspect --json --roundtrip");
        let report = inspect.arg(folder.join(&path)).run().json();

        assert_includes(&report["messages"], &json!([meaning]), &path);
    }
}

#[test]
fn records_are_written_in_the_order_of_their_names() {
    let large = tensor(Texture::Noise, DType::F32, 3 << 20, 0);
    let named = [
        ("w_2", large.clone()),
        ("x", ramp(&[0, 4])),
        ("w_10", ramp(&[2])),
        ("a", ramp(&[]).with_layout(Layout::Nhwc)),
    ];
    let input = frame_bytes(&message("m", named));

    let saved = convert_bytes(&input, "--to pdiparams").succeeds();

    let notice = "varwire: dropped the envelope and the data layout and the names, \
        which pdiparams cannot hold\n";
    assert_eq!(saved.stderr, notice);

    // As text, "w_10" comes before "w_2".
    let numbered = [
        ("0", ramp(&[])),
        ("1", ramp(&[2])),
        ("2", large),
        ("3", ramp(&[0, 4])),
    ];
    let read_back = convert_bytes(&saved.stdout, "--to frame").succeeds();
    assert!(decode_frame(read_back.stdout) == message("", numbered));
}

#[test]
fn numbered_records_regain_their_order_after_another_tool_has_sorted_them() {
    let folder = Folder::of_fault("numbered-resaved");

    let converted = folder.run("convert resaved.safetensors back.pdiparams");

    converted.succeeds();
    let original = folder.read("original.pdiparams");
    assert_eq!(folder.read("back.pdiparams"), original);
    let diff = folder.run("diff resaved.safetensors original.pdiparams");
    diff.succeeds();
}

#[test]
fn numbered_records_keep_their_order_through_every_format() {
    let folder = Folder::of_fault("numbered-mixed-dtypes");
    let original = folder.read("original.pdiparams");

    for between in ["a.safetensors", "a.vwf", "a.brpc"] {
        let there = format!("convert original.pdiparams {between} --any-dtype");
        let back = format!("convert {between} back.pdiparams");
        folder.run(&there).succeeds();
        folder.run(&back).succeeds();

        assert_eq!(folder.read("back.pdiparams"), original, "{between}");
    }
}

#[test]
fn numbers_with_gaps_are_still_ordered_as_numbers() {
    let folder = Folder::new();
    let variables = [
        ("10", one_float(10.0)),
        ("2", one_float(2.0)),
        ("9", one_float(9.0)),
    ];

    save(&folder, &message("", variables), "m.pdiparams").succeeds();

    assert_eq!(record_values(&folder.read("m.pdiparams")), [2.0, 9.0, 10.0]);
}

#[test]
fn numbered_variables_among_named_ones_get_a_notice() {
    let variables = ["2", "10", "extra"].map(|name| (name, one_float(0.0)));

    let outcome = save(&Folder::new(), &message("", variables), "m.pdiparams");

    outcome.succeeds().says("10 before 2");
}

#[test]
fn captured_selected_rows_are_still_selected_rows_once_saved() {
    let folder = Folder::of_fault("saved-rows");

    folder.run("convert rows.brpc r.pdiparams").succeeds();

    let variables = folder.run("inspect r.pdiparams --json").variables();
    let expected = json!({"height": 100_000, "rows": [8]});
    assert_includes(&variables[0], &expected, "rows");
}

#[test]
fn selected_rows_are_not_taken_for_a_tensor_with_invalid_lod() {
    // Nothing marks the kind of a record, and these row ids could be read as lengths of LoD.
    let id_lists: [&[i64]; 8] = [&[], &[0], &[8], &[16], &[0, 0], &[0, 8], &[8, 8], &[4096]];
    let folder = Folder::new();

    for ids in id_lists {
        for height in [0, 1, 100_000] {
            let values = ramp(&[ids.len() as u64, 4]);
            let rows = values.with_rows(height, ids.to_vec()).unwrap();
            save(&folder, &message("", [("r", rows)]), "r.pdiparams").succeeds();

            let report = folder.run("inspect r.pdiparams --json --drop-invalid-lod");

            let expected = json!({"height": height, "rows": ids});
            assert_includes(&report.variables()[0], &expected, "rows");
        }
    }
}
