//! `varwire shard --rule`, and `varwire reshard`.

use serde_json::json;
use varwire::{DType, Description, Message};
use varwire_tests::strategies::filled;
use varwire_tests::{message, ramp};

use crate::harness::Folder;

/// `q` has five heads of four rows each.
fn model() -> Message {
    let rows = ramp(&[1, 2]).with_rows(9, vec![4]).unwrap();
    message(
        "m",
        [
            ("attn.q", ramp(&[20, 6])),
            ("attn.o", ramp(&[6, 20])),
            ("norm", ramp(&[6])),
            ("rows", rows),
        ],
    )
}

#[test]
fn the_first_rule_that_matches_counts_and_blocks_stay_whole() {
    let folder = Folder::with_input(&model());
    let rules = "--rule *.q=blocks:0:4 --rule attn.*=shard:1";

    folder
        .run(&format!("shard in.vwf a --mesh 2 {rules}"))
        .succeeds();
    folder
        .run(&format!("shard in.vwf b --mesh 2 {rules} --place shard:0"))
        .succeeds();

    let variables = folder.run("inspect a/rank1.vwf --json").variables();
    assert_eq!(variables[0]["ranges"], json!([[[12, 20]], [[0, 6]]]));
    assert_eq!(
        variables[0]["placements"],
        json!([{"kind": "blocks", "dim": 0, "order": 0, "block_size": 4}])
    );
    assert_eq!(variables[1]["ranges"], json!([[[0, 6]], [[10, 20]]]));
    assert_eq!(variables[2]["placements"], json!([{"kind": "replicate"}]));
    assert_eq!(
        folder.run("inspect b/rank1.vwf --json").variables()[2]["ranges"],
        json!([[[3, 6]]])
    );
    assert!(
        folder
            .run("inspect a/rank1.vwf")
            .text()
            .contains("d0=2 blocks:0:4")
    );
}

#[test]
fn a_bad_rule_writes_nothing() {
    let folder = Folder::with_input(&model());
    let shard = |flags| folder.run(&format!("shard in.vwf out --mesh 2 {flags}"));

    shard("--rule mlp.*=shard:0").fails(r#"--rule "mlp.*" matches no variable"#);
    for flags in [
        "",
        "--rule norm",
        "--rule norm=shard:0,shard:1",
        "--rule norm=blocks:0",
        "--place blocks:0:0",
    ] {
        shard(flags).rejects_usage();
    }
    assert_eq!(folder.names(), ["in.vwf"]);
}

#[test]
fn resharding_gives_the_files_that_sharding_anew_would() {
    let folder = Folder::with_input(&model());
    let new = "--mesh 3 --rule *.q=blocks:0:4 --place shard:1 --split balanced --compress auto";
    folder
        .run("shard in.vwf old --mesh 2,2 --place shard:0,replicate")
        .succeeds();
    folder
        .run(&format!("shard in.vwf expected {new}"))
        .succeeds();
    // Ranks 0 and 1 are replicas.
    folder.remove("old/rank0.vwf");

    folder.run(&format!("reshard old new {new}")).succeeds();

    assert_eq!(
        folder.names_in("new"),
        ["rank0.vwf", "rank1.vwf", "rank2.vwf"]
    );
    for name in folder.names_in("new") {
        assert_eq!(
            folder.read(&format!("new/{name}")),
            folder.read(&format!("expected/{name}"))
        );
    }
    assert_eq!(
        folder.run("verify new").succeeds().text().lines().count(),
        3
    );
    folder.run("assemble whole.vwf new").succeeds();
    assert_eq!(folder.load("whole.vwf"), model());
}

#[test]
fn resharding_refuses_an_incomplete_set_and_its_own_folder() {
    let folder = Folder::with_input(&model());
    folder
        .run("shard in.vwf old --mesh 2 --place shard:0")
        .succeeds();
    let flags = "--mesh 3 --place shard:0";

    folder
        .run(&format!("reshard old old/ {flags}"))
        .fails("both the input and the output");
    folder
        .run(&format!("reshard . new {flags}"))
        .fails("holds no files such as rank0.vwf");
    folder.remove("old/rank1.vwf");
    folder
        .run(&format!("reshard old new {flags}"))
        .fails("ranks [1]");

    assert_eq!(folder.names(), ["in.vwf", "old"]);
}

#[test]
fn small_floats_are_sharded_unless_a_cut_would_split_a_byte() {
    for dtype in [
        DType::F8E8M0,
        DType::F8E4M3FNUZ,
        DType::F8E5M2FNUZ,
        DType::F4E2M1,
        DType::F6E2M3,
        DType::F6E3M2,
    ] {
        let model = message(
            "",
            [("q", filled(Description::new(dtype, &[4, 12]).unwrap(), 1))],
        );
        let folder = Folder::with_input(&model);

        let by_threes = folder.run("shard in.vwf a --mesh 4 --place shard:1");
        if dtype.is_sub_byte() {
            by_threes.fails(r#"variable "q": the cut or shape would split a byte"#);
            assert_eq!(folder.names(), ["in.vwf"]);
        } else {
            by_threes.succeeds();
        }

        folder
            .run("shard in.vwf b --mesh 2 --place blocks:1:4")
            .succeeds();
        folder.run("assemble whole.safetensors b").succeeds();
        assert_eq!(folder.load("whole.safetensors"), model);
    }
}

#[test]
fn tensors_of_many_windows_survive_every_kind_of_cut() {
    let model = message(
        "",
        [(
            "w",
            filled(Description::new(DType::F32, &[1100, 1001]).unwrap(), 1),
        )],
    );
    let folder = Folder::with_input(&model);

    folder
        .run("shard in.vwf a --mesh 3 --place shard:1 --compress auto")
        .succeeds();
    folder
        .run("reshard a b --mesh 2,2 --place shard:0:3,partial:sum")
        .succeeds();
    folder.run("assemble whole.vwf b").succeeds();

    assert!(folder.load("whole.vwf") == model);
}
