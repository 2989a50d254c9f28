//! `varwire convert`, and opening every format.

use std::process::Command;

use serde_json::{Value, json};
use varwire::frame::{self, Compression};
use varwire::{DType, Decoder, Layout, Lod, Message};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{
    assert_includes, encode, expected, message, ramp, repo, skipped, vector, vector_path,
};

use crate::harness::{Folder, frame_bytes, run, run_with, tool};

fn pipe(bytes: &[u8], to: &str, flags: &[&str]) -> crate::harness::Outcome {
    run_with(
        tool(&[&["convert", "-", "-", "--to", to], flags].concat()),
        bytes,
    )
}

fn read(path: &str) -> Vec<u8> {
    std::fs::read(path).unwrap()
}

#[test]
fn every_paddle_vector_goes_to_a_frame_and_back() {
    let folder = Folder::new();
    let vectors = [expected("paddle", "brpc/"), expected("paddle", "saved/")].concat();
    for path in vectors
        .iter()
        .map(|(path, _)| &**path)
        .chain(["paddle/pir/model.pdiparams"])
    {
        let (frame, back) = (
            folder.path("a.vwf"),
            folder.path(if path.ends_with("brpc") {
                "a.brpc"
            } else {
                "a.pdiparams"
            }),
        );
        run(&["convert", &vector_path(path), &frame, "--compress", "auto"]).ok();
        run(&["convert", &frame, &back, "--any-dtype"]).ok();
        assert_eq!(read(&back), vector(path), "{path}");
        assert_eq!(run(&["diff", &frame, &vector_path(path)]).ok().text(), "");
    }
}

#[test]
fn saved_tensors_open_by_content_from_a_path_or_a_pipe() {
    for (path, meaning) in expected("paddle", "saved/") {
        let report = run(&["inspect", &vector_path(&path), "--json", "--roundtrip"]).json();
        assert_includes(
            &report,
            &json!({"format": "pdiparams", "messages": [meaning]}),
            &path,
        );
        assert_includes(
            &report["roundtrip"],
            &json!({"pdiparams": "identical", "frame": "identical", "brpc": "identical"}),
            &path,
        );
        assert_eq!(
            report["messages"][0]["variables"][0]["name"],
            path.rsplit('/').next().unwrap()
        );
        assert_eq!(
            pipe(&vector(&path), "pdiparams", &[]).ok().stdout,
            vector(&path),
            "{path}"
        );
    }
}

#[test]
fn a_combined_file_is_named_by_its_program_or_else_numbered() {
    let (folder, bytes) = (Folder::new(), vector("paddle/pir/model.pdiparams"));
    let names = |report: Value| {
        Value::from_iter(
            report["messages"][0]["variables"]
                .as_array()
                .unwrap()
                .iter()
                .map(|v| v["name"].clone()),
        )
    };
    let path = folder.write("model.pdiparams", &bytes);
    let numbered = run(&["inspect", &path, "--json"]);
    assert!(numbered.stderr.contains("no program beside it"));
    assert_eq!(
        names(numbered.json()),
        json!(["0", "1", "2", "3", "4", "5", "6", "7"])
    );

    folder.write("model.json", &vector("paddle/pir/model.json"));
    assert_eq!(
        names(run(&["inspect", &path, "--json"]).json()),
        json!([
            "Z",
            "a.b",
            "a_b",
            "eager_tmp_0",
            "eager_tmp_1",
            "w_10",
            "w_2",
            "é"
        ])
    );
    folder.write("model.pdiparams", &bytes[..7 * 32]);
    run(&["inspect", &path])
        .fails("7 records, but the program calls for 8")
        .fails("model.json");
    folder.write("model.json", b"{");
    run(&["inspect", &path]).fails("invalid JSON program");
}

#[test]
fn files_published_by_other_projects_open() {
    let Some(folder) = std::env::var_os("VARWIRE_PUBLIC_VECTORS").map(std::path::PathBuf::from)
    else {
        return skipped(
            "set VARWIRE_PUBLIC_VECTORS to a folder of published files and their expected.json",
        );
    };
    let meanings = std::fs::read(folder.join("expected.json")).unwrap();
    for (path, meaning) in serde_json::from_slice::<serde_json::Map<_, _>>(&meanings).unwrap() {
        let report = run(&[
            "inspect",
            folder.join(&path).to_str().unwrap(),
            "--json",
            "--roundtrip",
        ])
        .json();
        assert_includes(&report["messages"], &json!([meaning]), &path);
    }
}

#[test]
fn safetensors_pass_to_and_from_that_crate() {
    let mut sent = message(
        "",
        DType::ALL
            .iter()
            .filter(|&&dtype| dtype != DType::C128)
            .map(|&dtype| (dtype.name(), tensor(Texture::Noise, dtype, 3, 1))),
    );
    sent.push("scalar", ramp(&[]))
        .and(sent.push("none", ramp(&[0, 4])))
        .unwrap();
    sent.envelope_mut()
        .metadata
        .insert("format".into(), "pt".into());
    let written = pipe(&frame_bytes(&sent), "safetensors", &[]);
    assert_eq!(written.ok().stderr, "");
    let theirs = safetensors::SafeTensors::deserialize(&written.stdout).unwrap();
    for (name, variable) in sent.variables() {
        let view = theirs.tensor(name).unwrap();
        assert_eq!(
            (
                view.data(),
                view.dtype().to_string().replace('_', "").to_lowercase()
            ),
            (variable.bytes(), variable.dtype().to_string())
        );
        assert_eq!(
            (view.data().as_ptr().addr() - written.stdout.as_ptr().addr())
                % (view.dtype().bitsize() / 8),
            0,
            "{name} is aligned"
        );
    }
    let rewritten =
        safetensors::serialize(theirs.iter(), Some([("format".into(), "pt".into())].into()))
            .unwrap();
    let back = frame::Decoder::new()
        .decode(pipe(&rewritten, "frame", &[]).ok().stdout.clone().into())
        .unwrap();
    assert!(
        back.envelope() == sent.envelope()
            && sent
                .variables()
                .iter()
                .all(|(name, variable)| back.get(name) == Some(variable))
    );

    pipe(&rewritten[..rewritten.len() - 1], "frame", &[])
        .fails("input ends at least 1 bytes early");
    pipe(&[&rewritten[..], b"x"].concat(), "frame", &[]).fails("1 bytes are left over");
    pipe(
        &frame_bytes(&message(
            "",
            [("z", tensor(Texture::Noise, DType::C128, 1, 0))],
        )),
        "safetensors",
        &["--lossy"],
    )
    .fails("no dtype c128");
}

#[test]
fn saved_tensors_are_written_in_the_order_of_their_names() {
    let (large, small) = (tensor(Texture::Noise, DType::F32, 3 << 20, 0), ramp(&[2]));
    let sent = message(
        "m",
        [
            ("w_2", large.clone()),
            ("x", ramp(&[0, 4])),
            ("w_10", small.clone()),
            ("a", ramp(&[]).with_layout(Layout::Nhwc)),
        ],
    );
    let written = pipe(&frame_bytes(&sent), "pdiparams", &[]);
    assert_eq!(
        written.ok().stderr,
        "varwire: dropped the envelope and the data layout and the names, which pdiparams cannot hold\n"
    );
    let back = frame::Decoder::new()
        .decode(
            pipe(&written.stdout, "frame", &[])
                .ok()
                .stdout
                .clone()
                .into(),
        )
        .unwrap();
    assert!(
        back == message(
            "",
            [
                ("0", ramp(&[])),
                ("1", small),
                ("2", large),
                ("3", ramp(&[0, 4]))
            ]
        )
    );
}

#[test]
fn losing_more_than_an_envelope_needs_lossy() {
    let lod = ramp(&[3])
        .with_lod(Lod::from_lengths([[1, 2]]).unwrap())
        .unwrap();
    let rows = ramp(&[3]).with_rows(9, vec![4, 4, 0]).unwrap();
    let one = |variables: Vec<_>| frame_bytes(&message("", variables)).to_vec();
    let cases = [
        (one(vec![("a", lod)]), "safetensors", "LoD, as in \"a\""),
        (
            one(vec![("a", rows.clone())]),
            "safetensors",
            "row ids, as in \"a\"",
        ),
        (
            one(vec![("a", rows), ("b", ramp(&[1]))]),
            "pdiparams",
            "row ids beside dense tensors",
        ),
        (
            one(vec![("a", ramp(&[3]))]).repeat(2),
            "safetensors",
            "further messages",
        ),
    ];
    let folder = Folder::new();
    for (bytes, format, loss) in cases {
        let (input, output) = (
            folder.write("in", &bytes),
            folder.path(&format!("out.{format}")),
        );
        run(&["convert", &input, &output])
            .fails(loss)
            .fails("--lossy");
        assert_eq!(folder.names(), ["in"]);
        assert!(
            run(&["convert", &input, &output, "--lossy"])
                .ok()
                .stderr
                .contains(&format!("dropped {loss}"))
        );
        let first = &run(&["inspect", &output, "--json"]).json()["messages"][0]["variables"][0];
        assert_includes(
            first,
            &json!({"kind": "dense", "lod": [], "crc32": format!("{:08x}", crc32fast::hash(ramp(&[3]).bytes()))}),
            loss,
        );
        std::fs::remove_file(output).unwrap();
    }
    pipe(&vector("paddle/brpc/dtype_bf16.brpc"), "brpc", &["--lossy"]).fails("pass --any-dtype");
}

#[test]
fn a_frame_is_raw_unless_compression_is_asked_for() {
    let sent = message(
        "m",
        [("w", tensor(Texture::Widened, DType::F32, 100_000, 0))],
    );
    let raw = pipe(
        &encode(frame::Encoder::with_compression(Compression::Auto), &sent),
        "frame",
        &[],
    );
    assert_eq!(raw.ok().stdout, frame_bytes(&sent));
    for (flag, codec) in [("none", "none"), ("lz4", "lz4-planes"), ("auto", "fields")] {
        let written = pipe(&raw.stdout, "frame", &["--compress", flag]);
        assert_eq!(
            written.ok().stderr.contains(&format!(
                "stored 400000 bytes in {}: ratio",
                written.stdout.len()
            )),
            flag != "none"
        );
        let report = run_with(
            tool(&["inspect", "-", "--json", "--roundtrip"]),
            &written.stdout,
        )
        .json();
        let variable = &report["messages"][0]["variables"][0];
        assert_eq!(variable["codecs"], json!([codec]));
        assert!(
            (1..300).contains(
                &(written.stdout.len() as u64 - variable["stored_bytes"].as_u64().unwrap())
            )
        );
        assert_eq!(
            report["roundtrip"],
            json!({"frame": "identical", "brpc": "identical", "pdiparams": "equal_values", "safetensors": "equal_values"})
        );
        assert!(
            run_with(tool(&["inspect", "-"]), &written.stdout)
                .ok()
                .text()
                .contains(&format!("  {codec}  "))
        );
    }
}

#[test]
fn damaged_values_never_become_a_whole_file_even_in_a_pipe() {
    let mut bytes = frame_bytes(&message("m", [("w", ramp(&[100_000]))])).to_vec();
    bytes[1000] ^= 1;
    for format in ["frame", "brpc", "pdiparams", "safetensors"] {
        let written = pipe(&bytes, format, &[]);
        run_with(tool(&["inspect", "-"]), &written.fails("checksum").stdout).fails("input ends");
    }
}

#[test]
fn other_kinds_of_file_are_told_apart() {
    let tar = [&[b'a'; 257][..], b"ustar\0"].concat();
    let cases: [(&[u8], &str); 9] = [
        (b"\x80\x04\x95\x10\0\0\0\0\0\0\0}", "Python pickle"),
        (
            b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n",
            "git lfs pull",
        ),
        (b"\x1f\x8b\x08\0\0\0\0\0\0\x03", "gzip"),
        (&tar, "tar archive"),
        (b"PK\x03\x04", "zip archive"),
        (b"\x0a\x90\x03\x08\0\x10\xff", "Paddle program"),
        (&vector("paddle/pir/model.json"), "Paddle program"),
        (b"", "it is empty"),
        (b"hello, world", "not a varwire frame"),
    ];
    let folder = Folder::new();
    for (bytes, reason) in cases {
        run(&["inspect", &folder.write("file", bytes)]).fails(reason);
    }
    run(&["inspect", &folder.path("")]).fails("it is a directory");
}

#[test]
fn bad_usage_exits_with_2() {
    let (folder, input) = (Folder::new(), vector_path("paddle/brpc/sum.brpc"));
    assert_eq!(
        run(&["convert", &input, &folder.path("out.bin")]).code,
        Some(2)
    );
    assert_eq!(
        run(&[
            "convert",
            &input,
            &folder.path("out.brpc"),
            "--compress",
            "auto"
        ])
        .code,
        Some(2)
    );
    assert!(folder.names().is_empty());
}

#[test]
#[ignore = "needs Python"]
fn the_reference_reader_reads_the_golden_frames_and_ours() {
    let python = |script: &str, args: &[&str], stdin: &[u8]| {
        let mut command = Command::new("python3");
        command
            .arg("-B")
            .arg(repo("format-spec/reference").join(script))
            .args(args);
        run_with(command, stdin)
    };
    assert!(
        python("check_vectors.py", &[], &[])
            .ok()
            .text()
            .ends_with(" 0 differences\n")
    );

    let mut textures = Message::new("textures");
    for texture in [
        Texture::Weights,
        Texture::Widened,
        Texture::Sparse(30),
        Texture::Rising(1 << 40),
        Texture::Few(5),
        Texture::Repeats(9),
    ] {
        for &dtype in DType::ALL {
            let count = if dtype == DType::BF16 { 35_000 } else { 1500 };
            textures
                .push(
                    format!("{texture:?} {dtype}"),
                    tensor(texture, dtype, count, 5),
                )
                .unwrap();
        }
    }
    let goldens = expected("frame", "valid/").into_iter();
    let inputs = [frame_bytes(&textures)]
        .into_iter()
        .chain(goldens.map(|(path, _)| vector(&path)))
        .collect::<Vec<_>>()
        .concat();
    let ours = run_with(tool(&["inspect", "-", "--json"]), &inputs).json();
    for flag in ["none", "lz4", "auto"] {
        let theirs = python(
            "read_frame.py",
            &["-"],
            &pipe(&inputs, "frame", &["--compress", flag]).ok().stdout,
        )
        .json();
        assert_includes(&ours, &theirs, flag);
    }
}
