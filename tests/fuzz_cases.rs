//! The fuzz targets' properties, on their seeds and on every input that once failed. It is one
//! test, since the properties count the allocations of the whole process.

#[path = "../fuzz/src/properties/mod.rs"]
mod properties;

use varwire::Decoder;
use varwire::frame::{self, Compression, DecodeOptions};
use varwire_tests::{encode, message, ramp, repair, repo};

use properties::Target;

#[test]
fn every_seed_and_every_past_failure_has_the_properties() {
    // Going by the files shows a target that the table lacks.
    for entry in repo("fuzz/fuzz_targets").read_dir().unwrap() {
        let path = entry.unwrap().path();
        let name = path.file_stem().unwrap().to_str().unwrap();
        check_known_inputs(Target::named(name));
    }

    // Without the repair, a mutated frame would never get past its checksums.
    check_that_a_repaired_frame_decodes(Compression::None);
    check_that_a_repaired_frame_decodes(Compression::Auto);
}

fn check_known_inputs(target: &Target) {
    let mut inputs = (target.seeds)();
    assert!(inputs.len() > 2, "{} lacks seeds", target.name);

    // A target that has never failed has no folder.
    if let Ok(entries) = repo("fuzz/regressions").join(target.name).read_dir() {
        for entry in entries {
            inputs.push(std::fs::read(entry.unwrap().path()).unwrap());
        }
    }

    for (index, input) in inputs.iter().enumerate() {
        // If the check panics, the last line of output says on which input.
        println!("{} {index}", target.name);
        (target.check)(input);
    }
}

fn check_that_a_repaired_frame_decodes(compression: Compression) {
    let sent = message("name", [("a", ramp(&[999])), ("b", ramp(&[999]))]);
    let mut bytes = encode(frame::Encoder::with_compression(compression), &sent).to_vec();
    let name_at = bytes.windows(4).position(|text| text == b"name").unwrap();
    bytes[name_at] = b'g';

    repair::whole_frame(&mut bytes, DecodeOptions::default());

    let received = frame::Decoder::new().decode(bytes.into()).unwrap();
    assert_eq!(received.envelope().name.as_str(), "game");
    assert_eq!(received.variables(), sent.variables());
}
