//! Model folders as inputs: with an index, without one, and with a file for each of Paddle's variables.

use serde_json::{Value, json};
use varwire_tests::{message, ramp};

use crate::harness::{Folder, frame_bytes, tensor_of};

const INDEX: &str = "model.safetensors.index.json";
const SECOND_FILE: &str = "model-00002-of-00003.safetensors";

fn indexed() -> Folder {
    Folder::of_fault("safetensors-index")
}

fn edit_index(folder: &Folder, name: &str, file: Value) {
    let mut index: Value = serde_json::from_slice(&folder.read(INDEX)).unwrap();
    let weight_map = index["weight_map"].as_object_mut().unwrap();
    weight_map.insert(name.into(), file);
    folder.write(INDEX, index.to_string().as_bytes());
}

#[test]
fn an_index_or_its_folder_opens_as_one_model() {
    let folder = indexed();
    let with_mark = [b"\xEF\xBB\xBF\r\n", &folder.read(INDEX)[..]].concat();
    folder.write("renamed.json", &with_mark);
    // Some models have all their weights again in one file, which the index does not list.
    folder.copy(SECOND_FILE, "consolidated.safetensors");

    for input in [".", INDEX, "renamed.json"] {
        for command in ["ls", "inspect", "inspect --roundtrip"] {
            let report = folder.run(&format!("{command} {input} --json"));
            assert_eq!(report.variable_names(), ["t1", "t2", "t3"]);
            assert_eq!(report.json()["format"], "safetensors");
        }
    }
}

#[test]
fn a_numbered_set_needs_no_index_but_must_be_whole() {
    let folder = indexed();
    folder.remove(INDEX);
    assert_eq!(
        folder.run("ls . --json").variable_names(),
        ["t1", "t2", "t3"]
    );

    folder.remove(SECOND_FILE);
    folder.run("ls .").fails(SECOND_FILE);
}

#[test]
fn a_missing_file_or_tensor_is_named() {
    let folder = indexed();
    edit_index(&folder, "t4", json!(SECOND_FILE));
    folder
        .run("ls .")
        .fails(r#"variable "t4""#)
        .says(SECOND_FILE);

    folder.remove(SECOND_FILE);
    folder
        .run("ls .")
        .fails(&format!("missing [{SECOND_FILE}]"));
}

#[test]
fn a_tensor_that_the_index_omits_is_not_lost() {
    let folder = Folder::new();
    folder.write(
        "a.vwf",
        &frame_bytes(&message(
            "",
            [("listed", ramp(&[1])), ("omitted", ramp(&[1]))],
        )),
    );
    folder.write(
        "model.vwf.index.json",
        br#"{"weight_map": {"listed": "./a.vwf"}}"#,
    );

    let outcome = folder.run("ls . --json").says("does not list [omitted]");

    assert_eq!(outcome.variable_names(), ["listed", "omitted"]);
}

#[test]
fn the_index_decides_between_duplicates_and_verify_checks_both() {
    let folder = Folder::new();
    let part = |own_name, value: f32| {
        frame_bytes(&message(
            "",
            [(own_name, ramp(&[1])), ("tied", tensor_of(&[value; 16]))],
        ))
    };
    folder.write("m-1-of-2.vwf", &part("a", 1.0));
    folder.write("m-2-of-2.vwf", &part("b", 2.0));
    folder.run("ls .").fails(r#"variable "tied": both"#);

    for (file, value) in [("m-1-of-2.vwf", 1.0), ("m-2-of-2.vwf", 2.0)] {
        let index = json!({"weight_map": {"a": "m-1-of-2.vwf", "b": "m-2-of-2.vwf", "tied": file}});
        folder.write("m.vwf.index.json", index.to_string().as_bytes());
        assert_eq!(
            folder.load(".").get("tied"),
            Some(&tensor_of(&[value as f32; 16]))
        );
    }

    let mut damaged = folder.read("m-1-of-2.vwf");
    let offset = damaged.len() - 100;
    damaged[offset] ^= 1;
    folder.write("m-1-of-2.vwf", &damaged);
    folder.run("inspect .").succeeds();
    folder.run("verify .").fails("m-1-of-2.vwf");
}

#[test]
fn an_index_cannot_leave_its_folder() {
    let outside = indexed();
    let absolute = outside.path(SECOND_FILE);
    let sibling = format!(
        "../{}/{SECOND_FILE}",
        outside.as_ref().file_name().unwrap().display()
    );

    for path in [
        absolute.to_str().unwrap(),
        &sibling,
        &format!("sub/../{SECOND_FILE}"),
    ] {
        let folder = indexed();
        edit_index(&folder, "t2", json!(path));
        folder.run("ls .").fails("leaves the folder");
    }
}

#[test]
fn a_damaged_index_is_reported_as_one() {
    for (text, reason) in [
        (r#"{"weight_map": {"t1""#, "invalid index"),
        ("{}", "weight_map"),
        (r#"{"weight_map": {}}"#, "no tensors"),
    ] {
        let folder = indexed();
        folder.write(INDEX, text.as_bytes());
        folder.run("ls .").fails(reason).says(INDEX);
    }
}

#[test]
#[cfg(unix)]
fn the_links_of_a_hub_cache_are_followed() {
    let folder = indexed();
    let names = folder.names();
    folder.write("blobs/config", b"{}");
    folder.write("snapshot/.gitattributes", b"");
    folder.link("snapshot/config.json", "../blobs/config");
    for (number, name) in names.iter().enumerate() {
        std::fs::rename(folder.path(name), folder.path(format!("blobs/{number}"))).unwrap();
        folder.link(&format!("snapshot/{name}"), format!("../blobs/{number}"));
    }

    folder
        .run(&format!("convert snapshot/{INDEX} out/"))
        .succeeds();

    assert_eq!(folder.names_in("out"), ["config.json", "model.safetensors"]);
    assert!(!folder.path("out/config.json").is_symlink());
    assert_eq!(folder.load("out").variables().len(), 3);

    folder.remove("blobs/1");
    folder.run("ls snapshot").fails(SECOND_FILE);
}

#[test]
fn a_folder_without_one_clear_model_says_why() {
    let folder = Folder::new();
    folder.write("pytorch_model.bin", b"PK\x03\x04");
    folder.run("ls .").fails("zip archive");

    folder.write("a.vwf", &frame_bytes(&message("", [("w", ramp(&[1]))])));
    assert_eq!(folder.run("ls . --json").variable_names(), ["w"]);

    folder.copy("a.vwf", "b.vwf");
    folder
        .run("ls .")
        .fails("[a.vwf, b.vwf] could be the model");
}

#[test]
fn paddles_folders_open_as_one_model_with_or_without_their_program() {
    let cases = [
        ("file-per-variable", "model", ["a", "b"]),
        ("slash-in-name", "model", ["bn0/mean", "bn1/mean"]),
        ("paddle3-separate", ".", ["linear_0.b_0", "linear_0.w_0"]),
    ];
    for (case, input, names) in cases {
        let folder = Folder::of_fault(case);
        for flags in ["", "--no-program"] {
            let report = folder.run(&format!("inspect {input} --json {flags}"));

            assert_eq!(report.variable_names(), names);
            for (name, variable) in names.iter().zip(report.variables().as_array().unwrap()) {
                let alone = folder.run(&format!("inspect {input}/{name} --json"));
                assert_eq!(variable["crc32"], alone.variables()[0]["crc32"]);
            }
        }
    }
}

#[test]
fn a_variable_that_the_program_wants_must_be_there_and_whole() {
    let folder = Folder::of_fault("slash-in-name");
    let record = folder.read("model/bn1/mean");

    folder.write("model/bn1/mean", &record[..record.len() - 1]);
    folder.run("ls model").fails("bn1/mean").says("input ends");
    folder.write("model/bn1/mean", &[&[1], &record[1..]].concat());
    folder.run("ls model --no-program").fails("bn1/mean");
    folder.write("model/bn1/mean", b"");
    folder.run("ls model").fails("it is empty");
    folder
        .run("ls model --no-program")
        .succeeds()
        .says("passed over [bn1/mean]");
    folder.remove("model/bn1/mean");
    folder.run("ls model").fails("missing [bn1/mean]");
}

#[test]
fn a_name_in_a_program_cannot_leave_the_folder() {
    let folder = Folder::of_fault("slash-in-name");
    let mut program = folder.read("model/__model__");
    let start = program.windows(3).position(|word| word == b"bn1").unwrap();
    program[start..start + 3].copy_from_slice(b"../");
    folder.write("model/__model__", &program);

    folder.run("ls model").fails("leaves the folder");
}

#[test]
fn a_folder_of_combined_parameters_is_named_by_its_program() {
    for (case, file) in [
        ("model-and-params", "params"),
        ("no-format-metadata", "m.pdiparams"),
    ] {
        let folder = Folder::of_fault(case);

        let names = folder.run("ls . --json").variable_names();

        assert_eq!(
            names,
            folder
                .run(&format!("inspect {file} --json"))
                .variable_names()
        );
        assert_ne!(names[0], "0");
    }
}
