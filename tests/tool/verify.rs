//! `varwire verify`, and which outputs are sealed.

use varwire::Message;
use varwire_tests::{message, ramp};

use crate::harness::{Folder, Run, convert_bytes, frame_bytes, inspect_bytes, tensor_of, tool};

fn model(value: f32) -> Message {
    let layer = tensor_of(&[value; 100_000]);
    message("m", [("a", layer.clone()), ("b", layer)])
}

#[test]
fn it_says_what_each_format_cannot_check() {
    let folder = Folder::with_input(&model(1.0));
    for (name, coverage) in [
        ("m.vwf", "the checksums and the seal match"),
        ("in.vwf", "without a seal"),
        ("m.safetensors", "safetensors has no checksums"),
        ("m.pdiparams", "pdiparams has no checksums"),
        ("m.brpc", "Paddle sends no checksums"),
    ] {
        if !folder.has(name) {
            folder.run(&format!("convert in.vwf {name}")).succeeds();
        }
        let by_path = folder.run(&format!("verify {name}"));
        let by_pipe = tool("verify -").run_with_input(&folder.read(name));

        for outcome in [by_path.succeeds(), by_pipe.succeeds()] {
            let text = outcome.text();
            assert!(text.contains(": ok, 2 variables, 800000 bytes; "), "{text}");
            assert!(text.contains(coverage), "{text}");
        }
    }
}

#[test]
fn it_goes_on_after_a_damaged_input_and_fails() {
    let folder = Folder::with_input(&model(1.0));
    let mut damaged = folder.read("in.vwf");
    damaged[500_000] ^= 1;
    folder.write("damaged.vwf", &damaged);

    let outcome = folder
        .run("verify damaged.vwf absent in.vwf")
        .fails("damaged.vwf: byte ")
        .says(r#"variable "b""#)
        .says("absent: No such file");

    assert!(outcome.text().starts_with("in.vwf: ok"));
    folder.run("verify damaged.vwf --only a").succeeds();
}

#[test]
fn halves_of_two_sealed_checkpoints_are_refused_by_every_command() {
    let sealed = |value| convert_bytes(&frame_bytes(&model(value)), "--to frame --sealed").stdout;
    let old = sealed(1.0);
    let new = sealed(2.0);
    // The second variable and the seal take this much.
    let cut = old.len() - 400_064 - 64;
    let spliced = [&old[..cut], &new[cut..]].concat();
    let folder = Folder::new();
    folder.write("in.vwf", &spliced);

    for line in [
        "verify in.vwf",
        "inspect in.vwf",
        "convert in.vwf out.safetensors",
        "diff in.vwf in.vwf",
        "shard in.vwf out --mesh 2 --place shard:0",
    ] {
        folder
            .run(line)
            .fails("the values in the seal")
            .says(r#"variable "a""#);
    }
    assert_eq!(folder.names(), ["in.vwf"]);

    // From a pipe the seal comes last, when nearly all has been passed on.
    let converted = convert_bytes(&spliced, "--to safetensors").fails("seal");
    inspect_bytes(&converted.stdout, "").fails("input ends");
}

#[test]
fn regular_files_are_sealed_and_pipes_are_not_unless_a_flag_says_otherwise() {
    const REQUIRED_FLAGS_AT: usize = 6;
    let folder = Folder::with_input(&message("m", [("w", ramp(&[4]))]));
    for (flag, file_flags, pipe_flags) in [("", 1, 0), ("--sealed", 1, 1), ("--unsealed", 0, 0)] {
        for (line, path) in [
            ("convert in.vwf out.vwf", "out.vwf"),
            ("assemble out.vwf in.vwf", "out.vwf"),
            ("convert in.vwf model/ --to frame", "model/model.vwf"),
            ("shard in.vwf a --mesh 1 --place shard:0", "a/rank0.vwf"),
            ("reshard a b --mesh 1 --place replicate", "b/rank0.vwf"),
        ] {
            folder.run(&format!("{line} {flag}")).succeeds();
            assert_eq!(
                folder.read(path)[REQUIRED_FLAGS_AT],
                file_flags,
                "{line} {flag}"
            );
        }
        let piped = folder
            .run(&format!("convert in.vwf - --to frame {flag}"))
            .succeeds();
        assert_eq!(piped.stdout[REQUIRED_FLAGS_AT], pipe_flags, "{flag}");
    }

    folder
        .run("convert in.vwf out.safetensors --sealed")
        .rejects_usage();
}
