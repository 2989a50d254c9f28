//! The inputs that each target starts from. Most are golden vectors, or are made of them.

use std::path::{Path, PathBuf};

use varwire::paddle::{self, EncodeOptions};
use varwire::{Bytes, Collector, Encoder, Message, Variable, frame};
use varwire_compress::{Codec, Compression};

use super::codecs;

/// Messages with this many bytes of values or more are too slow to fuzz well.
const LARGE_VALUES_LEN: u64 = 4096;

/// How many elements of a golden tensor go into a chunk. The first two counts suit the vector
/// kernels, the third leaves a tail, and the last takes more than one block.
const CHUNK_ELEMENT_COUNTS: [usize; 4] = [256, 512, 1000, 20_000];

/// This is below the longest chunk that an input can describe.
const MAX_CHUNK_LEN: usize = 120_000;

/// One block with a persistable `f32` tensor `w` of shape `[2, 3]`.
const PROTOBUF_PROGRAM: &[u8] =
    b"\x0a\x15\x1a\x13\x0a\x01w\x12\x0c\x08\x07\x1a\x08\x0a\x06\x08\x05\x10\x02\x10\x03\x18\x01";

pub fn parts() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for message in small_messages() {
        if let Ok((header, attachment)) = paddle::parts::encode(&message, &lenient_options()) {
            let mut seed = (header.byte_len() as u16).to_le_bytes().to_vec();
            seed.extend(header.flatten());
            seed.extend(attachment.flatten());
            seeds.push(seed);
        }
    }
    seeds
}

pub fn brpc() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for message in small_messages() {
        let mut encoder = paddle::brpc::Encoder::with_options(lenient_options());
        if let Ok(pieces) = encoder.encode(&message) {
            seeds.push(pieces.flatten().collect());
        }
    }
    seeds.extend(files_in("format-spec/vectors/paddle/brpc"));
    seeds.extend(files_in("tests/faults/brpc"));
    seeds
}

pub fn saved() -> Vec<Vec<u8>> {
    let mut seeds = files_in("format-spec/vectors/paddle/saved");
    seeds.extend(files_in("format-spec/vectors/paddle/pir"));
    seeds
}

pub fn programs() -> Vec<Vec<u8>> {
    let mut seeds = files_in("format-spec/vectors/paddle/pir");
    seeds.push(PROTOBUF_PROGRAM.to_vec());
    seeds
}

pub fn dist_attrs() -> Vec<Vec<u8>> {
    let json = std::fs::read(repo("format-spec/vectors/dist/dist_attr.json")).unwrap();
    let vectors: serde_json::Value = serde_json::from_slice(&json).unwrap();

    let mut seeds = Vec::new();
    for case in vectors["cases"].as_array().unwrap() {
        seeds.push(from_hex(case["hex"].as_str().unwrap()));
    }
    seeds
}

pub fn frames() -> Vec<Vec<u8>> {
    let mut seeds = files_in("format-spec/vectors/frame/valid");
    seeds.extend(files_in("format-spec/vectors/frame/invalid"));
    seeds
}

pub fn sealed_frames() -> Vec<Vec<u8>> {
    const REQUIRED_FLAGS_AT: usize = 6;
    let mut seeds = frames();
    seeds.retain(|file| file.get(REQUIRED_FLAGS_AT) == Some(&1));

    let options = frame::EncodeOptions::default()
        .with_compression(Compression::Auto)
        .with_chunk_len(256)
        .with_sealed(true);
    for message in small_messages() {
        let pieces = frame::Encoder::with_options(options)
            .encode(&message)
            .unwrap();
        seeds.push(pieces.flatten().collect());
    }
    seeds
}

pub fn indexes() -> Vec<Vec<u8>> {
    vec![
        std::fs::read(repo(
            "tests/faults/safetensors-index/model.safetensors.index.json",
        ))
        .unwrap(),
        br#"{"weight_map": {"a": "./sub/x.vwf", "\u00e9": "y"}}"#.to_vec(),
        br#"{"weight_map": {"a": "../x", "b": "/x"}}"#.to_vec(),
    ]
}

pub fn arrays() -> Vec<Vec<u8>> {
    let mut seeds = files_in("tests/faults/npy");
    seeds.retain(|file| file.starts_with(b"\x93NUMPY"));
    seeds
}

pub fn safetensors() -> Vec<Vec<u8>> {
    let cases = [
        "safetensors-index",
        "header-leading-space",
        "bad-tensor-unnamed",
        "trailing-bytes",
    ];
    cases
        .iter()
        .flat_map(|case| files_in(&format!("tests/faults/{case}")))
        .collect()
}

/// Compresses chunks of the golden tensors, and keeps those that one of `wanted_codecs` is chosen
/// for.
pub fn payloads(wanted_codecs: &[Codec]) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (_, variable) in messages().iter().flat_map(Message::variables) {
        let dtype = variable.dtype();
        for element_count in CHUNK_ELEMENT_COUNTS {
            let chunk = first_chunk(variable, element_count);
            for compression in [Compression::Auto, Compression::Lz4] {
                let mut out = vec![0; chunk.len()];
                let compressed = varwire_compress::compress(compression, dtype, chunk, &mut out);
                if let Some((codec, payload_len)) = compressed
                    && let Some(index) = wanted_codecs.iter().position(|&wanted| wanted == codec)
                {
                    let variety = seeds.len();
                    let payload = &out[..payload_len];
                    seeds.push(codecs::input(index, variety, dtype, chunk.len(), payload));
                }
            }
        }
    }
    seeds
}

/// The bytes of up to `element_count` elements from the start of `variable`.
fn first_chunk(variable: &Variable, element_count: usize) -> &[u8] {
    let bytes = variable.bytes();
    let wanted_len = element_count * variable.dtype().bits() as usize / 8;
    &bytes[..wanted_len.min(bytes.len()).min(MAX_CHUNK_LEN)]
}

/// Options with which Paddle's formats take as many of the golden messages as they can.
fn lenient_options() -> EncodeOptions {
    EncodeOptions::default()
        .with_any_dtype(true)
        .with_lossy(true)
}

/// The messages of the golden frames.
fn messages() -> Vec<Message> {
    let mut messages = Vec::new();
    for file in files_in("format-spec/vectors/frame/valid") {
        let mut collector = Collector::new(frame::Decoder::new());
        for message in collector.messages(&mut Bytes::from(file)) {
            messages.push(message.unwrap());
        }
    }
    messages
}

fn small_messages() -> Vec<Message> {
    let mut messages = messages();
    messages.retain(|message| values_len(message) < LARGE_VALUES_LEN);
    messages
}

fn values_len(message: &Message) -> u64 {
    let variables = message.variables().iter();
    variables.map(|(_, variable)| variable.byte_len()).sum()
}

/// The bytes of each file in a folder of the repository, in the order of their names.
fn files_in(folder: &str) -> Vec<Vec<u8>> {
    let mut paths = Vec::new();
    for entry in repo(folder).read_dir().unwrap() {
        paths.push(entry.unwrap().path());
    }
    paths.sort();

    let read = |path| std::fs::read(path).unwrap();
    paths.into_iter().map(read).collect()
}

/// A path from the root of the repository. Both crates that compile this lie just below it.
fn repo(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

fn from_hex(hex: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for start in (0..hex.len()).step_by(2) {
        bytes.push(u8::from_str_radix(&hex[start..start + 2], 16).unwrap());
    }
    bytes
}
