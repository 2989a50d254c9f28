//! `varwire shard`, which cuts a model into one file for each rank.
//!
//! The ranks are the processes of a job, laid out as a grid that is called the mesh. What a rank
//! holds of a tensor is its shard.

use std::fs;

use serde_json::json;
use varwire::Message;
use varwire_tests::{assert_includes, message, ramp};

use crate::harness::{Folder, Outcome, Run, crc32_hex, frame_bytes, tool};

/// Six ranks in two rows. Dim 1 of each tensor is cut in two, and a row's ranks hold equal shards.
const TWO_BY_THREE: &str = "--mesh 2,3 --place shard:1,replicate --ranks 5,0,9,2,7,1";

/// A matrix, and variables that cannot be cut along dim 1 for one reason or another.
fn awkward_model() -> Message {
    let variables = [
        ("w", ramp(&[2, 5])),
        ("scalar", ramp(&[])),
        ("empty", ramp(&[0, 4])),
        ("../bias\n", ramp(&[3])),
        ("rows", ramp(&[1, 2]).with_rows(9, vec![4]).unwrap()),
    ];
    message("model", variables)
}

/// Shards `model` into `shards`, from a file in another folder.
pub fn shard_into(shards: &Folder, model: &Message, flags: &str) -> Outcome {
    let inputs = Folder::new();
    inputs.write("in.vwf", &frame_bytes(model));
    let mut shard = inputs.tool(&format!("shard in.vwf {flags}"));
    shard.arg(shards.as_ref()).run()
}

/// A new folder with the files that `shard` makes of `model`.
pub fn shards_of(model: &Message, flags: &str) -> Folder {
    let shards = Folder::new();
    shard_into(&shards, model, flags).succeeds();
    shards
}

/// A folder whose `in.vwf` holds one tensor, `weight`, of 600 floats.
pub fn folder_with_weight() -> Folder {
    let folder = Folder::new();
    let model = message("m", [("weight", ramp(&[600]))]);
    folder.write("in.vwf", &frame_bytes(&model));
    folder
}

/// Cuts the folder's `in.vwf` along dim 0, into `rank0.vwf` and so on beside it.
pub fn shard_in_place(folder: &Folder, rank_count: u32) -> Outcome {
    let line = format!("shard in.vwf . --mesh {rank_count} --place shard:0");
    folder.run(&line)
}

#[test]
fn assemble_undoes_shard_from_files_in_any_order() {
    let model = awkward_model();
    for flags in [
        TWO_BY_THREE,
        "--mesh 4 --place shard:0 --split balanced --compress auto",
        "--mesh 2,2,2 --place partial:sum,shard:1:2,Shard:1",
        "--mesh 130 --place partial:avg",
    ] {
        let shards = shards_of(&model, flags);
        let names = shards.names();
        let paths = names.iter().rev().map(|name| shards.path(name));

        let assembled = tool("assemble - --to frame").args(paths).run().succeeds();

        assert_eq!(assembled.stdout, frame_bytes(&model), "{flags}");
    }
}

#[test]
fn shard_writes_a_file_for_each_rank_and_says_what_it_replicates() {
    let shards = Folder::new();

    shard_into(&shards, &awkward_model(), TWO_BY_THREE)
        .succeeds()
        .says(r"replicated [scalar, ../bias\n] along")
        .says("replicated [rows] whole");

    let expected_names = [0, 1, 2, 5, 7, 9].map(|rank| format!("rank{rank}.vwf"));
    assert_eq!(shards.names(), expected_names);
}

#[test]
fn inspect_shows_what_a_rank_holds() {
    let shards = shards_of(&awkward_model(), TWO_BY_THREE);

    let report = shards.run("inspect rank7.vwf --json --values w --roundtrip");
    let expected = json!({
        "kind": "dist",
        "shape": [2, 2],
        "global_shape": [2, 5],
        "rank": 7,
        "split": "ceil",
        "ranges": [[[0, 2]], [[3, 5]]],
        "mesh": {"shape": [2, 3], "process_ids": [5, 0, 9, 2, 7, 1]},
        "placements": [{"kind": "shard", "dim": 1}, {"kind": "replicate"}],
        "values": [3.0, 4.0, 8.0, 9.0],
    });
    assert_includes(&report.variables()[0], &expected, "w");
    let roundtrip = json!({"brpc": "identical", "frame": "identical"});
    assert_eq!(report.json()["roundtrip"], roundtrip);

    let table = shards.run("inspect rank7.vwf").succeeds();
    let summary = "rank 7 holds [0..2, 3..5] of [2, 5], \
        mesh [d0=2 shard:1, d1=3 replicate] of ranks [5, 0, 9, 2, 7, 1], split ceil";
    assert!(table.text().contains(summary));
}

#[test]
fn diff_tells_equal_shards_of_two_ranks_apart() {
    let shards = shards_of(&awkward_model(), TWO_BY_THREE);

    let outcome = shards.run("diff rank7.vwf rank1.vwf");

    assert!(outcome.text().contains("w: rank: 7 vs 1"));
}

#[test]
fn a_shard_is_not_taken_for_a_whole_tensor() {
    let shards = shards_of(&awkward_model(), TWO_BY_THREE);

    let converted = shards.run("convert rank7.vwf a.safetensors");
    converted.fails("cannot hold placements");

    let sharded_again = shards.run("shard rank7.vwf again --mesh 2 --place replicate");
    sharded_again.fails("assemble it first");
}

#[test]
fn the_checksums_of_a_shard_are_those_of_the_specification() {
    // `format-spec/dist.md` gives this layout for the outline.
    let outline = [
        &6u64.to_le_bytes()[..], // the length of the name
        b"weight",
        &3u64.to_le_bytes(), // the length of the dtype's name
        b"f32",
        &1u64.to_le_bytes(), // the number of dims
        &600u64.to_le_bytes(),
    ];
    let expected = json!({
        "varwire.sharded_crc32": crc32_hex(ramp(&[600]).bytes()),
        "varwire.sharded_outline_crc32": crc32_hex(&outline.concat()),
    });
    let folder = folder_with_weight();

    shard_in_place(&folder, 2).succeeds();

    let rank_1 = folder.run("inspect rank1.vwf --json").first_message();
    assert_eq!(rank_1["metadata"], expected);
}

#[test]
fn a_bad_mesh_is_bad_usage_and_writes_nothing() {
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
        let shards = Folder::new();

        let outcome = shard_into(&shards, &awkward_model(), flags);

        outcome.rejects_usage().says(reason);
        assert!(shards.names().is_empty(), "{flags}");
    }
}

#[test]
fn a_mesh_over_the_limit_is_refused() {
    let flags = "--mesh 65536,65536 --place replicate,replicate";

    shard_into(&Folder::new(), &awkward_model(), flags).fails("max_mesh_ranks");
}

#[test]
fn the_ranks_of_an_earlier_larger_run_are_removed_and_nothing_else() {
    let folder = folder_with_weight();
    folder.write("rank_notes.txt", b"mine");
    shard_in_place(&folder, 4).succeeds();

    let outcome = shard_in_place(&folder, 2);

    outcome.succeeds().says("removed [rank2.vwf, rank3.vwf]");
    let expected_names = ["in.vwf", "rank0.vwf", "rank1.vwf", "rank_notes.txt"];
    assert_eq!(folder.names(), expected_names);
}

#[test]
fn a_file_that_is_only_named_like_a_shard_stops_the_run() {
    let folder = folder_with_weight();
    shard_in_place(&folder, 2).succeeds();
    folder.copy("in.vwf", "rank7.vwf");
    let before = folder.snapshot();

    let outcome = shard_in_place(&folder, 3);

    outcome.fails("rank7.vwf would be taken for one of the new ranks");
    assert_eq!(folder.snapshot(), before);
}

#[test]
fn a_run_that_fails_late_leaves_the_old_set() {
    let folder = folder_with_weight();
    shard_in_place(&folder, 3).succeeds();
    // A folder is in the way of one of the last files.
    fs::create_dir(folder.path("rank140.vwf")).unwrap();
    let before = folder.snapshot();

    let outcome = shard_in_place(&folder, 150);

    outcome.fails("rank140.vwf");
    assert_eq!(folder.snapshot(), before);
}

#[test]
#[cfg(unix)]
fn there_can_be_more_ranks_than_file_descriptors() {
    let folder = folder_with_weight();
    let rank_files: Vec<_> = (0..150).map(|rank| format!("rank{rank}.vwf")).collect();

    let line = "shard in.vwf . --mesh 150 --place shard:0";
    let mut shard = crate::harness::confined("ulimit -n 10", line);
    shard.current_dir(&folder).run().succeeds();

    assert_eq!(folder.names().len(), 1 + rank_files.len());
    let assembled = folder.tool("assemble - --to frame").args(rank_files).run();
    assert_eq!(assembled.succeeds().stdout, folder.read("in.vwf"));
}
