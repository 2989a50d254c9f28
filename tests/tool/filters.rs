//! The flags that choose or change what is read: `--only`, `--exclude`, `--slice` and `--metadata`.

use serde_json::json;
use varwire::{DType, Description, Message, Variable};
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Server, convert_bytes, decode_frame, frame_bytes};

fn model() -> Message {
    let names = [
        "layers.0.w",
        "layers.0.b",
        "layers.10.w",
        "head/w",
        "odd[1]=x",
    ];
    message("m", names.map(|name| (name, ramp(&[4, 3]))))
}

#[test]
fn globs_choose_by_whole_names() {
    let folder = Folder::with_input(&model());
    let cases: [(&str, &[&str]); 5] = [
        ("--only layers.?.*", &["layers.0.w", "layers.0.b"]),
        ("--only *w --exclude layers.1*", &["layers.0.w", "head/w"]),
        (
            "--only head/w --only layers.[0-9].b",
            &["layers.0.b", "head/w"],
        ),
        ("--exclude layers.* --exclude *.w", &["head/w", "odd[1]=x"]),
        ("--only odd[1]=x", &["odd[1]=x"]),
    ];
    for (flags, expected) in cases {
        assert_eq!(
            folder
                .run(&format!("ls in.vwf --json {flags}"))
                .variable_names(),
            expected
        );
        assert_eq!(
            folder
                .run(&format!("inspect in.vwf --json {flags}"))
                .variable_names(),
            expected
        );

        let piped =
            convert_bytes(&frame_bytes(&model()), &format!("--to frame {flags}")).succeeds();
        let kept = message("m", expected.iter().map(|&name| (name, ramp(&[4, 3]))));
        assert_eq!(decode_frame(piped.stdout), kept);
    }
}

#[test]
fn a_filter_that_matches_nothing_is_an_error_in_every_command() {
    let server = Server::start("");
    let folder = Folder::with_input(&model());
    folder
        .run("shard in.vwf shards --mesh 2 --place shard:0")
        .succeeds();
    let send = format!("send {} in.vwf", server.endpoint());

    for line in [
        "ls in.vwf",
        "inspect in.vwf",
        "verify in.vwf",
        "convert in.vwf - --to frame",
        "diff in.vwf in.vwf",
        "shard in.vwf out --mesh 2 --place shard:0",
        "reshard shards out --mesh 3 --place shard:1",
        "assemble out.vwf shards",
        &send,
    ] {
        for (flags, reason) in [
            (
                "--only layers.* --only layer.*",
                r#"--only "layer.*" matches no variable"#,
            ),
            ("--exclude tail", r#"--exclude "tail" matches no variable"#),
            ("--exclude *", "leaves no variable"),
        ] {
            let outcome = folder.run(&format!("{line} {flags}")).fails(reason);
            assert!(outcome.stdout.is_empty(), "{line} {flags}");
        }
        assert_eq!(folder.names(), ["in.vwf", "shards"]);
    }
}

#[test]
fn a_filter_applies_to_both_sides_of_a_diff_and_to_shards() {
    let folder = Folder::with_input(&model());
    folder
        .run("shard in.vwf shards --mesh 2 --place shard:1")
        .succeeds();

    folder
        .run("assemble head.vwf shards --only head/*")
        .succeeds()
        .says("not checked");

    folder.run("diff in.vwf head.vwf").fails("");
    folder
        .run("diff in.vwf head.vwf --exclude layers.* --exclude odd*")
        .succeeds();
}

#[test]
fn a_slice_keeps_part_of_one_variable_and_all_of_the_others() {
    let folder = Folder::with_input(&model());
    let cases: [(&str, [u64; 2], &[f32]); 4] = [
        ("1:3", [2, 3], &[3.0, 4.0, 5.0, 6.0, 7.0, 8.0]),
        ("3:", [1, 3], &[9.0, 10.0, 11.0]),
        (":2,1:", [2, 2], &[1.0, 2.0, 4.0, 5.0]),
        ("2:2", [0, 3], &[]),
    ];
    for (ranges, shape, values) in cases {
        folder
            .run(&format!(
                "convert in.vwf out.safetensors --slice odd[1]=x={ranges}"
            ))
            .succeeds();

        let sliced = folder.load("out.safetensors");
        assert_eq!(
            sliced.get("odd[1]=x"),
            Some(&Variable::dense(&shape, values.to_vec()).unwrap())
        );
        assert_eq!(sliced.get("head/w"), Some(&ramp(&[4, 3])));
    }
}

#[test]
fn a_slice_that_cannot_be_taken_is_an_error() {
    let nibbles = Variable::zeroed(Description::new(DType::F4E2M1, &[4, 3]).unwrap()).unwrap();
    let rows = ramp(&[2]).with_rows(9, vec![4, 1]).unwrap();
    let folder = Folder::with_input(&message(
        "",
        [("w", ramp(&[4])), ("q", nibbles), ("r", rows)],
    ));
    let convert = |flags| folder.run(&format!("convert in.vwf out.vwf {flags}"));

    convert("--slice w=0:5").fails("whose size is 4");
    convert("--slice w=3:1").fails("reversed");
    convert("--slice w=:,:").fails("the tensor has 1 dims");
    convert("--slice v=0:1").fails(r#"no variable named "v""#);
    convert("--slice q=1:3").fails("split a byte of f4e2m1");
    convert("--slice r=0:1").fails("pass --lossy");
    for flags in [
        "--slice w",
        "--slice w=1",
        "--slice w=-1:",
        "--slice w=:1 --slice w=:2",
    ] {
        convert(flags).rejects_usage();
    }
    assert_eq!(folder.names(), ["in.vwf"]);

    convert("--slice q=2:4 --slice r=0:1 --lossy").succeeds();
}

#[test]
fn metadata_can_be_set_for_a_model_that_has_none() {
    let folder = Folder::of_fault("no-format-metadata");

    folder
        .run("convert m.pdiparams m.safetensors --metadata format=pt --metadata note=a=b")
        .succeeds();

    let (_, header) =
        safetensors::SafeTensors::read_metadata(&folder.read("m.safetensors")).unwrap();
    assert_eq!(
        json!(header.metadata()),
        json!({"format": "pt", "note": "a=b"})
    );
    folder
        .run("convert m.safetensors out.pdiparams --metadata a=b")
        .rejects_usage();
}

#[test]
fn a_filter_must_suit_each_input() {
    let folder = Folder::with_input(&model());
    folder.run("convert in.vwf numbered.pdiparams").succeeds();

    folder
        .run("verify in.vwf numbered.pdiparams --only head/w")
        .fails("numbered.pdiparams: the filter leaves no variable");
    folder
        .run("diff in.vwf numbered.pdiparams --exclude head/w")
        .fails("has no names");
}
