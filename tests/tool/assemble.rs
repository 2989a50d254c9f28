//! What `varwire assemble` refuses to overwrite or to go without, and how it checks its result.
//!
//! It joins the files that `shard` wrote, or a model that is split by tensor over several files.
//! Its first argument is the output, and the others are the inputs.

use serde_json::json;
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Run, frame_bytes, tensor_of};
use crate::shard::{folder_with_weight, shard_in_place, shards_of};

/// The files of a model that is split by tensor, named as model hubs name them.
const NUMBERED_SET: [&str; 3] = [
    "model-00001-of-00003.safetensors",
    "model-00002-of-00003.safetensors",
    "model-00003-of-00003.safetensors",
];

/// A folder with the files of [`NUMBERED_SET`], which hold one tensor each.
fn folder_with_numbered_set() -> Folder {
    Folder::of_fault("assemble-overwrites-shard")
}

/// A folder with `in.vwf`, and its two shards `rank0.vwf` and `rank1.vwf`.
fn folder_with_two_shards() -> Folder {
    let folder = folder_with_weight();
    shard_in_place(&folder, 2).succeeds();
    folder
}

/// Asserts that `assemble` sees that the first of `paths` is not meant as the output, as after
/// `varwire assemble *.vwf`, and that it changes no file.
#[track_caller]
fn assert_output_refused(folder: &Folder, paths: &[&str]) {
    let before = folder.snapshot();

    let outcome = folder.tool("assemble").args(paths).run();

    outcome.fails("the first argument is the output");
    assert_eq!(folder.snapshot(), before);
}

#[test]
fn a_file_of_a_numbered_set_is_not_overwritten() {
    assert_output_refused(&folder_with_numbered_set(), &NUMBERED_SET);
}

#[test]
fn a_file_that_holds_another_part_of_the_model_is_not_overwritten() {
    for stems in [["part0", "part1", "part2"], ["a", "b", "c"]] {
        let folder = folder_with_numbered_set();
        let names = stems.map(|stem| format!("{stem}.safetensors"));
        for (original, name) in NUMBERED_SET.iter().zip(&names) {
            folder.copy(original, name);
        }

        assert_output_refused(&folder, &names.each_ref().map(String::as_str));
    }
}

#[test]
fn the_file_of_a_tensor_parallel_rank_is_not_overwritten() {
    // Such ranks hold different tensors under the same names.
    let folder = Folder::new();
    folder.write("tp0.vwf", &frame_bytes(&message("", [("a", ramp(&[2]))])));
    folder.write("tp1.vwf", &frame_bytes(&message("", [("a", ramp(&[3]))])));

    assert_output_refused(&folder, &["tp0.vwf", "tp1.vwf"]);
}

#[test]
fn an_output_that_is_a_shard_or_is_named_like_one_is_refused() {
    // The inputs may be complete without it, so only the output itself shows the mistake.
    let folder = folder_with_two_shards();
    assert_output_refused(&folder, &["rank0.vwf", "rank1.vwf"]);
    assert_output_refused(&folder, &["rank2.vwf", "./rank0.vwf", "./rank1.vwf"]);

    folder.copy("rank0.vwf", "renamed.vwf");
    assert_output_refused(&folder, &["renamed.vwf", "rank0.vwf", "rank1.vwf"]);
}

#[test]
fn an_input_is_not_overwritten() {
    let shards = three_shards_of(1.0);

    let outcome = shards.run("assemble rank0.vwf rank0.vwf rank1.vwf");

    outcome.fails("both the input and the output");
}

#[test]
fn an_earlier_result_is_overwritten() {
    let folder = folder_with_numbered_set();
    folder.copy(NUMBERED_SET[0], "part1.safetensors");
    folder.copy(NUMBERED_SET[1], "part2.safetensors");
    let from_the_set = format!("assemble model.safetensors {}", NUMBERED_SET.join(" "));
    // This output is even named like its inputs.
    let from_the_parts = "assemble part0.safetensors part1.safetensors part2.safetensors";

    for _ in 0..2 {
        folder.run(&from_the_set).succeeds();
        folder.run(from_the_parts).succeeds();
    }

    let report = folder.run("inspect model.safetensors --json");
    assert_eq!(report.variable_names().len(), 3);
}

#[test]
fn the_file_that_a_numbered_set_lacks_is_named() {
    let folder = Folder::of_fault("assemble-missing-shard");
    let [first, second, third] = NUMBERED_SET;

    let outcome = folder.run(&format!("assemble whole.safetensors {first} {third}"));

    outcome.fails(second);
    assert!(!folder.has("whole.safetensors"));
}

/// A folder with these files, each of which holds a tensor of its own.
fn folder_of(names: &[&str]) -> Folder {
    let folder = Folder::new();
    for &name in names {
        folder.write(name, &frame_bytes(&message("", [(name, ramp(&[1]))])));
    }
    folder
}

#[test]
fn a_set_that_counts_from_1_ends_at_its_count() {
    let folder = folder_of(&["a-1-of-2.vwf"]);

    let outcome = folder.run("assemble - --to frame a-1-of-2.vwf");

    outcome.fails("a-2-of-2.vwf");
}

#[test]
fn a_set_that_counts_from_0_may_end_below_its_count() {
    let names = ["b-00-of-02.vwf", "b-01-of-02.vwf"];
    let folder = folder_of(&names);

    let outcome = folder.tool("assemble - --to frame").args(names).run();

    outcome.succeeds();
}

#[test]
fn a_set_that_counts_from_0_to_its_count_is_needed_whole() {
    let names = ["b-00-of-02.vwf", "b-01-of-02.vwf", "b-02-of-02.vwf"];
    let [first, second, third] = names;
    let folder = folder_of(&names);
    let assemble = |inputs: &[&str]| folder.tool("assemble - --to frame").args(inputs).run();

    assemble(&names).succeeds();

    // Either pair could be a whole set, if the remaining file were not in the folder.
    assemble(&[second, third]).fails(first);
    assemble(&[first, second]).fails(third);
}

/// The three shards of a tensor `w` whose elements all equal `value`.
fn three_shards_of(value: f32) -> Folder {
    let model = message("m", [("w", tensor_of(&[value; 3]))]);
    shards_of(&model, "--mesh 3 --place shard:0")
}

#[test]
fn missing_ranks_are_named() {
    let shards = three_shards_of(1.0);

    let outcome = shards.run("assemble - --to frame rank1.vwf");

    outcome.fails(r#"variable "w": missing the pieces of ranks [0, 2]"#);
}

#[test]
fn shards_of_different_runs_are_not_mixed() {
    let old = three_shards_of(1.0);
    let new = three_shards_of(2.0);
    let mixed = [
        old.path("rank0.vwf"),
        new.path("rank1.vwf"),
        old.path("rank2.vwf"),
    ];

    let outcome = old.tool("assemble - --to frame").args(mixed).run();

    let refusal = outcome.fails("pieces of different tensors");
    assert!(refusal.stdout.is_empty());
}

#[test]
fn one_of_each_set_of_replicas_is_enough() {
    let model = message("m", [("w", ramp(&[4, 2]))]);
    let shards = shards_of(&model, "--mesh 2,2 --place shard:0,replicate");

    let assembled = shards
        .run("assemble - --to frame rank1.vwf rank2.vwf")
        .succeeds();
    assert_eq!(assembled.stdout, frame_bytes(&model));

    shards
        .run("assemble - --to frame rank0.vwf rank1.vwf")
        .fails("ranks [2]");
}

/// A folder with the shards `rank0.brpc` and `rank1.brpc`. That format has no checksum of its own,
/// so only the checksums that `shard` recorded in the metadata can reveal a change.
fn folder_with_brpc_shards() -> Folder {
    let folder = folder_with_two_shards();
    folder.run("convert rank0.vwf rank0.brpc").succeeds();
    folder.run("convert rank1.vwf rank1.brpc").succeeds();
    folder
}

#[test]
fn changed_values_are_refused_unless_the_checksum_is_ignored() {
    let folder = folder_with_brpc_shards();
    let mut changed = folder.read("rank1.brpc");
    *changed.last_mut().unwrap() ^= 1;
    folder.write("rank1.brpc", &changed);
    let line = "assemble out.vwf rank0.brpc rank1.brpc";

    folder.run(line).fails("varwire.sharded_crc32");
    assert!(!folder.has("out.vwf"));

    folder.run(&format!("{line} --ignore-checksum")).succeeds();
}

#[test]
fn a_name_that_changed_in_every_shard_is_refused() {
    let folder = folder_with_brpc_shards();
    for name in ["rank0.brpc", "rank1.brpc"] {
        // Each "weight" becomes "height".
        let mut bytes = folder.read(name);
        while let Some(start) = bytes.windows(6).position(|word| word == b"weight") {
            bytes[start] = b'h';
        }
        folder.write(name, &bytes);
    }

    let outcome = folder.run("assemble out.vwf rank0.brpc rank1.brpc");

    outcome.fails("names and shapes");
}

#[test]
fn metadata_is_merged_with_a_notice_where_it_differs() {
    let folder = Folder::new();
    for (name, entries) in [
        ("x", [("format", "pt"), ("step", "1")]),
        ("y", [("step", "2"), ("tag", "b")]),
    ] {
        let mut part = message("", [(name, ramp(&[1]))]);
        let metadata = &mut part.envelope_mut().metadata;
        for (key, value) in entries {
            metadata.insert(key.into(), value.into());
        }
        folder.write(name, &frame_bytes(&part));
    }

    let outcome = folder.run("assemble out.vwf x y");

    outcome.succeeds().says("[format, step, tag] differs");
    let assembled = folder.run("inspect out.vwf --json").first_message();
    let first_values = json!({"format": "pt", "step": "1", "tag": "b"});
    assert_eq!(assembled["metadata"], first_values);
}
