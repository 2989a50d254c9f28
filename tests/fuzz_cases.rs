//! The fuzz targets' properties, on their seeds and on every input that once failed. It is one test,
//! since they count the allocations of the whole process.

#[path = "../fuzz/src/properties/mod.rs"]
mod properties;

use varwire_tests::repo;

#[test]
fn every_seed_and_every_past_failure_has_the_properties() {
    for source in repo("fuzz/fuzz_targets").read_dir().unwrap() {
        let path = source.unwrap().path();
        let target = path.file_stem().unwrap().to_str().unwrap();
        let (seeds, failures) = (
            properties::seeds(target),
            repo("fuzz/regressions").join(target).read_dir(),
        );
        assert!(seeds.len() > 2, "{target} lacks seeds");
        let failures = failures
            .into_iter()
            .flatten()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap());
        for (index, input) in seeds.into_iter().chain(failures).enumerate() {
            println!("{target} {index}");
            properties::check(target, &input);
        }
    }

    // Without the repair, a mutated frame would never get past its checksums.
    for compression in [
        varwire::frame::Compression::None,
        varwire::frame::Compression::Auto,
    ] {
        let sent = varwire_tests::message(
            "name",
            ["a", "b"].map(|name| (name, varwire_tests::ramp(&[999]))),
        );
        let mut frame = varwire_tests::encode(
            varwire::frame::Encoder::with_compression(compression),
            &sent,
        )
        .to_vec();
        let at = frame.windows(4).position(|text| text == b"name").unwrap();
        frame[at] = b'g';
        let repaired = varwire::Decoder::decode(
            varwire::frame::Decoder::new(),
            properties::repair::frame(&frame).into(),
        )
        .unwrap();
        assert_eq!(
            (&*repaired.envelope().name, repaired.variables()),
            ("game", sent.variables())
        );
    }
}
