//! Inputs to start from, made of the golden vectors.

use std::path::Path;

use varwire::paddle::{self, EncodeOptions};
use varwire::{Collector, DType, Encoder, Message, frame};
use varwire_compress::Compression;

/// The seeds of a target.
pub fn seeds(target: &str) -> Vec<Vec<u8>> {
    let mut options = EncodeOptions::default();
    (options.any_dtype, options.lossy) = (true, true);
    let small = || {
        messages().into_iter().filter(|message| {
            message
                .variables()
                .iter()
                .map(|(_, found)| found.byte_len())
                .sum::<u64>()
                < 4096
        })
    };
    match target {
        "parts" => {
            let parts =
                small().filter_map(|message| paddle::parts::encode(&message, &options).ok());
            parts
                .map(|(header, attachment)| {
                    (header.byte_len() as u16)
                        .to_le_bytes()
                        .into_iter()
                        .chain(header.chain(attachment).flatten())
                        .collect()
                })
                .collect()
        }
        "brpc" => {
            let ours = small().filter_map(|message| {
                paddle::brpc::Encoder::with_options(options)
                    .encode(&message)
                    .ok()
            });
            let bad_calls = files("../../tests/faults/brpc");
            let ours = ours.map(|pieces| pieces.flatten().collect());
            ours.chain(files("paddle/brpc")).chain(bad_calls).collect()
        }
        "saved" => [files("paddle/saved"), files("paddle/pir")].concat(),
        "program" => [files("paddle/pir"), vec![PROTOBUF_PROGRAM.to_vec()]].concat(),
        "dist_attr" => dist_attrs(),
        "frame" => [files("frame/valid"), files("frame/invalid")].concat(),
        _ => payloads(target),
    }
}

/// One block with a persistable `f32` tensor `w` of shape `[2, 3]`.
const PROTOBUF_PROGRAM: &[u8] =
    b"\x0a\x15\x1a\x13\x0a\x01w\x12\x0c\x08\x07\x1a\x08\x0a\x06\x08\x05\x10\x02\x10\x03\x18\x01";

fn files(folder: &str) -> Vec<Vec<u8>> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../format-spec/vectors")
        .join(folder);
    let mut paths: Vec<_> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.sort();
    paths
        .iter()
        .map(|path| std::fs::read(path).unwrap())
        .collect()
}

fn messages() -> Vec<Message> {
    let decode = |file: Vec<u8>| {
        Collector::new(frame::Decoder::new())
            .messages(&mut file.into())
            .map(Result::unwrap)
            .collect::<Vec<_>>()
    };
    files("frame/valid").into_iter().flat_map(decode).collect()
}

fn dist_attrs() -> Vec<Vec<u8>> {
    let all: serde_json::Value = serde_json::from_slice(&files("dist")[0]).unwrap();
    let bytes = |hex: &str| {
        (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect()
    };
    all["cases"]
        .as_array()
        .unwrap()
        .iter()
        .map(|case| bytes(case["hex"].as_str().unwrap()))
        .collect()
}

/// The golden frames' values, whole and in lengths that the vector kernels take, through this codec.
fn payloads(target: &str) -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (_, variable) in messages().iter().flat_map(Message::variables) {
        let (dtype, width) = (variable.dtype(), variable.dtype().bits() as usize / 8);
        for (count, how) in [256, 512, 1000, 20_000]
            .into_iter()
            .flat_map(|count| [Compression::Auto, Compression::Lz4].map(|how| (count, how)))
        {
            let data = &variable.bytes()[..variable.bytes().len().min(count * width).min(120_000)];
            let mut payload = vec![0; data.len()];
            if let Some((codec, len)) = varwire_compress::compress(how, dtype, data, &mut payload)
                && let Some(choice) = super::codecs_of(target)
                    .iter()
                    .position(|&wanted| wanted == codec)
            {
                let dtype = DType::ALL.iter().position(|&other| other == dtype).unwrap();
                seeds.push(
                    [
                        &[(choice + 2 * seeds.len()) as u8, dtype as u8],
                        &data.len().to_le_bytes()[..3],
                        &payload[..len],
                    ]
                    .concat(),
                );
            }
        }
    }
    seeds
}
