//! Sets of files: what `assemble` refuses to overwrite or go without, and how `shard` replaces a set.

use std::fs;

use serde_json::json;
use varwire::Message;
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Outcome, confined, frame_bytes, run_with};

const SET: [&str; 3] = [
    "model-00001-of-00003.safetensors",
    "model-00002-of-00003.safetensors",
    "model-00003-of-00003.safetensors",
];

/// A folder with the frame `in.vwf`.
fn folder_with_model() -> Folder {
    let folder = Folder::new();
    folder.write(
        "in.vwf",
        &frame_bytes(&message("m", [("weight", ramp(&[600]))])),
    );
    folder
}

fn shard(folder: &Folder, rank_count: u32) -> Outcome {
    folder.run(&[
        "shard",
        "in.vwf",
        ".",
        "--mesh",
        &rank_count.to_string(),
        "--place",
        "shard:0",
    ])
}

/// The name and content of each file.
fn contents(folder: &Folder) -> Vec<(String, Vec<u8>)> {
    let files = folder
        .names()
        .into_iter()
        .filter(|name| fs::metadata(folder.path(name)).unwrap().is_file());
    files
        .map(|name| (name.clone(), folder.read(&name)))
        .collect()
}

#[track_caller]
fn assert_output_refused(folder: &Folder, paths: &[&str]) {
    let before = contents(folder);
    folder
        .run(&[&["assemble"], paths].concat())
        .fails("the first argument is the output");
    assert_eq!(contents(folder), before);
}

#[test]
fn assemble_refuses_an_output_that_was_forgotten() {
    let folder = Folder::of_fault("assemble-overwrites-shard");
    assert_output_refused(&folder, &SET);
    for names in [
        [
            "part0.safetensors",
            "part1.safetensors",
            "part2.safetensors",
        ],
        ["a.safetensors", "b.safetensors", "c.safetensors"],
    ] {
        for (name, original) in names.iter().zip(SET) {
            folder.write(name, &folder.read(original));
        }
        assert_output_refused(&folder, &names);
    }

    // Tensor-parallel ranks have the same names.
    for (name, len) in [("tp0.vwf", 2), ("tp1.vwf", 3)] {
        folder.write(name, &frame_bytes(&message("", [("a", ramp(&[len]))])));
    }
    assert_output_refused(&folder, &["tp0.vwf", "tp1.vwf"]);

    // Replicas assemble whole from any one of them, so only the output shows the mistake.
    let folder = folder_with_model();
    shard(&folder, 2).ok();
    assert_output_refused(&folder, &["rank0.vwf", "rank1.vwf"]);
    assert_output_refused(&folder, &["rank2.vwf", "./rank0.vwf", "./rank1.vwf"]);
    folder.write("renamed.vwf", &folder.read("rank0.vwf"));
    assert_output_refused(&folder, &["renamed.vwf", "rank0.vwf", "rank1.vwf"]);
}

#[test]
fn assemble_overwrites_its_own_earlier_result() {
    let folder = Folder::of_fault("assemble-overwrites-shard");
    for (name, original) in ["part1.safetensors", "part2.safetensors"].iter().zip(SET) {
        folder.write(name, &folder.read(original));
    }
    for _ in 0..2 {
        folder
            .run(&[&["assemble", "model.safetensors"], &SET[..]].concat())
            .ok();
        folder
            .run(&[
                "assemble",
                "part0.safetensors",
                "part1.safetensors",
                "part2.safetensors",
            ])
            .ok();
    }
    let report = folder
        .run(&["inspect", "model.safetensors", "--json"])
        .json();
    assert_eq!(
        report["messages"][0]["variables"].as_array().unwrap().len(),
        3
    );
}

#[test]
fn assemble_names_the_file_that_a_numbered_set_lacks() {
    let folder = Folder::of_fault("assemble-missing-shard");
    folder
        .run(&["assemble", "whole.safetensors", SET[0], SET[2]])
        .fails(SET[1]);
    assert!(!folder.names().contains(&"whole.safetensors".into()));

    let folder = Folder::new();
    let assemble = |names: &[&str]| {
        for name in names {
            folder.write(name, &frame_bytes(&message("", [(*name, ramp(&[1]))])));
        }
        folder.run(&[&["assemble", "-", "--to", "frame"], names].concat())
    };
    assemble(&["a-1-of-2.vwf"]).fails("a-2-of-2.vwf");
    // Some sets count from 0, and end below their count or at it.
    assemble(&["b-00-of-02.vwf", "b-01-of-02.vwf"]).ok();
    assemble(&["b-00-of-02.vwf", "b-01-of-02.vwf", "b-02-of-02.vwf"]).ok();
    assemble(&["b-01-of-02.vwf", "b-02-of-02.vwf"]).fails("b-00-of-02.vwf");
    assemble(&["b-00-of-02.vwf", "b-01-of-02.vwf"]).fails("b-02-of-02.vwf");
}

#[test]
fn assemble_checks_its_result_against_what_was_sharded() {
    let folder = folder_with_model();
    shard(&folder, 2).ok();
    for rank in ["rank0", "rank1"] {
        folder
            .run(&["convert", &format!("{rank}.vwf"), &format!("{rank}.brpc")])
            .ok();
    }
    let assemble = |flags: &[&str]| {
        folder.run(&[&["assemble", "out.vwf", "rank0.brpc", "rank1.brpc"], flags].concat())
    };
    let intact = [folder.read("rank0.brpc"), folder.read("rank1.brpc")];
    let mut damaged = intact[1].clone();
    *damaged.last_mut().unwrap() ^= 1;
    folder.write("rank1.brpc", &damaged);
    assemble(&[]).fails("varwire.sharded_crc32");
    assert!(!folder.names().contains(&"out.vwf".into()));
    assemble(&["--ignore-checksum"]).ok();

    for (name, mut bytes) in ["rank0.brpc", "rank1.brpc"].into_iter().zip(intact) {
        while let Some(at) = bytes.windows(6).position(|text| text == b"weight") {
            bytes[at] = b'h';
        }
        folder.write(name, &bytes);
    }
    assemble(&[]).fails("names and shapes");
}

#[test]
fn the_checksums_of_a_shard_are_those_of_the_specification() {
    let folder = folder_with_model();
    shard(&folder, 2).ok();
    let outline = [
        &6u64.to_le_bytes()[..],
        b"weight",
        &3u64.to_le_bytes(),
        b"f32",
        &1u64.to_le_bytes(),
        &600u64.to_le_bytes(),
    ];
    let expected = json!({
        "varwire.sharded_crc32": format!("{:08x}", crc32fast::hash(ramp(&[600]).bytes())),
        "varwire.sharded_outline_crc32": format!("{:08x}", crc32fast::hash(&outline.concat())),
    });
    assert_eq!(
        folder.run(&["inspect", "rank1.vwf", "--json"]).json()["messages"][0]["metadata"],
        expected
    );
}

#[test]
fn assemble_says_where_metadata_differs() {
    let folder = Folder::new();
    for (name, metadata) in [
        ("x", [("format", "pt"), ("step", "1")]),
        ("y", [("step", "2"), ("tag", "b")]),
    ] {
        let mut part: Message = message("", [(name, ramp(&[1]))]);
        part.envelope_mut()
            .metadata
            .extend(metadata.map(|(key, value)| (key.into(), value.into())));
        folder.write(name, &frame_bytes(&part));
    }
    let outcome = folder.run(&["assemble", "out.vwf", "x", "y"]);
    assert!(
        outcome.ok().stderr.contains("[format, step, tag] differs"),
        "{}",
        outcome.stderr
    );
    let metadata = &folder.run(&["inspect", "out.vwf", "--json"]).json()["messages"][0]["metadata"];
    assert_eq!(*metadata, json!({"format": "pt", "step": "1", "tag": "b"}));
}

#[test]
fn shard_removes_the_ranks_of_a_larger_run_and_nothing_else() {
    let folder = folder_with_model();
    folder.write("rank_notes.txt", b"mine");
    shard(&folder, 4).ok();
    assert!(
        shard(&folder, 2)
            .ok()
            .stderr
            .contains("removed [rank2.vwf, rank3.vwf]")
    );
    assert_eq!(
        folder.names(),
        ["in.vwf", "rank0.vwf", "rank1.vwf", "rank_notes.txt"]
    );

    folder.write("rank7.vwf", &folder.read("in.vwf"));
    let before = contents(&folder);
    shard(&folder, 3).fails("rank7.vwf would be taken for one of the new ranks");
    assert_eq!(contents(&folder), before);
}

#[test]
#[cfg(unix)]
fn shard_works_with_few_descriptors() {
    let folder = folder_with_model();
    let args = [
        "shard",
        &folder.path("in.vwf"),
        &folder.path(""),
        "--mesh",
        "150",
        "--place",
        "shard:0",
    ];
    run_with(confined("ulimit -n 10", &args), &[]).ok();
    let ranks: Vec<_> = (0..150).map(|rank| format!("rank{rank}.vwf")).collect();
    assert_eq!(folder.names().len(), 1 + ranks.len());
    let args = ["assemble", "-", "--to", "frame"]
        .into_iter()
        .chain(ranks.iter().map(String::as_str));
    assert_eq!(
        folder.run(&Vec::from_iter(args)).ok().stdout,
        folder.read("in.vwf")
    );
}

#[test]
fn a_shard_that_fails_late_leaves_the_old_set() {
    let folder = folder_with_model();
    shard(&folder, 3).ok();
    fs::create_dir(folder.path("rank140.vwf")).unwrap();
    let before = contents(&folder);
    shard(&folder, 150).fails("rank140.vwf");
    assert_eq!(contents(&folder), before);
}
