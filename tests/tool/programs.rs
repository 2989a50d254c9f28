//! Which program names the records of a `.pdiparams` file, and how the tool obeys it.
//!
//! A program is the graph of a Paddle model, and lists its parameters. Paddle 3 saves it as
//! `.json`, and earlier versions as `.pdmodel`. The records are in the order of the sorted names.

use serde_json::{Map, Value, json};
use varwire::Message;
use varwire_tests::{assert_includes, message, ramp, vector};

use crate::harness::{Folder, Outcome, Run, one_float, record_values, save};

/// A Paddle 3 program whose parameters are `f32` tensors of shape `[1]`.
fn program(names: &[&str]) -> Vec<u8> {
    let parameters: Vec<_> = names.iter().map(|name| parameter(name, &[1])).collect();
    program_of(&parameters)
}

fn program_of(operations: &[Value]) -> Vec<u8> {
    let program = json!({
        "base_code": {"magic": "pir"},
        "program": {"regions": [{"blocks": [{"ops": operations}]}]},
    });
    program.to_string().into()
}

/// The operation that declares an `f32` parameter, in the short keys that Paddle writes.
fn parameter(name: &str, shape: &[u64]) -> Value {
    let tensor_type = json!({"TT": {"D": [{"#": "0.t_f32"}, shape]}});
    json!({"#": "p", "A": [0, 1, 1, name], "OA": [1, 0, 1], "O": tensor_type})
}

/// Inspects the folder's `m.pdiparams`.
fn inspect(folder: &Folder) -> Outcome {
    folder.run("inspect m.pdiparams --json")
}

// A program with the same stem as the file.

/// A folder with the eight parameters of a model, as Paddle 3 saved them, without their program.
fn folder_with_golden_parameters() -> Folder {
    let folder = Folder::new();
    folder.write("model.pdiparams", &vector("paddle/pir/model.pdiparams"));
    folder
}

fn folder_with_golden_model() -> Folder {
    let folder = folder_with_golden_parameters();
    folder.write("model.json", &vector("paddle/pir/model.json"));
    folder
}

#[test]
fn without_a_program_records_are_numbered() {
    let folder = folder_with_golden_parameters();

    let outcome = folder.run("inspect model.pdiparams --json");

    let numbers = ["0", "1", "2", "3", "4", "5", "6", "7"];
    assert_eq!(outcome.variable_names(), numbers);
    outcome.says("no program beside it");
}

#[test]
fn the_program_beside_a_file_names_its_records() {
    let folder = folder_with_golden_model();

    let outcome = folder.run("inspect model.pdiparams --json");

    let sorted_by_bytes = [
        "Z",
        "a.b",
        "a_b",
        "eager_tmp_0",
        "eager_tmp_1",
        "w_10",
        "w_2",
        "é",
    ];
    assert_eq!(outcome.variable_names(), sorted_by_bytes);
}

#[test]
fn a_file_with_fewer_records_than_its_program_is_an_error() {
    const RECORD_LEN: usize = 32;
    let folder = folder_with_golden_model();
    let whole = folder.read("model.pdiparams");
    folder.write("model.pdiparams", &whole[..7 * RECORD_LEN]);

    folder
        .run("inspect model.pdiparams")
        .fails("7 records, but the program calls for 8")
        .says("model.json");
}

#[test]
fn paddle_3_files_have_the_records_that_paddle_loads() {
    for case in ["paddle3-lstm", "paddle3-persistable-value"] {
        let folder = Folder::of_fault(case);

        let mut crcs = Map::new();
        for variable in inspect(&folder).variables().as_array().unwrap() {
            let name = variable["name"].as_str().unwrap();
            crcs.insert(name.into(), variable["crc32"].clone());
        }

        let from_paddle = folder.read("crc32-from-paddle.json");
        let expected: Map<String, Value> = serde_json::from_slice(&from_paddle).unwrap();
        assert_eq!(crcs, expected, "{case}");
    }
}

#[test]
fn a_file_for_two_methods_has_the_parameters_of_both() {
    // The model was saved with a second method, `infer`, which also has a file of its own.
    let folder = Folder::of_fault("paddle3-combined");

    let combined = inspect(&folder).variables();
    let of_infer = folder.run("inspect m.infer.pdiparams --json").variables();

    let combined = combined.as_array().unwrap();
    assert_eq!(combined[0]["name"], "linear_0.b_0");
    assert_eq!(combined[1]["name"], "linear_0.w_0");
    assert_eq!(combined[2..], *of_infer.as_array().unwrap());
}

// A record that differs from what its program declares.

#[test]
fn a_quantised_record_wins_over_its_program() {
    let scale = json!({"name": "x@scale", "dtype": "f32", "shape": []});
    let int8_weight = json!({"name": "w", "dtype": "i8", "shape": [2]});
    let fp16_weight = json!({"name": "w", "dtype": "f16", "shape": [2]});

    for (case, expected) in [
        ("quant-scalar-scale", scale),
        ("quant-int8", int8_weight),
        ("quant-fp16", fp16_weight),
    ] {
        let outcome = inspect(&Folder::of_fault(case));

        assert_includes(&outcome.variables()[0], &expected, case);
        outcome.says("the record wins");
    }
}

#[test]
fn a_record_may_differ_from_its_program_in_shape_but_not_in_size() {
    // The first record is long enough to be passed over with a seek.
    let folder = Folder::new();
    let model = message("", [("a", ramp(&[100_000])), ("b", ramp(&[]))]);
    save(&folder, &model, "m.pdiparams").succeeds();

    let same_size = [parameter("a", &[100, 1000]), parameter("b", &[1])];
    folder.write("m.json", &program_of(&same_size));
    assert_eq!(inspect(&folder).variable_names(), ["a", "b"]);

    folder.write("m.json", &program(&["a", "b"]));
    let outcome = folder.run("inspect m.pdiparams");
    outcome.fails("shape [100000] where [1] is needed");
}

// A file with both a `.json` and a stale `.pdmodel`, which name its two records differently.

const HEAD_BY_JSON: f64 = 2.0;
const HEAD_BY_PDMODEL: f64 = 1.0;

/// The value of the record that is given the name `head.w`.
#[track_caller]
fn head_value(folder: &Folder, flags: &str) -> f64 {
    let outcome = folder.run(&format!("inspect m.pdiparams --json --stats {flags}"));
    let names = outcome.variable_names();
    let position = names.iter().position(|name| name == "head.w").unwrap();
    let stats = &outcome.variables()[position]["stats"];
    stats["max"].as_f64().unwrap()
}

#[test]
fn the_program_that_paddle_3_loads_wins() {
    let folder = Folder::of_fault("stale-program");

    assert_eq!(head_value(&folder, ""), HEAD_BY_JSON);
    inspect(&folder).says("the program m.json");
}

#[test]
fn the_older_program_is_used_if_the_newer_one_cannot_be_this_files() {
    let folder = Folder::of_fault("stale-program");
    folder.write("m.json", &program(&["a", "b", "c"]));

    assert_eq!(head_value(&folder, ""), HEAD_BY_PDMODEL);
    inspect(&folder).says("the program m.pdmodel");
}

#[test]
fn flags_choose_another_program_or_none() {
    let folder = Folder::of_fault("stale-program");

    assert_eq!(head_value(&folder, "--program m.pdmodel"), HEAD_BY_PDMODEL);

    let unnamed = folder.run("inspect m.pdiparams --json --no-program");
    assert_eq!(unnamed.variable_names(), ["0", "1"]);

    let absent = folder.run("inspect m.pdiparams --program absent.json");
    absent.fails("absent.json");
}

#[test]
fn a_given_program_names_records_that_come_through_a_pipe() {
    let folder = Folder::of_fault("stale-program");

    let mut inspect = folder.tool("inspect - --json --program m.json");
    let outcome = inspect.run_with_input(&folder.read("m.pdiparams"));

    assert_eq!(outcome.variable_names(), ["head.w", "z_enc.w"]);
}

#[test]
fn a_damaged_program_is_not_replaced_by_a_stale_one() {
    let folder = Folder::of_fault("stale-program");
    let intact = folder.read("m.json");

    for kept_len in [0, 200] {
        folder.write("m.json", &intact[..kept_len]);

        let outcome = folder.run("inspect m.pdiparams");

        outcome.fails("m.json: invalid JSON program");
    }
}

#[test]
fn a_log_that_is_not_strict_json_is_passed_over_for_the_older_program() {
    let folder = Folder::of_fault("stale-program");
    folder.write("m.json", br#"{"loss": NaN}"#);

    let outcome = folder.run("inspect m.pdiparams");

    outcome.succeeds().says("passed over");
}

// A `.json` beside the file, which need not be a program.

#[test]
fn an_unrelated_json_document_is_no_program() {
    let folder = Folder::of_fault("unrelated-json");

    let outcome = inspect(&folder).says("m.json is not a Paddle program");
    assert_eq!(outcome.variable_names(), ["0", "1"]);

    for unrelated in ["[1, 2]", r#"{"program": "train.py"}"#] {
        folder.write("m.json", unrelated.as_bytes());
        assert_eq!(inspect(&folder).variable_names(), ["0", "1"]);
    }
}

#[test]
fn a_program_may_start_with_whitespace_or_a_byte_order_mark() {
    let leading_space = Folder::of_fault("json-leading-space");
    assert_eq!(inspect(&leading_space).variable_names(), ["a"]);

    let folder = Folder::of_fault("unrelated-json");
    for start in ["\n", "\r\n\t ", "\u{feff}\n"] {
        let text = [start.as_bytes(), &program(&["a", "b"])].concat();
        folder.write("m.json", &text);
        assert_eq!(inspect(&folder).variable_names(), ["a", "b"]);
    }
}

#[test]
fn broken_json_is_an_error() {
    let folder = Folder::of_fault("unrelated-json");

    for broken in [
        "",
        "{",
        "\n{\"base_code\": ",
        "<html>",
        r#"{"base_code": {}}"#,
    ] {
        folder.write("m.json", broken.as_bytes());
        inspect(&folder).fails("invalid JSON program");
    }
}

// A program with another stem than the file.

#[test]
fn a_file_called_params_is_named_by_a_program_called_model() {
    let folder = Folder::of_fault("model-and-params");

    let outcome = folder.run("inspect params --json");

    assert_eq!(outcome.variable_names(), ["a", "b"]);
}

#[test]
fn a_program_of_another_stem_counts_only_if_it_is_the_one_in_its_folder() {
    // At first the one program is `model.pdmodel`.
    let folder = Folder::of_fault("other-stem");
    let inspect = || folder.run("inspect params.pdiparams --json");

    folder.write("config.json", b"{}");
    assert_eq!(inspect().variable_names(), ["a", "b"]);

    folder.write("second.json", &program(&["x", "y"]));
    assert_eq!(inspect().variable_names(), ["0", "1"]);

    folder.remove("model.pdmodel");
    assert_eq!(inspect().variable_names(), ["x", "y"]);
}

#[test]
fn a_program_of_another_stem_counts_only_if_it_fits() {
    let folder = Folder::of_fault("other-stem");
    folder.remove("model.pdmodel");
    folder.write("second.json", &program(&["x", "y", "z"]));

    let outcome = folder.run("inspect params.pdiparams --json");

    assert_eq!(outcome.variable_names(), ["0", "1"]);
    outcome.says("not those of second.json");
}

// Writing a file beside a program.

/// A folder with the program `m.json`, whose parameters are called `2` and `10`.
fn folder_with_program() -> Folder {
    let folder = Folder::new();
    folder.write("m.json", &program(&["2", "10"]));
    folder
}

/// The parameters of that program. Each holds the number in its name.
fn fitting_model() -> Message {
    message("", [("2", one_float(2.0)), ("10", one_float(10.0))])
}

#[test]
fn renamed_variables_are_written_beside_a_program_only_on_request() {
    let folder = Folder::of_fault("renamed-beside-program");
    let line = "convert edited.safetensors m.pdiparams";

    folder.run(line).fails(r#"m.pdmodel wants "a""#);
    assert_eq!(folder.names(), ["edited.safetensors", "m.pdmodel"]);

    folder.run(&format!("{line} --no-program")).succeeds();
}

#[test]
fn variables_that_do_not_fit_the_program_are_not_written() {
    let folder = folder_with_program();
    let too_few = message("", [("2", one_float(2.0))]);
    let wrong_shape = message("", [("2", ramp(&[2])), ("10", one_float(0.0))]);
    let too_many = fitting_model().with("x", one_float(0.0)).unwrap();

    for (model, reason) in [
        (too_few, "wants 2 variables, not 1"),
        (wrong_shape, "2 is f32 [2] and not f32 [1]"),
        (too_many, r#"no parameter "x""#),
    ] {
        save(&folder, &model, "m.pdiparams").fails(reason);
        assert_eq!(folder.names(), ["m.json"]);
    }
}

#[test]
fn beside_a_program_even_numbers_are_ordered_as_text() {
    let folder = folder_with_program();

    let outcome = save(&folder, &fitting_model(), "m.pdiparams");

    outcome.succeeds().says("m.json");
    assert_eq!(record_values(&folder.read("m.pdiparams")), [10.0, 2.0]);
    let report = folder.run("inspect m.pdiparams --json --roundtrip").json();
    assert_eq!(report["roundtrip"]["pdiparams"], "identical");
}

#[test]
fn a_program_that_has_its_parameters_binds_another_file_only_on_request() {
    let folder = folder_with_program();
    save(&folder, &fitting_model(), "m.pdiparams").succeeds();
    let other = message("", [("x", one_float(0.0))]);

    save(&folder, &other, "other.pdiparams").succeeds();
    save(&folder, &other, "other.pdiparams --program m.json").fails(r#"wants "10""#);
}

// A symbolic link, whose program is beside its target.

#[test]
#[cfg(unix)]
fn reading_through_a_link_finds_the_program_beside_its_target() {
    let model = Folder::of_fault("other-stem");
    let folder = Folder::new();
    folder.link("p.pdiparams", model.path("params.pdiparams"));

    let outcome = folder.run("inspect p.pdiparams --json");

    assert_eq!(outcome.variable_names(), ["a", "b"]);
}

#[test]
#[cfg(unix)]
fn writing_through_a_link_obeys_the_program_beside_its_target() {
    let model = Folder::of_fault("renamed-beside-program");
    let folder = Folder::new();
    folder.link("link.pdiparams", model.path("m.pdiparams"));

    let outcome = folder
        .tool("convert")
        .arg(model.path("edited.safetensors"))
        .arg("link.pdiparams")
        .run();

    outcome.fails(r#"m.pdmodel wants "a""#);
}

#[test]
#[cfg(unix)]
fn the_search_for_a_program_ends_at_a_link_to_itself() {
    let folder = Folder::new();
    folder.link("loop.pdiparams", "loop.pdiparams");
    let model = message("", [("a", ramp(&[1])), ("b", ramp(&[2]))]);

    save(&folder, &model, "loop.pdiparams").fails("loop.pdiparams");
}
