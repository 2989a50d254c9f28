//! NumPy's `.npy` files, as `tests/faults/make_npy.py` has NumPy write them.

use serde_json::{Value, json};
use varwire_tests::assert_includes;

use crate::harness::{Folder, inspect_bytes};

#[test]
fn each_array_opens_with_what_numpy_says_it_holds() {
    let folder = Folder::of_fault("npy");
    let arrays: Value = serde_json::from_slice(&folder.read("expected.json")).unwrap();

    for (stem, expected) in arrays.as_object().unwrap() {
        let by_path = folder.run(&format!("inspect {stem}.npy --json --roundtrip"));
        let by_pipe = inspect_bytes(&folder.read(&format!("{stem}.npy")), "--json");

        assert_eq!(by_path.json()["format"], "npy");
        assert_eq!(by_path.variables()[0]["name"], json!(stem));
        assert_includes(&by_path.variables()[0], expected, stem);
        assert_includes(&by_pipe.variables()[0], expected, stem);
    }
}

#[test]
fn an_array_that_cannot_be_read_as_it_is_says_why() {
    let folder = Folder::of_fault("npy");
    for (name, reason) in [
        ("transposed", "Fortran order"),
        ("big_endian", "big-endian"),
        ("strings", r#"dtype "<U1""#),
        ("objects", r#"dtype "|O""#),
        ("records", "array of records"),
        ("appended", "left over"),
    ] {
        folder.run(&format!("ls {name}.npy")).fails(reason);
    }

    let whole = folder.read("f32.npy");
    for len in 1..whole.len() {
        inspect_bytes(&whole[..len], "").fails("input ends");
    }
}

#[test]
fn arrays_are_compared_whatever_their_files_are_called() {
    let folder = Folder::of_fault("npy");

    folder.run("diff f32.npy version_3.npy").succeeds();
    folder.run("convert f32.npy out.safetensors").succeeds();
    folder.run("diff f32.npy out.safetensors").succeeds();
    folder.run("diff f32.npy f64.npy").fails("");
}
