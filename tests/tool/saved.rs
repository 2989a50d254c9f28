//! Saved tensors: which program names them, and the order that they are written in.

use std::fs;

use serde_json::{Value, json};
use varwire::{Message, Variable};
use varwire_tests::{assert_includes, message, ramp};

use crate::harness::{Folder, Outcome, frame_bytes, run_with};

fn variables(outcome: &Outcome) -> Vec<Value> {
    outcome.json()["messages"][0]["variables"]
        .as_array()
        .unwrap()
        .clone()
}

fn names(outcome: &Outcome) -> Vec<String> {
    variables(outcome)
        .iter()
        .map(|variable| variable["name"].as_str().unwrap().into())
        .collect()
}

fn scalar(value: f32) -> Variable {
    Variable::dense(&[1], vec![value]).unwrap()
}

/// A Paddle 3 program whose parameters are `f32` tensors of one element.
fn program(names: &[&str]) -> Vec<u8> {
    let tensor = json!({"TT": {"D": [{"#": "0.t_f32"}, [1]]}});
    let op = |name| json!({"#": "p", "A": [0, 1, 1, name], "OA": [1, 0, 1], "O": tensor});
    let ops: Vec<_> = names.iter().map(op).collect();
    let regions = json!([{"blocks": [{"ops": ops}]}]);
    json!({"base_code": {"magic": "pir"}, "program": {"regions": regions}})
        .to_string()
        .into()
}

/// Converts `message` to the file `name` in `folder`.
fn save(folder: &Folder, message: &Message, name: &str, flags: &[&str]) -> Outcome {
    run_with(
        folder.tool(&[&["convert", "-", name], flags].concat()),
        &frame_bytes(message),
    )
}

/// The only value of each record, in the order of the file.
fn record_values(folder: &Folder, name: &str) -> Vec<f32> {
    let file = folder.read(name);
    // A front of 24 bytes comes before each value.
    file.chunks(28)
        .map(|record| f32::from_le_bytes(record[24..].try_into().unwrap()))
        .collect()
}

#[test]
fn numbered_records_keep_their_order_through_every_format() {
    let folder = Folder::of_fault("numbered-resaved");
    folder
        .run(&["convert", "resaved.safetensors", "back.pdiparams"])
        .ok();
    assert_eq!(
        folder.read("back.pdiparams"),
        folder.read("original.pdiparams")
    );
    folder
        .run(&["diff", "resaved.safetensors", "original.pdiparams"])
        .ok();

    let folder = Folder::of_fault("numbered-mixed-dtypes");
    for between in ["a.safetensors", "a.vwf", "a.brpc"] {
        folder
            .run(&["convert", "original.pdiparams", between, "--any-dtype"])
            .ok();
        folder.run(&["convert", between, "back.pdiparams"]).ok();
        assert_eq!(
            folder.read("back.pdiparams"),
            folder.read("original.pdiparams"),
            "{between}"
        );
    }

    let with_gaps = message(
        "",
        [("10", scalar(10.0)), ("2", scalar(2.0)), ("9", scalar(9.0))],
    );
    save(&folder, &with_gaps, "gaps.pdiparams", &[]).ok();
    assert_eq!(record_values(&folder, "gaps.pdiparams"), [2.0, 9.0, 10.0]);
}

#[test]
fn writing_beside_a_program_obeys_it_or_fails() {
    let folder = Folder::of_fault("renamed-beside-program");
    folder
        .run(&["convert", "edited.safetensors", "m.pdiparams"])
        .fails("m.pdmodel wants \"a\"");
    assert_eq!(folder.names(), ["edited.safetensors", "m.pdmodel"]);
    folder
        .run(&[
            "convert",
            "edited.safetensors",
            "m.pdiparams",
            "--no-program",
        ])
        .ok();

    let folder = Folder::new();
    folder.write("m.json", &program(&["2", "10"]));
    let refused = [
        (
            message("", [("2", scalar(2.0))]),
            "wants 2 variables, not 1",
        ),
        (
            message("", [("2", ramp(&[2])), ("10", scalar(0.0))]),
            "2 is f32 [2] and not f32 [1]",
        ),
        (
            message(
                "",
                [("2", scalar(0.0)), ("10", scalar(0.0)), ("x", scalar(0.0))],
            ),
            "no parameter \"x\"",
        ),
    ];
    for (sent, reason) in refused {
        save(&folder, &sent, "m.pdiparams", &[]).fails(reason);
        assert_eq!(folder.names(), ["m.json"]);
    }
    // Paddle orders by name even where the names are numbers.
    let sent = message("", [("2", scalar(2.0)), ("10", scalar(10.0))]);
    assert!(
        save(&folder, &sent, "m.pdiparams", &[])
            .ok()
            .stderr
            .contains("m.json")
    );
    assert_eq!(record_values(&folder, "m.pdiparams"), [10.0, 2.0]);
    let report = folder
        .run(&["inspect", "m.pdiparams", "--json", "--roundtrip"])
        .json();
    assert_eq!(report["roundtrip"]["pdiparams"], "identical");

    // That program has its parameters, so another file in the folder is free of it.
    let other = message("", [("x", scalar(0.0))]);
    save(&folder, &other, "other.pdiparams", &[]).ok();
    save(&folder, &other, "other.pdiparams", &["--program", "m.json"]).fails("wants \"10\"");
}

#[test]
fn the_program_that_paddle_3_loads_wins_unless_another_is_given() {
    let folder = Folder::of_fault("stale-program");
    let inspect = |flags: &[&str]| {
        folder.run(&[&["inspect", "m.pdiparams", "--json", "--stats"], flags].concat())
    };
    let head = |outcome: &Outcome| {
        let head = variables(outcome)
            .into_iter()
            .find(|variable| variable["name"] == "head.w");
        head.unwrap()["stats"]["max"].clone()
    };
    assert_eq!(head(&inspect(&[])), 2.0);
    assert!(inspect(&[]).stderr.contains("the program m.json"));
    assert_eq!(head(&inspect(&["--program", "m.pdmodel"])), 1.0);
    assert_eq!(names(&inspect(&["--no-program"])), ["0", "1"]);
    inspect(&["--program", "absent.json"]).fails("absent.json");

    let from_pipe = folder.tool(&["inspect", "-", "--json", "--program", "m.json"]);
    assert_eq!(
        names(&run_with(from_pipe, &folder.read("m.pdiparams"))),
        ["head.w", "z_enc.w"]
    );

    // Where the newer one cannot be this file's, the older one is.
    folder.write("m.json", &program(&["a", "b", "c"]));
    assert_eq!(head(&inspect(&[])), 1.0);
    assert!(inspect(&[]).stderr.contains("the program m.pdmodel"));
}

#[test]
fn paddle_3_files_have_the_records_that_paddle_loads() {
    for case in ["paddle3-lstm", "paddle3-persistable-value"] {
        let folder = Folder::of_fault(case);
        let expected: Value =
            serde_json::from_slice(&folder.read("crc32-from-paddle.json")).unwrap();
        let found = variables(&folder.run(&["inspect", "m.pdiparams", "--json"]));
        let crcs = found
            .iter()
            .map(|found| (found["name"].as_str().unwrap(), found["crc32"].clone()));
        assert_eq!(Value::from_iter(crcs), expected);
    }

    let folder = Folder::of_fault("paddle3-combined");
    let all = variables(&folder.run(&["inspect", "m.pdiparams", "--json"]));
    assert_eq!(
        [&all[0]["name"], &all[1]["name"]],
        ["linear_0.b_0", "linear_0.w_0"]
    );
    // The other method's own file has its two parameters again.
    assert_eq!(
        all[2..],
        variables(&folder.run(&["inspect", "m.infer.pdiparams", "--json"]))
    );
}

#[test]
fn a_record_of_the_right_size_wins_over_its_program() {
    for (case, expected) in [
        (
            "quant-scalar-scale",
            json!({"name": "x@scale", "dtype": "f32", "shape": []}),
        ),
        (
            "quant-int8",
            json!({"name": "w", "dtype": "i8", "shape": [2]}),
        ),
        (
            "quant-fp16",
            json!({"name": "w", "dtype": "f16", "shape": [2]}),
        ),
    ] {
        let outcome = Folder::of_fault(case).run(&["inspect", "m.pdiparams", "--json"]);
        assert_includes(&variables(&outcome)[0], &expected, case);
        assert!(outcome.stderr.contains("the record wins"), "{case}");
    }

    // The first record is long enough to be passed over with a seek.
    let folder = Folder::new();
    save(
        &folder,
        &message("", [("a", ramp(&[100_000])), ("b", ramp(&[]))]),
        "m.pdiparams",
        &[],
    )
    .ok();
    let text = String::from_utf8(program(&["a", "b"])).unwrap();
    folder.write("m.json", text.replacen("[1]]", "[100,1000]]", 1).as_bytes());
    assert_eq!(
        names(&folder.run(&["inspect", "m.pdiparams", "--json"])),
        ["a", "b"]
    );
    folder.write("m.json", text.as_bytes());
    folder
        .run(&["inspect", "m.pdiparams"])
        .fails("shape [100000] where [1] is needed");
}

#[test]
fn the_one_program_in_a_folder_names_a_file_that_it_fits() {
    let found = Folder::of_fault("model-and-params").run(&["inspect", "params", "--json"]);
    assert_eq!(names(&found), ["a", "b"]);

    let folder = Folder::of_fault("other-stem");
    let inspect = || folder.run(&["inspect", "params.pdiparams", "--json"]);
    folder.write("config.json", b"{}");
    assert_eq!(names(&inspect()), ["a", "b"]);
    folder.write("second.json", &program(&["x", "y"]));
    assert_eq!(names(&inspect()), ["0", "1"]);
    fs::remove_file(folder.path("model.pdmodel")).unwrap();
    assert_eq!(names(&inspect()), ["x", "y"]);
    folder.write("second.json", &program(&["x", "y", "z"]));
    assert_eq!(names(&inspect()), ["0", "1"]);
    assert!(inspect().stderr.contains("not those of second.json"));
}

#[test]
#[cfg(unix)]
fn a_link_leads_to_the_program_beside_its_target() {
    let model = Folder::of_fault("renamed-beside-program");
    let folder = Folder::new();
    std::os::unix::fs::symlink(model.path("m.pdiparams"), folder.path("link.pdiparams")).unwrap();
    let edited = model.path("edited.safetensors");
    folder
        .run(&["convert", &edited, "link.pdiparams"])
        .fails("m.pdmodel wants \"a\"");

    let sent = message("", [("a", ramp(&[1])), ("b", ramp(&[2]))]);
    let model = Folder::of_fault("other-stem");
    std::os::unix::fs::symlink(model.path("params.pdiparams"), folder.path("p.pdiparams")).unwrap();
    assert_eq!(
        names(&folder.run(&["inspect", "p.pdiparams", "--json"])),
        ["a", "b"]
    );

    std::os::unix::fs::symlink("loop.pdiparams", folder.path("loop.pdiparams")).unwrap();
    save(&folder, &sent, "loop.pdiparams", &[]).fails("loop.pdiparams");
}

#[test]
fn a_damaged_program_is_not_replaced_by_a_stale_one() {
    let folder = Folder::of_fault("stale-program");
    let intact = folder.read("m.json");
    for len in [0, 200] {
        folder.write("m.json", &intact[..len]);
        folder
            .run(&["inspect", "m.pdiparams"])
            .fails("m.json: invalid JSON program");
    }
    folder.write("m.json", br#"{"loss": NaN}"#);
    assert!(
        folder
            .run(&["inspect", "m.pdiparams"])
            .ok()
            .stderr
            .contains("passed over")
    );
}

#[test]
fn numbered_variables_among_named_ones_get_a_notice() {
    let sent = message("", ["2", "10", "extra"].map(|name| (name, scalar(0.0))));
    let outcome = save(&Folder::new(), &sent, "m.pdiparams", &[]);
    assert!(outcome.ok().stderr.contains("10 before 2"));
}

#[test]
fn json_beside_a_file_is_a_program_another_document_or_bad_json() {
    let folder = Folder::of_fault("unrelated-json");
    let inspect = || folder.run(&["inspect", "m.pdiparams", "--json"]);
    assert_eq!(names(&inspect()), ["0", "1"]);
    assert!(inspect().stderr.contains("m.json is not a Paddle program"));
    for unrelated in [&b"[1, 2]"[..], br#"{"program": "train.py"}"#] {
        folder.write("m.json", unrelated);
        assert_eq!(names(&inspect()), ["0", "1"]);
    }
    for start in [&b"\n"[..], b"\r\n\t ", b"\xEF\xBB\xBF\n"] {
        folder.write("m.json", &[start, &program(&["a", "b"])].concat());
        assert_eq!(names(&inspect()), ["a", "b"]);
    }
    for bad in [
        &b""[..],
        b"\n{\"base_code\": ",
        b"<html>",
        br#"{"base_code": {}}"#,
    ] {
        folder.write("m.json", bad);
        inspect().fails("invalid JSON program");
    }
    let found = Folder::of_fault("json-leading-space").run(&["inspect", "m.pdiparams", "--json"]);
    assert_eq!(names(&found), ["a"]);
}

#[test]
fn selected_rows_are_not_taken_for_a_tensor_with_invalid_lod() {
    let folder = Folder::of_fault("saved-rows");
    folder.run(&["convert", "rows.brpc", "r.pdiparams"]).ok();
    let found = variables(&folder.run(&["inspect", "r.pdiparams", "--json"]));
    assert_includes(&found[0], &json!({"height": 100_000, "rows": [8]}), "rows");

    for ids in [
        vec![],
        vec![0],
        vec![8],
        vec![16],
        vec![0, 0],
        vec![0, 8],
        vec![8, 8],
        vec![4096],
    ] {
        for height in [0, 1, 100_000] {
            let rows = ramp(&[ids.len() as u64, 4])
                .with_rows(height, ids.clone())
                .unwrap();
            save(&folder, &message("", [("r", rows)]), "r.pdiparams", &[]).ok();
            let outcome = folder.run(&["inspect", "r.pdiparams", "--json", "--drop-invalid-lod"]);
            assert_includes(
                &variables(&outcome)[0],
                &json!({"height": height, "rows": ids}),
                "rows",
            );
        }
    }
}
