//! Reading files by ranges: whole, in slices, into memory that exists, and with few reads.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use proptest::prelude::*;
use serde_json::Value;
use varwire::files::{self, Checkpoint, ReadAt, ReadOptions, Tensor, WriteOptions};
use varwire::frame::{self, Compression, EncodeOptions};
use varwire::{Bytes, DType, Description, Lent, Message, Result, Scope, Variable, shard};
use varwire_tests::strategies::{filled, seeded};
use varwire_tests::tensors::{Texture, values};
use varwire_tests::wire::wire;
use varwire_tests::{
    assert_fails, assert_includes, describe, encode, expected, message, ramp, vector_path,
};

use crate::shard_reference::{byte_offsets, of_indices, tensor_and_shardings};

/// A source that counts what is read from it, as an object store's bill would.
#[derive(Clone)]
struct Counted {
    bytes: Bytes,
    window_len: usize,
    read_count: Arc<AtomicU64>,
    read_len: Arc<AtomicU64>,
}

impl Counted {
    fn new(bytes: Bytes, window_len: usize) -> Self {
        Self {
            bytes,
            window_len,
            read_count: Arc::default(),
            read_len: Arc::default(),
        }
    }

    fn open(&self) -> Checkpoint {
        Checkpoint::from_source(self.clone(), "counted", &ReadOptions::default()).unwrap()
    }
}

impl ReadAt for Counted {
    fn byte_len(&self) -> io::Result<u64> {
        self.bytes.byte_len()
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        self.read_count.fetch_add(1, Relaxed);
        self.read_len.fetch_add(out.len() as u64, Relaxed);
        self.bytes.read_at(offset, out)
    }

    fn window_len(&self) -> usize {
        self.window_len
    }
}

fn load_each(path: &str) -> Result<Vec<Message>> {
    let mut messages = Vec::new();
    for checkpoint in Checkpoint::open_each(vector_path(path), &ReadOptions::default())? {
        let checkpoint = checkpoint?;
        checkpoint.verify()?;
        messages.push(checkpoint.load()?);
    }
    Ok(messages)
}

#[test]
fn every_valid_golden_frame_loads_and_every_invalid_one_is_refused() {
    for (path, meaning) in expected("frame", "valid/") {
        let described: Value = load_each(&path)
            .expect(&path)
            .iter()
            .map(describe)
            .collect();
        assert_includes(&described, &meaning["messages"], &path);
    }
    for (path, _) in expected("frame", "invalid/") {
        assert!(load_each(&path).is_err(), "{path}");
    }
}

#[test]
fn a_file_of_several_messages_is_not_taken_for_its_first() {
    let error = Checkpoint::open(vector_path("frame/valid/sealed_frames.vwf")).unwrap_err();

    assert!(error.to_string().contains("several messages"), "{error}");
}

/// A table of 16 MiB between many small tensors, whose header takes far more than the first read.
fn large_model() -> Message {
    let mut model = Message::new("model");
    for layer in 0..600 {
        model
            .push(
                format!("model.layers.{layer}.input_layernorm.weight"),
                ramp(&[500]),
            )
            .unwrap();
        if layer == 300 {
            let description = Description::new(DType::BF16, &[8192, 1000]).unwrap();
            let weights = values(Texture::Weights, DType::BF16, 1_024_000, 0).repeat(8);
            model
                .push("embed", Variable::new(description, weights.into()).unwrap())
                .unwrap();
        }
    }
    model
}

#[test]
fn listing_a_sealed_file_or_reading_four_rows_takes_four_reads_and_2_mib() {
    const ROW_LEN: usize = 2000;
    let model = large_model();
    let table = model.get("embed").unwrap().bytes();

    for compression in [Compression::None, Compression::Auto] {
        let options = EncodeOptions::default()
            .with_compression(compression)
            .with_sealed(true);
        let bytes = encode(frame::Encoder::with_options(options), &model);

        // These rows lie at the start, across two blocks, across two windows, and at the end.
        for first_row in [0, 130, 522, 8188] {
            let source = Counted::new(bytes.clone(), 1 << 20);
            let file = source.open();
            assert_eq!(file.tensors().len(), 601);

            let rows = first_row as u64..first_row as u64 + 4;
            let slice = file.get("embed").unwrap().slice(&[rows, 0..1000]).unwrap();
            assert_eq!(
                slice.load().unwrap().bytes(),
                &table[first_row * ROW_LEN..][..4 * ROW_LEN]
            );

            // The counts include those of opening and listing.
            assert!(source.read_count.load(Relaxed) <= 4, "{compression:?}");
            assert!(source.read_len.load(Relaxed) <= 2 << 20, "{compression:?}");
        }
    }
}

#[test]
fn listing_safetensors_or_saved_tensors_reads_no_values_of_a_large_tensor() {
    let folder = tempfile::tempdir().unwrap();
    let model = message("", [("0", ramp(&[1 << 20])), ("1", ramp(&[1 << 20]))]);
    for name in ["m.safetensors", "m.pdiparams"] {
        let path = folder.path().join(name);
        files::save(&path, &model, &WriteOptions::default()).unwrap();
        let source = Counted::new(std::fs::read(path).unwrap().into(), 1 << 20);

        let file = source.open();

        assert!(source.read_len.load(Relaxed) <= 16 << 10, "{name}");
        assert_eq!(file.load().unwrap(), model);
    }
}

#[test]
fn load_into_fills_the_named_targets_on_any_number_of_threads() {
    let model = large_model();
    let bytes = encode(frame::Encoder::with_compression(Compression::Auto), &model);
    let small_name = "model.layers.7.input_layernorm.weight";

    for thread_count in [0, 1, 5] {
        let options = ReadOptions::default().with_thread_count(thread_count);
        let file = Checkpoint::from_source(bytes.clone(), "file", &options).unwrap();
        let mut table = vec![0xAA; 8192 * 2000];
        let mut small = vec![0xAA; 2000];

        let lend = |name, bytes| {
            let description = model.get(name).unwrap().description().clone();
            (name, Variable::new(description, Lent::new(bytes)).unwrap())
        };

        file.load_into(&mut Scope::from_iter([
            lend("embed", &mut table),
            lend(small_name, &mut small),
        ]))
        .unwrap();

        assert!(table == model.get("embed").unwrap().bytes());
        assert_eq!(small, ramp(&[500]).bytes());
    }
}

#[test]
fn load_into_writes_nothing_if_a_target_does_not_fit() {
    let file =
        Checkpoint::of_message(&message("", [("a", ramp(&[2])), ("b", ramp(&[2]))])).unwrap();
    let mut first = [0xAA; 8];
    let mut load_with = |name, mut other: Variable| {
        let first = Variable::new(ramp(&[2]).description().clone(), Lent::new(&mut first)).unwrap();
        file.load_into(&mut Scope::from_iter([
            ("a", first),
            (name, other.lend().unwrap()),
        ]))
    };

    let error = assert_fails!(load_with("b", ramp(&[1, 2])), ShapeMismatch { .. });
    assert_eq!(error.variable(), Some("b"));
    assert_fails!(
        load_with("b", Variable::dense(&[2], vec![0i32; 2]).unwrap()),
        DTypeMismatch { .. }
    );
    assert_eq!(
        assert_fails!(load_with("c", ramp(&[2])), UnknownName).variable(),
        Some("c")
    );

    assert_eq!(first, [0xAA; 8]);
}

#[test]
fn a_range_that_does_not_fit_is_an_error_that_names_the_tensor() {
    let matrix = Tensor::new("w", ramp(&[4, 3]));
    assert_eq!(
        assert_fails!(matrix.slice(&[0..5, 0..3]), InvalidRange(_)).variable(),
        Some("w")
    );
    assert_fails!(matrix.slice(&[0..1, 0..1, 0..1]), InvalidRange(_));
    assert_fails!(matrix.read_at(45, &mut [0; 4]), InvalidRange(_));
    assert_fails!(matrix.read_at(u64::MAX, &mut [0; 4]), InvalidRange(_));

    let nibbles = Tensor::new(
        "q",
        filled(Description::new(DType::F4E2M1, &[4, 4]).unwrap(), 0),
    );
    assert_fails!(nibbles.slice(&[0..4, 1..3]), SplitsByte { .. });
}

#[test]
fn a_file_that_is_cut_short_while_it_is_open_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("m.safetensors");
    files::save(
        &path,
        &message("", [("w", ramp(&[9000]))]),
        &WriteOptions::default(),
    )
    .unwrap();
    let file = Checkpoint::open(&path).unwrap();

    std::fs::File::options()
        .write(true)
        .open(&path)
        .unwrap()
        .set_len(5000)
        .unwrap();

    let error = assert_fails!(file.load(), Io(_));
    assert!(error.to_string().contains("become shorter"), "{error}");
}

/// A tensor of any dtype, and a range for each of its dims.
fn tensor_and_ranges() -> impl Strategy<Value = (Variable, Vec<Range<u64>>)> {
    let dim = (0..9u64, 0..9u64, 0..9u64).prop_map(|(before, kept, after)| {
        // Sub-byte elements must fill whole bytes.
        (
            (before + kept + after).next_multiple_of(4),
            before..before + kept,
        )
    });
    let dtype = proptest::sample::select(DType::ALL_WITH_SUB_BYTE);
    (dtype, proptest::collection::vec(dim, 1..4), any::<u64>()).prop_map(|(dtype, dims, seed)| {
        let (shape, ranges): (Vec<u64>, Vec<Range<u64>>) = dims.into_iter().unzip();
        (
            filled(Description::new(dtype, &shape).unwrap(), seed),
            ranges,
        )
    })
}

fn joined_windows(tensor: &Tensor) -> Vec<u8> {
    let mut joined = Vec::new();
    for window in tensor.windows() {
        let window = window.unwrap();
        assert_eq!(window.start, joined.len() as u64);
        joined.extend_from_slice(&window.values);
    }
    joined
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_message_loads_as_it_was_sent(
        (wire, sent) in wire().prop_flat_map(|wire| (Just(wire), wire.message())),
        window_len in 1..5000usize,
    ) {
        let file = Counted::new(encode(wire.encoder(), &sent), window_len).open();

        assert_eq!(file.load().unwrap(), sent);
        for (tensor, (_, variable)) in file.tensors().iter().zip(sent.variables()) {
            assert_eq!(joined_windows(tensor), variable.bytes());
        }
    }

    #[test]
    fn a_slice_has_the_elements_that_its_ranges_name(
        (whole, ranges) in tensor_and_ranges(),
        wire in wire(),
        window_len in 1..700usize,
    ) {
        prop_assume!(wire.dtypes().contains(&whole.dtype()));
        let bytes = encode(wire.encoder(), &message("", [("w", whole.clone())]));
        let indices: Vec<Vec<u64>> = ranges.iter().map(|range| range.clone().collect()).collect();
        let held = of_indices(whole.shape(), &indices);

        let slice = Counted::new(bytes, window_len).open().get("w").unwrap().slice(&ranges);

        let Some(offsets) = byte_offsets(whole.dtype(), &held.offsets) else {
            assert_fails!(slice, SplitsByte { .. });
            return Ok(());
        };
        let expected: Vec<u8> = offsets.iter().map(|&offset| whole.bytes()[offset as usize]).collect();
        let slice = slice.unwrap();
        assert_eq!(slice.shape(), held.shape);
        assert_eq!(slice.load().unwrap().bytes(), expected);
        assert_eq!(joined_windows(&slice), expected);
    }

    #[test]
    fn shards_in_files_assemble_to_their_tensor((whole, [sharding]) in tensor_and_shardings()) {
        let shards = shard::shard_all(&whole, &sharding).unwrap();
        let mut tensors = Vec::new();
        for shard in shards {
            let bytes = encode(frame::Encoder::new(), &message("", [("w", shard)]));
            tensors.push(Counted::new(bytes, 1).open().get("w").unwrap().clone());
        }

        assert_eq!(Tensor::assemble(&tensors).unwrap().load().unwrap(), whole);
    }
}
