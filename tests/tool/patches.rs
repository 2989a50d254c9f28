//! `delta` and `apply`, and what the other commands make of a patch.

use varwire::{DType, Description, Message};
use varwire_tests::strategies::filled;
use varwire_tests::versions::{as_message, model_at};
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Run, Server, crc32_hex, frame_bytes};

/// `0.vwf`, `1.vwf` and so on for these versions, and `p1.vwf` and so on for the steps between them.
fn chain(versions: impl IntoIterator<Item = Message>) -> Folder {
    let folder = Folder::new();
    for (step, mut version) in versions.into_iter().enumerate() {
        version
            .envelope_mut()
            .metadata
            .insert("step".into(), step.to_string());
        folder.write(&format!("{step}.vwf"), &frame_bytes(&version));
        if step > 0 {
            folder
                .run(&format!("delta {}.vwf {step}.vwf p{step}.vwf", step - 1))
                .succeeds();
        }
    }
    folder
}

pub fn training_run() -> Folder {
    chain((0..4).map(|step| as_message(&model_at(step))))
}

#[test]
fn a_chain_of_patches_gives_the_last_version_with_its_metadata() {
    let folder = training_run();

    folder
        .run("apply 0.vwf p1.vwf p2.vwf p3.vwf --output out.vwf")
        .succeeds();

    assert!(folder.load("out.vwf") == folder.load("3.vwf"));
    assert!(folder.read("p1.vwf").len() < folder.read("1.vwf").len() / 100);
}

#[test]
fn folders_pipes_and_other_formats_are_patched_too() {
    let folder = training_run();
    folder
        .run("convert 0.vwf base/ --max-file-size 10KB")
        .succeeds();
    folder.write("base/config.json", b"{}");
    folder.run("convert 1.vwf new.safetensors").succeeds();

    let patch = folder.run("delta base new.safetensors -").succeeds().stdout;
    folder
        .tool("apply base - --output out/")
        .run_with_input(&patch)
        .succeeds();

    folder
        .run("diff out new.safetensors --ignore-metadata")
        .succeeds();
    assert!(folder.has("out/config.json"));
}

#[test]
fn a_chain_in_the_wrong_order_names_the_first_misfit_and_writes_nothing() {
    // In the second, every tensor goes whole.
    let noise = |seed: u64| {
        message(
            "",
            [(
                "w",
                filled(Description::new(DType::F32, &[999]).unwrap(), seed << 40),
            )],
        )
    };
    for folder in [training_run(), chain((0..4).map(noise))] {
        folder.write("out.vwf", b"earlier");
        let before = folder.snapshot();

        folder
            .run("apply 0.vwf p1.vwf p3.vwf p2.vwf --output out.vwf")
            .fails("cannot apply p3.vwf");
        let piped = folder
            .run("apply 0.vwf p2.vwf --output - --to frame")
            .fails("cannot apply p2.vwf");

        assert!(folder.snapshot() == before && piped.stdout.is_empty());
        folder
            .run("apply 0.vwf p1.vwf p1.vwf p2.vwf --output out.vwf")
            .succeeds()
            .says("p1.vwf has been applied already");
        assert!(folder.load("out.vwf") == folder.load("2.vwf"));
    }
}

#[test]
fn the_order_is_checked_where_tensors_come_and_go_and_under_a_filter() {
    let noise = |seed: u64| filled(Description::new(DType::F32, &[999]).unwrap(), seed << 40);
    let folder = chain([
        message("", [("v", noise(0))]),
        message("", [("v", noise(1)), ("w", noise(2))]),
        message("", [("v", noise(3)), ("w", noise(4))]),
        message("", [("v", noise(3))]),
    ]);

    for flags in [
        "0.vwf p2.vwf --only w",
        "0.vwf p2.vwf --exclude w",
        "1.vwf p3.vwf --only w",
        "2.vwf p1.vwf --only w",
    ] {
        folder
            .run(&format!("apply {flags} --output out.vwf"))
            .fails("cannot apply");
    }
    folder.run("convert p2.vwf part.vwf --only w").succeeds();
    folder
        .run("apply 1.vwf part.vwf --output out.vwf")
        .succeeds();
    assert!(folder.load("out.vwf").get("w") == Some(&noise(4)));
}

#[test]
fn a_model_and_a_patch_are_not_taken_for_each_other() {
    let folder = chain([1, 2].map(|len| message("", [("w", ramp(&[len]))])));
    folder
        .run("apply p1.vwf 0.vwf --output out.vwf")
        .fails("p1.vwf is a patch");
    folder
        .run("delta 0.vwf p1.vwf out.vwf")
        .fails("p1.vwf is a patch");
    folder
        .run("apply 0.vwf 1.vwf --output out.vwf")
        .succeeds()
        .says("only whole tensors");

    training_run()
        .run("apply p1.vwf 0.vwf --output out.vwf")
        .fails("p1.vwf is a patch");
}

#[test]
fn a_damaged_tensor_that_is_added_is_found_before_any_output() {
    let first = ("first", ramp(&[100_000]));
    let folder = chain([
        message("", [first.clone()]),
        message("", [first, ("added", ramp(&[9000]))]),
    ]);
    folder
        .run("delta 0.vwf 1.vwf p.vwf --compress none")
        .succeeds();
    let mut bytes = folder.read("p.vwf");
    bytes[20_000] ^= 1;
    folder.write("p.vwf", &bytes);

    let run = folder
        .run("apply 0.vwf p.vwf --output - --to frame")
        .fails("added");

    assert!(run.stdout.is_empty());
}

#[test]
fn delta_says_which_other_files_of_a_folder_it_leaves_out() {
    let folder = training_run();
    for (step, config) in ["{}", "[]"].into_iter().enumerate() {
        folder
            .run(&format!("convert {step}.vwf {step}/"))
            .succeeds();
        folder.write(&format!("{step}/config.json"), config.as_bytes());
        folder.write(&format!("{step}/pooling/config.json"), config.as_bytes());
        folder.write(&format!("{step}/tokenizer.json"), b"same");
    }
    folder.write("0/gone.txt", b"");
    folder
        .run("delta 0 1 p.vwf")
        .succeeds()
        .says("the changes to [config.json, gone.txt, pooling/config.json] are left out");
    folder
        .run("apply 0 p.vwf --output 1/")
        .succeeds()
        .says("replacing [config.json, pooling/config.json] with what 0 has");
}

#[test]
fn inspect_shows_what_a_patch_changes() {
    let old = ramp(&[10, 20]);
    let mut new = old.clone();
    new.values_mut::<f32>().unwrap()[7] = -1.0;
    let folder = chain([
        message("", [("w", old.clone()), ("gone", ramp(&[1]))]),
        message("", [("w", new.clone()), ("added", ramp(&[2]))]),
    ]);
    let [base_crc, new_crc] = [old, new].map(|tensor| crc32_hex(tensor.bytes()));

    let text = format!("1 change (0.50%) in f32 [10, 20], from CRC32 {base_crc} to {new_crc}");
    let report = folder.run("inspect p1.vwf --roundtrip").succeeds();
    assert!(report.text().contains(&text) && report.text().contains("removes the tensor"));

    let variables = folder.run("inspect p1.vwf --json").variables();
    assert_eq!(variables[0]["tensor"]["shape"], serde_json::json!([10, 20]));
    assert_eq!(variables[0]["change_count"], 1);
    assert_eq!(variables[0]["base_crc32"], base_crc);
    assert_eq!(variables[1]["kind"], "dense");
    assert_eq!(variables[2]["action"], "removal");

    assert!(folder.run("ls p1.vwf").succeeds().text().contains(&text));
    let listed = folder.run("ls p1.vwf --json").variables();
    assert_eq!(listed[0]["action"], "changes");
    assert_eq!(listed[1].get("action"), None);

    let tallied = folder.run("inspect p1.vwf --json --stats").variables();
    assert_eq!(tallied[0].get("stats"), None);
    assert_eq!(tallied[1]["stats"]["max"], 1.0);
    let table = folder.run("inspect p1.vwf --stats").succeeds();
    let row = table
        .text()
        .lines()
        .find(|line| line.contains("1 change"))
        .unwrap()
        .to_owned();
    assert_eq!(
        row.split_whitespace().filter(|cell| *cell == "-").count(),
        5
    );

    folder.run("apply 0.vwf p1.vwf --output out.vwf").succeeds();
    assert_eq!(folder.load("out.vwf"), folder.load("1.vwf"));
}

#[test]
fn filters_choose_the_tensors_of_both_commands() {
    let folder = training_run();
    folder
        .run("delta 0.vwf 1.vwf head.vwf --only head")
        .succeeds();
    folder
        .run("apply 0.vwf head.vwf --output out.vwf")
        .succeeds();
    folder
        .run("apply 0.vwf p1.vwf --output part.vwf --only head")
        .succeeds();

    let out = folder.load("out.vwf");
    assert!(out.get("embed") == model_at(0).get("embed").ok());
    assert_eq!(out.get("head"), model_at(1).get("head").ok());
    assert_eq!(folder.load("part.vwf").variables(), &out.variables()[2..]);
}

#[test]
fn nothing_takes_a_patch_for_a_tensor() {
    let folder = training_run();
    let before = folder.snapshot();

    for output in ["out.safetensors", "out.pdiparams", "out.brpc", "out/"] {
        folder
            .run(&format!("convert p1.vwf {output} --lossy --any-dtype"))
            .fails("cannot hold a patch");
    }
    folder
        .run("convert p1.vwf out.vwf --slice head=0:1 --lossy")
        .fails("slicing a patch");
    folder
        .run("shard p1.vwf out --mesh 2 --place shard:0")
        .fails("is a patch");
    folder
        .run("delta p1.vwf p2.vwf out.vwf")
        .fails("is a patch");
    folder
        .run("apply p1.vwf p2.vwf --output out.vwf")
        .fails("is a patch");
    folder
        .run("delta 0.vwf 1.vwf out.safetensors")
        .rejects_usage();
    folder.run("delta - - out.vwf").rejects_usage();
    folder
        .run("apply 0.vwf p1.vwf --output 0.vwf")
        .fails("both the input and the output");
    assert!(
        folder
            .run("diff p1.vwf p2.vwf")
            .text()
            .contains("head: patch")
    );
    assert!(folder.snapshot() == before);

    let server = Server::start("");
    let sent = server
        .send("- --wire frame")
        .run_with_input(&folder.read("p1.vwf"));
    sent.fails("does not take patches");
}

#[test]
fn a_removal_that_is_left_out_of_a_chain_is_noticed() {
    let kept = ("kept", ramp(&[9]));
    let folder = chain([
        message("", [kept.clone(), ("gone", ramp(&[1]))]),
        message("", [kept.clone()]),
        message("", [kept]),
    ]);
    folder
        .run("apply 0.vwf p2.vwf --output out.vwf")
        .succeeds()
        .says("kept [gone], of which p2.vwf says nothing");
}

#[test]
fn of_several_patches_in_one_file_the_misfit_is_named() {
    let folder = training_run();
    folder.write(
        "all.vwf",
        &["p1.vwf", "p3.vwf"].map(|name| folder.read(name)).concat(),
    );
    folder
        .run("apply 0.vwf all.vwf --output out.vwf")
        .fails("cannot apply patch 2 of all.vwf");
}

#[test]
fn apply_takes_the_flags_of_convert() {
    let folder = training_run();
    folder.run("convert 0.vwf base.safetensors").succeeds();
    let mut bytes = folder.read("base.safetensors");
    bytes.extend([0; 8]);
    folder.write("base.safetensors", &bytes);

    let line = "apply base.safetensors p1.vwf --output out/ --unsealed";
    folder.run(line).fails("left over");
    folder.run(&format!("{line} --lossy")).succeeds();
    folder
        .run("diff out/model.safetensors 1.vwf --ignore-metadata")
        .succeeds();
}
