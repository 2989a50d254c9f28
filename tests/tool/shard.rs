//! `varwire shard` and `varwire assemble`.

use serde_json::json;
use varwire::{Message, Variable};
use varwire_tests::{assert_includes, message, ramp};

use crate::harness::{Folder, Outcome, frame_bytes, run};

fn model() -> Message {
    let rows = ramp(&[1, 2]).with_rows(9, vec![4]).unwrap();
    message(
        "model",
        [
            ("w", ramp(&[2, 5])),
            ("scalar", ramp(&[])),
            ("empty", ramp(&[0, 4])),
            ("../bias\n", ramp(&[3])),
            ("rows", rows),
        ],
    )
}

fn shard(model: &Message, flags: &str) -> (Folder, Outcome) {
    let (inputs, shards) = (Folder::new(), Folder::new());
    let (input, folder) = (inputs.write("in.vwf", &frame_bytes(model)), shards.path(""));
    let outcome = run(&["shard", &input, &folder]
        .into_iter()
        .chain(flags.split(' '))
        .collect::<Vec<_>>());
    (shards, outcome)
}

fn assemble(paths: impl IntoIterator<Item = String>) -> Outcome {
    let paths = Vec::from_iter(paths);
    run(&Vec::from_iter(
        ["assemble", "-", "--to", "frame"]
            .into_iter()
            .chain(paths.iter().map(String::as_str)),
    ))
}

#[test]
fn assemble_undoes_shard() {
    for flags in [
        "--mesh 2,3 --place shard:1,replicate --ranks 5,0,9,2,7,1",
        "--mesh 4 --place shard:0 --split balanced --compress auto",
        "--mesh 2,2,2 --place partial:sum,shard:1:2,Shard:1",
        "--mesh 130 --place partial:avg",
    ] {
        let (shards, outcome) = shard(&model(), flags);
        outcome.ok();
        assert_eq!(
            assemble(shards.names().iter().rev().map(|name| shards.path(name)))
                .ok()
                .stdout,
            frame_bytes(&model()),
            "{flags}"
        );
    }
}

#[test]
fn shard_says_what_it_replicates_and_inspect_shows_what_is_held() {
    let (shards, outcome) = shard(
        &model(),
        "--mesh 2,3 --place shard:1,replicate --ranks 5,0,9,2,7,1",
    );
    assert!(
        outcome
            .ok()
            .stderr
            .contains(r"replicated [scalar, ../bias\n] along")
            && outcome.stderr.contains("replicated [rows] whole")
    );
    assert_eq!(
        shards.names(),
        [0, 1, 2, 5, 7, 9].map(|rank| format!("rank{rank}.vwf"))
    );

    let path = shards.path("rank7.vwf");
    let expected = json!({
        "kind": "dist", "shape": [2, 2], "global_shape": [2, 5], "rank": 7, "split": "ceil", "ranges": [[[0, 2]], [[3, 5]]],
        "mesh": {"shape": [2, 3], "process_ids": [5, 0, 9, 2, 7, 1]}, "values": [3.0, 4.0, 8.0, 9.0],
        "placements": [{"kind": "shard", "dim": 1}, {"kind": "replicate"}],
    });
    let report = run(&["inspect", &path, "--json", "--values", "w", "--roundtrip"]).json();
    assert_includes(&report["messages"][0]["variables"][0], &expected, "w");
    assert_eq!(
        report["roundtrip"],
        json!({"brpc": "identical", "frame": "identical"})
    );
    let line = "rank 7 holds [0..2, 3..5] of [2, 5], mesh [d0=2 shard:1, d1=3 replicate] of ranks [5, 0, 9, 2, 7, 1], split ceil";
    assert!(run(&["inspect", &path]).ok().text().contains(line));
    assert!(
        run(&["diff", &path, &shards.path("rank1.vwf")])
            .text()
            .contains("w: rank: 7 vs 1")
    );
    run(&["convert", &path, &shards.path("a.safetensors")]).fails("cannot hold placements");
    run(&[
        "shard",
        &path,
        &shards.path("again"),
        "--mesh",
        "2",
        "--place",
        "replicate",
    ])
    .fails("assemble it first");
}

#[test]
fn assemble_names_missing_ranks_and_strangers() {
    let [old, new] = [1f32, 2.0].map(|value| {
        shard(
            &message("m", [("w", Variable::dense(&[3], vec![value; 3]).unwrap())]),
            "--mesh 3 --place shard:0",
        )
        .0
    });
    assemble([old.path("rank1.vwf")]).fails(r#"variable "w": missing the pieces of ranks [0, 2]"#);
    let mixed = assemble([
        old.path("rank0.vwf"),
        new.path("rank1.vwf"),
        old.path("rank2.vwf"),
    ]);
    assert!(mixed.fails("pieces of different tensors").stdout.is_empty());
    run(&[
        "assemble",
        &old.path("rank0.vwf"),
        &old.path("rank0.vwf"),
        &old.path("rank1.vwf"),
    ])
    .fails("both the input and the output");
}

#[test]
fn a_bad_mesh_is_a_clear_error_and_writes_nothing() {
    for (flags, reason) in [
        ("--mesh 2 --place shard:0 --ranks 3,3", "process id 3 twice"),
        (
            "--mesh 2,2 --place shard:0,replicate --ranks 0,1,2",
            "needs 4 process ids",
        ),
        (
            "--mesh 2,2 --place shard:0",
            "2 axes, but there are 1 placements",
        ),
        ("--mesh 0 --place replicate", "size 0"),
        ("--mesh 2x2 --place replicate", "commas"),
        ("--mesh 2 --place shard:-1", "shard:DIM"),
    ] {
        let (shards, outcome) = shard(&model(), flags);
        assert!(
            outcome.code == Some(2) && outcome.stderr.contains(reason) && shards.names().is_empty(),
            "{flags}: {outcome:?}"
        );
    }
    shard(&model(), "--mesh 65536,65536 --place replicate,replicate")
        .1
        .fails("max_mesh_ranks");
}
