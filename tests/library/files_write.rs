//! Writing files and folders from the library.

use std::fs;
use std::path::Path;

use varwire::files::{
    self, Checkpoint, Format, ReadOptions, Sealing, Tensor, WriteOptions, Writer,
};
use varwire::frame::{self, Compression, StoredChunk};
use varwire::{DType, Encoder, Envelope, Message, Pieces, Variable};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{assert_fails, encode, message, ramp};

fn names_in(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).unwrap() {
        names.push(entry.unwrap().file_name().into_string().unwrap());
    }
    names.sort();
    names
}

fn three_layers() -> Message {
    message(
        "",
        [
            ("a", ramp(&[3000])),
            ("b", ramp(&[0])),
            ("c", ramp(&[2, 2000])),
        ],
    )
}

fn writer_of(model: &Message, path: &Path, options: &WriteOptions) -> Writer {
    let variables = Checkpoint::of_message(model)
        .unwrap()
        .descriptions()
        .unwrap();
    Writer::create(path, model.envelope(), &variables, options).unwrap()
}

#[test]
fn a_writer_takes_tensors_in_any_order_and_shows_nothing_before_the_end() {
    let model = three_layers();
    let options = WriteOptions::default().with_max_file_len(20_000);
    for name in ["m.vwf", "m.safetensors", "m.brpc", "m/"] {
        for order in [["a", "b", "c"], ["c", "b", "a"], ["b", "c", "a"]] {
            let folder = tempfile::tempdir().unwrap();
            let path = folder.path().join(name);

            let mut writer = writer_of(&model, &path, &options);
            for name in order {
                writer.write(name, model.get(name).unwrap()).unwrap();
            }
            assert!(!path.exists());
            writer.finish().unwrap();

            assert_eq!(
                Checkpoint::open(&path).unwrap().load().unwrap().variables(),
                model.variables()
            );
        }
    }
}

#[test]
fn a_writer_refuses_what_was_not_announced_and_goes_on() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.vwf");
    let model = message("", [("a", ramp(&[2]))]);
    let mut writer = writer_of(&model, &path, &WriteOptions::default());

    assert_fails!(writer.write("z", &ramp(&[2])), Misuse(_));
    assert_fails!(writer.write("a", &ramp(&[3])), ShapeMismatch { .. });
    assert_fails!(
        writer.write("a", &Variable::dense(&[2], vec![0i32, 1]).unwrap()),
        DTypeMismatch { .. }
    );
    assert_fails!(
        writer.write("a", &ramp(&[2]).with_rows(5, vec![0, 1]).unwrap()),
        Misuse(_)
    );
    writer.write("a", &ramp(&[2])).unwrap();
    assert_fails!(writer.write("a", &ramp(&[2])), Misuse(_));
    writer.finish().unwrap();

    assert_eq!(Checkpoint::open(&path).unwrap().load().unwrap(), model);
}

#[test]
fn a_writer_that_lacks_a_tensor_names_it_and_leaves_nothing() {
    for name in ["m.vwf", "m/"] {
        let folder = tempfile::tempdir().unwrap();
        let options = WriteOptions::default().with_max_file_len(1);
        let mut writer = writer_of(&three_layers(), &folder.path().join(name), &options);
        writer.write("a", &ramp(&[3000])).unwrap();

        assert_eq!(
            assert_fails!(writer.finish(), Misuse(_)).variable(),
            Some("b")
        );
        assert!(names_in(folder.path()).is_empty());
    }
}

#[test]
fn a_file_is_sealed_unless_that_is_turned_off() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.vwf");
    let model = three_layers();

    files::save(&path, &model, &WriteOptions::default()).unwrap();
    assert!(Checkpoint::open(&path).unwrap().is_sealed());

    files::save(
        &path,
        &model,
        &WriteOptions::default().with_sealing(Sealing::Never),
    )
    .unwrap();
    assert_eq!(
        fs::read(&path).unwrap(),
        encode(frame::Encoder::new(), &model)
    );
}

#[test]
fn no_file_of_a_folder_is_over_the_limit_unless_one_tensor_is() {
    let mut model = Message::new("");
    for number in 0..40 {
        model
            .push(format!("layer\"{number}\n"), ramp(&[number * 97 % 1500]))
            .unwrap();
    }
    model.push("large", ramp(&[9000])).unwrap();

    for format in [Format::Safetensors, Format::Frame] {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("m/");
        let options = WriteOptions::default()
            .with_format(format)
            .with_max_file_len(10_000);

        files::save(&path, &model, &options).unwrap();

        let mut names = names_in(&path);
        assert_eq!(
            names.pop(),
            Some(format!("model.{}.index.json", format.extension()))
        );
        names.retain(|name| fs::metadata(path.join(name)).unwrap().len() > 10_000);
        assert_eq!(names.len(), 1);
        assert_eq!(
            Checkpoint::open(path.join(&names[0]))
                .unwrap()
                .tensors()
                .len(),
            1
        );
        assert_eq!(Checkpoint::open(&path).unwrap().load().unwrap(), model);
    }
}

fn payloads(tensor: &Tensor) -> Vec<Vec<u8>> {
    let chunks = tensor.windows().flat_map(|window| window.unwrap().chunks);
    chunks.map(|chunk| chunk.payload().to_vec()).collect()
}

#[test]
fn copying_between_frames_keeps_the_stored_chunks() {
    // These chunks are compressed as if they were bytes, so compressing them again would show.
    let weights = tensor(Texture::Few(5), DType::BF16, 300_000, 0);
    let model = message("", [("w", weights.clone())]);
    let mut encoder = frame::Encoder::with_compression(Compression::Auto);
    let mut out = Pieces::new();
    let mut foreign_payloads = Vec::new();
    encoder.start(model.outline(), &mut out).unwrap();
    for values in weights.bytes().chunks(256 << 10) {
        let chunk =
            StoredChunk::compress(Compression::Auto, DType::U8, &values.to_vec().into()).unwrap();
        foreign_payloads.push(chunk.payload().to_vec());
        encoder.write_stored(&chunk, &mut out).unwrap();
    }
    encoder.finish(&mut out).unwrap();
    let source =
        Checkpoint::from_source(out.into_bytes().unwrap(), "source", &Default::default()).unwrap();

    let folder = tempfile::tempdir().unwrap();
    let saved_payloads = |checkpoint: &Checkpoint, compression| {
        let path = folder.path().join("m.vwf");
        checkpoint
            .save(
                &path,
                &WriteOptions::default().with_compression(compression),
            )
            .unwrap();
        let saved = Checkpoint::open(&path).unwrap();
        assert!(saved.load().unwrap() == model);
        payloads(saved.get("w").unwrap())
    };

    assert!(saved_payloads(&source, Compression::Auto) == foreign_payloads);
    assert!(
        saved_payloads(&Checkpoint::of_message(&model).unwrap(), Compression::Auto)
            != foreign_payloads
    );
    assert!(saved_payloads(&source, Compression::Lz4) != foreign_payloads);
    assert!(saved_payloads(&source, Compression::None).is_empty());
}

#[test]
fn a_checkpoint_can_mix_slices_renamed_tensors_and_new_ones() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.safetensors");
    files::save(&path, &three_layers(), &WriteOptions::default()).unwrap();
    let old = Checkpoint::open(&path).unwrap();

    let mut new = Checkpoint::new(Envelope::default());
    new.push(
        old.get("c")
            .unwrap()
            .slice(&[0..1, 0..5])
            .unwrap()
            .with_name("head"),
    )
    .unwrap();
    new.push(Tensor::new("bias", ramp(&[2]))).unwrap();
    assert_fails!(new.push(Tensor::new("bias", ramp(&[2]))), RepeatedName);
    // The old file stays readable while the new one takes its name.
    new.save(&path, &WriteOptions::default()).unwrap();

    let expected = message("", [("head", ramp(&[1, 5])), ("bias", ramp(&[2]))]);
    assert_eq!(Checkpoint::open(&path).unwrap().load().unwrap(), expected);
}

/// It is large enough to be read on a second thread. Its tensors end inside blocks and batches.
fn large_model() -> Message {
    let mut model = three_layers();
    for (index, len) in [1_300_001, 0, 65_536, 7, 900_000, 1]
        .into_iter()
        .enumerate()
    {
        model.push(format!("large{index}"), ramp(&[len])).unwrap();
    }
    model
}

#[test]
fn a_large_model_is_saved_as_its_encoder_would_write_it() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.vwf");
    let model = large_model();
    let two_threads = ReadOptions::default().with_thread_count(2);
    files::save(&path, &model, &WriteOptions::default()).unwrap();

    // Each is read from the one before.
    for compression in [
        Compression::None,
        Compression::Auto,
        Compression::Auto,
        Compression::None,
    ] {
        let source = Checkpoint::open_with(&path, &two_threads).unwrap();
        let options = WriteOptions::default().with_compression(compression);
        source.save(&path, &options).unwrap();

        let sealed = frame::EncodeOptions::default()
            .with_compression(compression)
            .with_sealed(true);
        let expected = encode(frame::Encoder::with_options(sealed), &model);
        assert!(fs::read(&path).unwrap() == expected, "{compression:?}");
    }
}

#[test]
fn damage_late_in_a_large_model_is_named_and_leaves_no_output() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.vwf");
    files::save(&path, &large_model(), &WriteOptions::default()).unwrap();
    let mut bytes = fs::read(&path).unwrap();
    bytes[8_000_000] ^= 1;
    fs::write(&path, bytes).unwrap();

    let two_threads = ReadOptions::default().with_thread_count(2);
    let source = Checkpoint::open_with(&path, &two_threads).unwrap();
    for name in ["out.vwf", "out/"] {
        let outcome = source.save(folder.path().join(name), &WriteOptions::default());
        assert_eq!(outcome.unwrap_err().variable(), Some("large4"));
    }
    assert_eq!(names_in(folder.path()), ["m.vwf"]);
}
