//! Input that is damaged, or is no file of tensors at all: the error says what is wrong with it.

use serde_json::json;
use varwire_tests::schema::{REQUEST, attachment, brpc_frame, header};
use varwire_tests::{message, ramp, vector};

use crate::harness::{ALL_FORMATS, Folder, Run, convert_bytes, frame_bytes, inspect_bytes, tool};

#[test]
fn cut_input_prints_the_place_of_the_error_and_no_report() {
    let whole = vector("paddle/brpc/sum.brpc");
    let whole_and_cut = [&whole[..], &whole[..500]].concat();

    let outcome = inspect_bytes(&whole_and_cut, "--json")
        .fails(r#"byte 1011, variable "x1": input ends at least 11 bytes early"#);

    assert_eq!(outcome.text(), "");
}

#[test]
fn input_over_a_limit_names_the_flag_that_raises_it() {
    let matrix = vector("paddle/brpc/sum.brpc");

    inspect_bytes(&matrix, "--limit max_rank=1").fails("pass --limit max_rank=N");
}

#[test]
fn invalid_lod_is_dropped_only_on_request() {
    // LoD holds the offsets of the sequences in a tensor. These end at row 2 of a single row.
    let header = header(
        "message_name: 'm'
         send_var_names: 'v'
         var_messages { varname: 'v' dims: 1 lod_level: 1 lod { lod_data: [0, 2] } }",
    );
    let call = brpc_frame(REQUEST, &header, &attachment(&[&[1]]));

    inspect_bytes(&call, "").fails("pass --drop-invalid-lod");

    let dropped = inspect_bytes(&call, "--drop-invalid-lod --json");
    assert_eq!(dropped.variables()[0]["lod"], json!([]));
}

#[test]
fn a_wrong_brpc_checksum_is_an_error() {
    let folder = Folder::of_fault("brpc");

    folder.run("inspect checksum_wrong.brpc").fails("checksum");
}

#[test]
fn damaged_values_never_become_a_whole_file_even_in_a_pipe() {
    let mut damaged = frame_bytes(&message("m", [("w", ramp(&[100_000]))])).to_vec();
    damaged[1000] ^= 1;

    for format in ALL_FORMATS {
        let converted = convert_bytes(&damaged, &format!("--to {format}")).fails("checksum");

        // What went into the pipe cannot be taken back, so it must lack its end.
        inspect_bytes(&converted.stdout, "").fails("input ends");
    }
}

#[test]
fn a_path_must_be_given_and_must_name_a_file() {
    let folder = Folder::new();

    tool("inspect").run().rejects_usage();
    folder.run("inspect absent").fails("absent: No such file");
    folder.run("inspect .").fails("it is a directory");
}

#[test]
fn what_a_failed_download_leaves_is_recognised() {
    for (case, reason) in [
        ("zero-filled", "starts with zeros"),
        ("html-page", "web page"),
    ] {
        let folder = Folder::of_fault(case);
        folder.run("inspect m.safetensors").fails(reason);
    }

    for (response, reason) in [
        ("\r\n<html lang=en>", "web page"),
        ("<?xml version='1.0'?><Error>", "web page"),
        ("\u{feff}<!doctype html>", "web page"),
        (r#"{"error": "no access"}"#, "JSON text"),
    ] {
        inspect_bytes(response.as_bytes(), "").fails(reason);
    }
}

#[test]
fn other_kinds_of_file_are_told_apart() {
    let lfs_pointer = b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n";
    // A tar archive has its magic number at byte 257.
    let tar = [&[b'a'; 257][..], b"ustar\0"].concat();
    let protobuf_program = b"\x0a\x90\x03\x08\0\x10\xff";
    let json_program = vector("paddle/pir/model.json");
    let cases: [(&[u8], &str); 9] = [
        (b"\x80\x04\x95\x10\0\0\0\0\0\0\0}", "Python pickle"),
        (lfs_pointer, "git lfs pull"),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "gzip"),
        (&tar, "tar archive"),
        (b"PK\x03\x04", "zip archive"),
        (protobuf_program, "Paddle program"),
        (&json_program, "Paddle program"),
        (b"", "it is empty"),
        (b"hello, world", "not a varwire frame"),
    ];

    let folder = Folder::new();
    for (content, reason) in cases {
        folder.write("file", content);
        folder.run("inspect file").fails(reason);
    }
}
