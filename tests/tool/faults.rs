//! Kinds of fault that similar libraries have had, on every format that each applies to. Others are
//! beside their subject: the order and count of saved tensors in `library/saved.rs`, and staging in
//! `gpu/`.

use std::io::Write;
use std::process::Stdio;

use serde_json::{Value, json};
use varwire::io::Writer;
use varwire::{DType, Description, Envelope, Message, Outline, Variable, frame};
use varwire_tests::{assert_includes, message, ramp};

use crate::harness::{Folder, Server, confined, frame_bytes, run, run_with, tool};

const FORMATS: [&str; 4] = ["frame", "brpc", "pdiparams", "safetensors"];

fn written(message: &Message, format: &str) -> Vec<u8> {
    run_with(
        tool(&["convert", "-", "-", "--to", format, "--any-dtype"]),
        &frame_bytes(message),
    )
    .ok()
    .stdout
    .clone()
}

/// Asserts what `inspect` says of variables named 0, 1 and so on, in each of `formats`.
#[track_caller]
fn assert_read_back(formats: &[&str], variables: &[Variable], expected: Value) {
    let names = Vec::from_iter((0..variables.len()).map(|at| at.to_string()));
    let sent = message(
        "",
        names
            .iter()
            .map(String::as_str)
            .zip(variables.iter().cloned()),
    );
    let args = Vec::from_iter(
        ["inspect", "-", "--json", "--roundtrip"]
            .into_iter()
            .chain(names.iter().flat_map(|name| ["--values", name])),
    );
    for format in formats {
        assert_includes(
            &run_with(tool(&args), &written(&sent, format)).json()["messages"][0]["variables"],
            &expected,
            format,
        );
    }
}

#[test]
fn selected_rows_have_as_many_ids_as_rows_and_keep_their_height() {
    let variables = [
        ramp(&[2, 1]).with_rows(1000, vec![999, 3]).unwrap(),
        ramp(&[0, 4]).with_rows(1000, vec![]).unwrap(),
    ];
    assert_read_back(
        &FORMATS[..3],
        &variables,
        json!([{"height": 1000, "rows": [999, 3], "values": [0.0, 1.0]}, {"height": 1000, "rows": [], "shape": [0, 4]}]),
    );
}

#[test]
fn a_scalar_and_an_empty_tensor_leave_their_neighbours_intact() {
    let variables = [
        ramp(&[2]),
        Variable::dense(&[], vec![7f32]).unwrap(),
        ramp(&[0, 4]),
        ramp(&[3]),
    ];
    let expected = json!([{"values": [0.0, 1.0]}, {"shape": [], "values": [7.0]}, {"shape": [0, 4], "values": []}, {"values": [0.0, 1.0, 2.0]}]);
    assert_read_back(&FORMATS, &variables, expected);
}

#[test]
fn u16_is_never_bf16_and_odd_bools_keep_their_bytes() {
    let bools = Variable::new(
        Description::new(DType::Bool, &[3]).unwrap(),
        vec![0u8, 1, 2].into(),
    )
    .unwrap();
    let variables = [
        Variable::dense(&[1], vec![0x3F80u16]).unwrap(),
        Variable::dense(&[1], vec![varwire::bf16::ONE]).unwrap(),
        bools,
    ];
    let expected = json!([{"dtype": "u16", "values": [16256]}, {"dtype": "bf16", "values": [1.0]}, {"dtype": "bool", "values": [false, true, 2]}]);
    assert_read_back(&FORMATS, &variables, expected);
}

#[test]
fn values_at_an_odd_offset_are_right() {
    let variables = [
        Variable::dense(&[1], vec![1u8]).unwrap(),
        Variable::dense(&[2], vec![1.5f64, -2.0]).unwrap(),
    ];
    assert_read_back(
        &FORMATS[..3],
        &variables,
        json!([{}, {"values": [1.5, -2.0]}]),
    );
}

#[test]
fn the_reader_accepts_as_many_variables_as_the_writer_allows() {
    let (folder, limit) = (Folder::new(), ["--limit", "max_variables=300"]);
    for (count, format) in [300, 301]
        .into_iter()
        .flat_map(|count| FORMATS.map(|format| (count, format)))
    {
        let names = Vec::from_iter((0..count).map(|at| format!("{at:03}")));
        let path = folder.write(
            "in",
            &written(
                &message("", names.iter().map(|name| (&**name, ramp(&[1])))),
                format,
            ),
        );
        for args in [
            &["inspect", &path][..],
            &["convert", &path, "-", "--to", format],
        ] {
            let outcome = run(&[args, &limit].concat());
            if count == 300 {
                outcome.ok()
            } else {
                outcome.fails("max_variables")
            };
        }
    }
}

#[test]
fn hostile_names_stay_text_in_every_format_and_name_no_file() {
    let (name, folder) = ("../../\n\x1b[2Jw", Folder::new());
    for format in ["frame", "brpc", "safetensors"] {
        let path = folder.write("in", &written(&message(name, [(name, ramp(&[]))]), format));
        let other = folder.write("other", &frame_bytes(&message(name, [])));
        let commands: [&[&str]; 4] = [
            &["inspect", &path],
            &["inspect", &path, "--json"],
            &["diff", &path, &other],
            &[
                "shard",
                &path,
                &folder.path(""),
                "--mesh",
                "1",
                "--place",
                "shard:0",
            ],
        ];
        for outcome in commands.map(run) {
            let text = [outcome.text(), &outcome.stderr].concat();
            assert!(
                text.contains("../../\\n") && !text.contains('\x1b'),
                "{text}"
            );
        }
        assert_eq!(
            run(commands[1]).json()["messages"][0]["variables"][0]["name"],
            name
        );
        assert_eq!(folder.names(), ["in", "other", "rank0.vwf"]);
    }
}

#[test]
#[ignore = "takes long"]
fn a_tensor_over_2_gib_is_whole_in_a_frame_and_refused_over_brpc() {
    let folder = Folder::new();
    let (path, len) = (folder.path("big.vwf"), (2u64 << 30) + 2);
    let mut writer = Writer::new(
        std::fs::File::create(&path).unwrap(),
        frame::Encoder::with_compression(frame::Compression::Auto),
    );
    writer
        .start(
            Outline::new(
                &Envelope::default(),
                &[(
                    "w".into(),
                    Description::new(DType::U8, &[2, len / 2]).unwrap(),
                )],
            )
            .unwrap(),
        )
        .unwrap();
    let (zeros, mut crc) = (
        varwire::Buffer::from(vec![0u8; 1 << 20]),
        crc32fast::Hasher::new(),
    );
    for piece in std::iter::repeat_n(zeros, 2048).chain([vec![1u8, 2].into()]) {
        crc.update(&piece);
        writer.write_values(&piece).unwrap();
    }
    writer.finish().unwrap();
    let expected = json!({"shape": [2, len / 2], "crc32": format!("{:08x}", crc.finalize())});
    assert_includes(
        &run(&["inspect", &path, "--json"]).json()["messages"][0]["variables"][0],
        &expected,
        "w",
    );

    assert!(
        run(&["convert", &path, "-", "--to", "brpc", "--any-dtype"])
            .fails("a brpc frame holds at most")
            .stdout
            .is_empty()
    );
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    run(&[
        "send",
        &listener.local_addr().unwrap().to_string(),
        &path,
        "--any-dtype",
    ])
    .fails("a brpc frame holds at most");
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "it connected");
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_leaves_no_partial_file_and_the_old_one_intact() {
    let (server, folder, input) = (
        Server::start(&[]),
        Folder::new(),
        frame_bytes(&message("m", [("w", ramp(&[100_000]))])),
    );
    let (path, out, here) = (
        folder.write("in.vwf", &input),
        folder.write("out", b"old"),
        folder.path(""),
    );
    let converts = FORMATS.map(|format| vec!["convert", &path, &out, "--to", format]);
    let others = [
        vec!["assemble", &out, &path, "--to", "frame"],
        vec!["shard", &path, &here, "--mesh", "2", "--place", "shard:0"],
        vec![
            "send",
            &server.endpoint,
            &path,
            "--ask",
            "w",
            "--output",
            &out,
        ],
    ];
    for args in converts.iter().chain(&others) {
        // A cap on the size of files fails a write as a full disk does.
        run_with(confined("trap '' XFSZ; ulimit -f 100", args), &[]).fails("cannot write");
        assert_eq!(
            (folder.names(), std::fs::read(&out).unwrap()),
            (vec!["in.vwf".into(), "out".into()], b"old".into())
        );
    }
    FORMATS.iter().for_each(|format| {
        _ = run(&["convert", &path, &path, "--to", format]).fails("both the input and the output")
    });
    assert_eq!(std::fs::read(&path).unwrap(), input);
}

#[test]
#[cfg(target_os = "linux")]
fn a_kill_in_the_middle_of_writing_leaves_no_file() {
    let (folder, input) = (
        Folder::new(),
        frame_bytes(&message("m", [("w", ramp(&[2_000_000]))])),
    );
    for format in FORMATS {
        let mut child = tool(&["convert", "-", &folder.path("out"), "--to", format])
            .stdin(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        // A pipe holds far less than this, so most of it has been converted when this returns.
        child
            .stdin
            .as_mut()
            .unwrap()
            .write_all(&input[..7_000_000])
            .unwrap();
        child.kill().unwrap();
        child.wait().unwrap();
        assert_eq!(folder.names(), [""; 0]);
    }
}

#[test]
fn a_name_or_key_that_safetensors_repeats_is_refused() {
    let tensor = r#""w":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}"#;
    for header in [
        format!("{{{tensor},{tensor}}}"),
        r#"{"__metadata__":{"k":"1","k":"2"}}"#.into(),
    ] {
        run_with(
            tool(&["inspect", "-"]),
            &[&header.len().to_le_bytes(), header.as_bytes()].concat(),
        )
        .fails("used twice");
    }
}
