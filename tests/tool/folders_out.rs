//! Model folders as outputs.

use safetensors::SafeTensors;
use serde_json::{Value, json};
use varwire::Message;
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Run, frame_bytes, tensor_of};

fn model() -> Message {
    message(
        "",
        [
            ("a", ramp(&[1000])),
            ("b", ramp(&[1000])),
            ("c", ramp(&[1000])),
        ],
    )
}

/// A folder whose `in/` is a model as a hub has it.
fn folder_with_model() -> Folder {
    let folder = Folder::with_input(&model());
    folder.run("convert in.vwf in/").succeeds();
    for name in [
        "config.json",
        "tokenizer.model",
        "1_Pooling/config.json",
        "pytorch_model.bin",
        "onnx/model.onnx",
        "onnx/config.json",
        ".git/HEAD",
    ] {
        folder.write(&format!("in/{name}"), name.as_bytes());
    }
    folder
}

#[test]
fn a_folder_has_numbered_files_an_index_and_the_configuration() {
    let folder = folder_with_model();

    folder
        .run("convert in out/ --max-file-size 10KB")
        .succeeds()
        .says("did not copy [onnx, pytorch_model.bin]");

    let first = "model-00001-of-00002.safetensors";
    let second = "model-00002-of-00002.safetensors";
    let index_name = "model.safetensors.index.json";
    assert_eq!(
        folder.names_in("out"),
        [
            "1_Pooling",
            "config.json",
            first,
            second,
            index_name,
            "tokenizer.model"
        ]
    );
    assert_eq!(
        folder.read("out/1_Pooling/config.json"),
        b"1_Pooling/config.json"
    );

    let index: Value = serde_json::from_slice(&folder.read(&format!("out/{index_name}"))).unwrap();
    let weight_map = json!({"a": first, "b": first, "c": second});
    assert_eq!(
        index,
        json!({"metadata": {"total_size": 12_000}, "weight_map": weight_map})
    );
    for (name, file) in weight_map.as_object().unwrap() {
        let bytes = folder.read(&format!("out/{}", file.as_str().unwrap()));
        assert_eq!(
            SafeTensors::deserialize(&bytes)
                .unwrap()
                .tensor(name)
                .unwrap()
                .data(),
            ramp(&[1000]).bytes()
        );
    }
}

#[test]
fn a_model_comes_back_bit_for_bit_through_frames_and_shards() {
    let folder = folder_with_model();

    folder
        .run("convert in frames/ --compress auto --max-file-size 5KB")
        .succeeds();
    assert!(folder.has("frames/model.vwf.index.json"));
    assert!(
        folder
            .run("verify frames")
            .text()
            .contains("the seal match")
    );
    folder
        .run("shard frames two --mesh 2 --place shard:0")
        .succeeds();
    folder
        .run("reshard two three --mesh 3 --place shard:0")
        .succeeds();
    folder.run("assemble back/ three").succeeds();

    for name in ["model.safetensors", "config.json", "tokenizer.model"] {
        assert_eq!(
            folder.read(&format!("back/{name}")),
            folder.read(&format!("in/{name}"))
        );
    }
}

#[test]
fn every_file_of_a_folder_is_aligned_even_from_a_pipe() {
    let halves = |count| tensor_of(&vec![1u16; count]);
    let mixed = message(
        "",
        [("a", halves(1001)), ("b", halves(1001)), ("c", ramp(&[1]))],
    );
    let folder = Folder::new();

    folder
        .tool("convert - out/ --max-file-size 3500")
        .run_with_input(&frame_bytes(&mixed))
        .succeeds();

    for name in folder
        .names_in("out")
        .iter()
        .filter(|name| name.ends_with(".safetensors"))
    {
        let (_, header) = SafeTensors::read_metadata(&folder.read(&format!("out/{name}"))).unwrap();
        for info in header.tensors().values() {
            assert_eq!(info.data_offsets.0 % (info.dtype.bitsize() / 8), 0);
        }
    }
    let loaded = folder.load("out");
    assert!(
        mixed
            .variables()
            .iter()
            .all(|(name, variable)| loaded.get(name) == Some(variable))
    );
}

#[test]
fn metadata_names_a_framework_as_transformers_needs() {
    let folder = Folder::with_input(&model());

    folder
        .run("convert in.vwf out/ --metadata step=3")
        .succeeds()
        .says("format=pt");

    assert_eq!(
        json!(folder.load("out").envelope().metadata),
        json!({"format": "pt", "step": "3"})
    );
}

#[test]
fn a_new_model_replaces_all_of_an_earlier_one_and_nothing_else() {
    let folder = Folder::with_input(&model());
    folder
        .run("convert in.vwf out/ --max-file-size 1")
        .succeeds();
    let variant = "model-00001-of-00001.fp16.safetensors";
    folder.write(&format!("out/{variant}"), b"mine");

    folder
        .run("convert in.vwf out/ --only a")
        .succeeds()
        .says("removed [model-00001-of-00003.safetensors, ");

    assert_eq!(folder.names_in("out"), [variant, "model.safetensors"]);
    folder
        .run("convert in.vwf out/ --to frame")
        .fails("of another model");
    folder.remove("out/model.safetensors");
    folder
        .run("convert in.vwf out/ --to pdiparams")
        .fails("of another model");
    assert_eq!(folder.names_in("out"), [variant]);
}

#[test]
fn a_failure_in_the_last_file_leaves_no_folder_or_the_old_one() {
    let folder = Folder::with_input(&model());
    folder.run("convert in.vwf old/").succeeds();
    let mut damaged = folder.read("in.vwf");
    let offset = damaged.len() - 100;
    damaged[offset] ^= 1;
    folder.write("in.vwf", &damaged);

    for output in ["old/", "new/", "new/in/depth/"] {
        folder
            .run(&format!("convert in.vwf {output} --max-file-size 1"))
            .fails("checksum");
    }

    assert_eq!(folder.names(), ["in.vwf", "old"]);
    assert_eq!(folder.names_in("old"), ["model.safetensors"]);
    assert_eq!(folder.load("old"), model());
}

#[test]
fn the_input_is_never_replaced() {
    let folder = folder_with_model();
    for line in [
        "convert in in/",
        "convert in in/model.safetensors",
        "convert in/model.safetensors in/",
        "assemble in/ in",
    ] {
        folder
            .run(&format!("{line} --only a"))
            .fails("both the input and the output");
    }
    assert_eq!(folder.load("in"), model());
}

#[test]
fn an_output_inside_the_input_is_not_copied_into_itself() {
    let folder = folder_with_model();
    for _ in 0..2 {
        folder
            .run("convert in in/small/ --compress auto")
            .succeeds();
    }
    assert_eq!(
        folder.names_in("in/small"),
        ["1_Pooling", "config.json", "model.vwf", "tokenizer.model"]
    );
}

#[test]
fn paddles_folders_come_back_byte_for_byte() {
    let folder = Folder::of_fault("slash-in-name");

    folder.run("convert model middle/").succeeds();
    folder.run("convert middle back/ --to pdiparams").succeeds();

    assert_eq!(folder.names_in("back"), ["__model__", "bn0", "bn1"]);
    for name in ["__model__", "bn0/mean", "bn1/mean"] {
        assert_eq!(
            folder.read(&format!("back/{name}")),
            folder.read(&format!("model/{name}"))
        );
    }
    folder.run("convert middle back/ --to pdiparams").succeeds();
    folder
        .run("convert middle back/ --to pdiparams --only bn0*")
        .fails("of another model");
}

#[test]
fn a_name_that_cannot_be_a_file_in_the_folder_is_refused() {
    let outside = Folder::new();
    let absolute = outside.path("w");
    for (name, reason) in [
        ("../w", "leaves the folder"),
        (absolute.to_str().unwrap(), "leaves the folder"),
        ("", "cannot name a file"),
        ("b//c", "cannot name"),
        (".hidden", "cannot name"),
        ("w.safetensors", "cannot name"),
        ("a/b", "the file of another variable"),
    ] {
        let folder = Folder::with_input(&message("", [("a", ramp(&[1])), (name, ramp(&[1]))]));

        folder
            .run("convert in.vwf out/ --to pdiparams")
            .fails(reason);

        assert_eq!(folder.names(), ["in.vwf"]);
    }
    assert!(outside.names().is_empty());
}

#[test]
#[cfg(unix)]
fn a_folder_can_have_more_files_than_the_process_has_descriptors() {
    let mut many = Message::new("");
    for number in 0..300 {
        many.push(format!("{number:03}"), ramp(&[2000])).unwrap();
    }
    let folder = Folder::with_input(&many);

    for line in ["convert in.vwf out/ --to pdiparams", "diff in.vwf out"] {
        crate::harness::confined("ulimit -n 160", line)
            .current_dir(&folder)
            .run()
            .succeeds();
    }
}

#[test]
fn flags_that_do_not_suit_the_output_are_bad_usage() {
    let folder = Folder::with_input(&model());
    for flags in [
        "out.vwf --max-file-size 1GB",
        "out/ --max-file-size 0",
        "out/ --max-file-size big",
        "out/ --to safetensors --compress auto",
        "out",
    ] {
        folder
            .run(&format!("convert in.vwf {flags}"))
            .rejects_usage();
    }
    assert_eq!(folder.names(), ["in.vwf"]);
}

#[test]
#[cfg(unix)]
fn a_link_in_the_output_is_replaced_and_not_the_file_that_others_share() {
    let folder = Folder::with_input(&model());
    folder.run("convert in.vwf blob.safetensors").succeeds();
    folder.write("snapshot/config.json", b"{}");
    folder.link("snapshot/model.safetensors", "../blob.safetensors");

    folder.run("convert in.vwf snapshot/ --only a").succeeds();

    assert_eq!(folder.load("blob.safetensors"), model());
    assert_eq!(folder.load("snapshot").variables().len(), 1);
}

#[test]
#[cfg(unix)]
fn an_input_is_not_replaced_by_way_of_a_link() {
    let folder = folder_with_model();
    folder
        .run("shard in.vwf shards --mesh 2 --place shard:0")
        .succeeds();
    folder.write("links/config.json", b"{}");
    folder.link("links/weights.safetensors", "../in/model.safetensors");
    folder.write("ranks/config.json", b"{}");
    folder.link("ranks/rank0.vwf", "../shards/rank0.vwf");

    for line in [
        "convert links in/",
        "convert links/weights.safetensors in/",
        "reshard shards ranks --mesh 3 --place shard:0",
    ] {
        folder.run(line).fails("both the input and the output");
    }
}

#[test]
fn an_adapter_keeps_the_name_that_its_library_looks_for() {
    let folder = Folder::with_input(&model());
    folder.write("in/adapter_config.json", b"{}");
    folder
        .run("convert in.vwf in/adapter_model.safetensors")
        .succeeds();

    folder
        .run("convert in frames/ --compress auto --max-file-size 1")
        .succeeds();
    folder.run("convert frames back/").succeeds();

    assert_eq!(folder.names_in("back"), folder.names_in("in"));
}

#[test]
fn a_program_that_could_not_load_the_output_is_not_copied() {
    let folder = Folder::of_fault("file-per-variable");

    folder
        .run("convert model out/ --to pdiparams --exclude a")
        .succeeds()
        .says(r#"wants "a""#);

    assert_eq!(folder.names_in("out"), ["b"]);
}
