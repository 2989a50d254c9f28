//! Checking, decompressing and scattering on the device. A device without kernels must give the same
//! results through the host, so these run on any.
#![allow(missing_docs, reason = "each name says what is tested")]

use std::fs;

use tempfile::tempdir;
use varwire::files::{self, Checkpoint, Sealing, WriteOptions};
use varwire::frame::{self, Codec, Compression, EncodeOptions, StoredChunk};
use varwire::io::Reader;
use varwire::staging::{Device, Staging, Work};
use varwire::{Bytes, DType, Decoder, Description, Encoder, Message, Pieces, Result, Variable};

use crate::files::targets;
use crate::fixtures::{FIRST, download, frame_of, receive_frame, sample, upload};
use crate::kernels::{COMPRESSED, compressing, many_small, noise, values_len};
use crate::{assert_fails, weights};

/// It is long enough for a device to decode, and does not end on a whole chunk or vector.
const LEN: u64 = 80_008;

/// Bytes that the host compresses with `fields`, whichever float they are taken for.
fn floats(dtype: DType, len: u64) -> Result<Variable> {
    let noise = noise(len)?;
    let bytes: Vec<u8> = noise
        .bytes()
        .iter()
        .map(|byte| byte & 0x83 | 0x30)
        .collect();
    let element_count = len * 8 / u64::from(dtype.bits());
    Variable::new(Description::new(dtype, &[element_count])?, bytes.into())
}

fn one_tensor() -> Result<Message> {
    Message::new("m").with("w", floats(DType::BF16, LEN)?)
}

fn auto(chunk_len: u32) -> EncodeOptions {
    EncodeOptions::default()
        .with_compression(Compression::Auto)
        .with_chunk_len(chunk_len)
}

fn encoded(message: &Message, options: EncodeOptions) -> Result<Bytes> {
    frame::Encoder::with_options(options)
        .encode(message)?
        .into_bytes()
}

/// Reads `bytes` to the first device, checks that they give `sent`, and tells who did the work.
fn receive<D: Device>(staging: &Staging<D>, bytes: &[u8], sent: &Message) -> Result<Work> {
    let mut collector = staging.collector(0)?;
    let received = collector.read_message(&mut Reader::new(bytes, frame::Decoder::new()))?;
    assert!(
        download(staging, &received.unwrap())? == *sent,
        "the values differ"
    );
    Ok(collector.work())
}

fn if_kernels<D: Device>(devices: &[D], len: u64) -> u64 {
    if devices[0].has_kernels() { len } else { 0 }
}

pub fn a_device_decodes_what_the_host_compresses<D: Device>(devices: &[D]) -> Result<()> {
    let mut sent = sample()?.with("incompressible", noise(LEN)?)?;
    for dtype in COMPRESSED {
        sent.push(format!("of {dtype}"), floats(dtype, LEN)?)?;
    }
    for (slot_len, chunk_len) in [(600_011, 256 << 10), (50_021, 32 << 10)] {
        let staging = compressing(devices, slot_len)?;
        let bytes = encoded(&sent, auto(chunk_len))?;

        let work = receive(&staging, &bytes, &sent)?;

        assert!(work.decompressed_on_device >= if_kernels(devices, 7 * LEN));
        assert_eq!(
            work.decompressed_on_device + work.left_to_host,
            values_len(&sent)
        );
    }
    Ok(())
}

pub fn a_device_decodes_a_frame_that_arrives_in_any_pieces<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 30_011)?;
    let sent = one_tensor()?;
    let bytes = encoded(&sent, auto(16 << 10))?;
    for piece_len in [1, 17, 5000, 20_000] {
        let mut decoder = frame::Decoder::new();
        let mut collector = staging.collector(0)?;
        let mut received = None;
        for piece in bytes.chunks(piece_len) {
            received = collector.next_message(&mut decoder, &mut bytes.slice_ref(piece))?;
        }

        assert!(
            download(&staging, &received.unwrap())? == sent,
            "the values differ"
        );
        assert_eq!(
            collector.work().decompressed_on_device,
            if_kernels(devices, LEN)
        );
    }
    Ok(())
}

pub fn the_host_decodes_what_a_device_cannot<D: Device>(devices: &[D]) -> Result<()> {
    let roomy = compressing(devices, 600_011)?;
    let doubles = Message::new("m").with("w", floats(DType::F64, LEN)?)?;
    let ids = Message::new("m").with("w", Variable::dense(&[10_000], (0..10_000i64).collect())?)?;
    for (staging, sent, options) in [
        (&roomy, &doubles, auto(32 << 10)),
        (&roomy, &ids, auto(32 << 10)),
        (
            &roomy,
            &ids,
            auto(32 << 10).with_compression(Compression::Lz4),
        ),
        (&roomy, &one_tensor()?, auto(32 << 10).with_sealed(true)),
        // A payload does not fit in these slots.
        (&compressing(devices, 1009)?, &one_tensor()?, auto(32 << 10)),
    ] {
        let work = receive(staging, &encoded(sent, options)?, sent)?;
        assert_eq!(work.left_to_host, values_len(sent));
    }

    // The host takes over inside this variable, where its zeros begin.
    let mut bytes = floats(DType::U8, 64 << 10)?.bytes().to_vec();
    bytes.resize(100_000, 0);
    let variable = Variable::new(Description::new(DType::BF16, &[50_000])?, bytes.into())?;
    let sent = Message::new("m").with("w", variable)?;
    let work = receive(&roomy, &encoded(&sent, auto(32 << 10))?, &sent)?;
    assert_eq!(work.decompressed_on_device, if_kernels(devices, 64 << 10));
    Ok(())
}

pub fn a_device_refuses_a_damaged_chunk_as_the_host_does<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 30_011)?;
    let bytes = encoded(&one_tensor()?, auto(16 << 10))?;
    let due_len = (16u32 << 10).to_le_bytes();
    let header_start = (0..)
        .step_by(64)
        .find(|&start| bytes[start + 8..start + 12] == due_len)
        .unwrap();

    let front_of_first_chunk = header_start..header_start + 18;
    for position in front_of_first_chunk.chain([bytes.len() / 2, bytes.len() - 100]) {
        let mut damaged = bytes.to_vec();
        damaged[position] ^= 1;
        let expected = frame::Decoder::new()
            .decode(damaged.clone().into())
            .unwrap_err();

        let error = receive_frame(&staging, 0, damaged.into()).unwrap_err();

        // After a wrong length, the decoder can meet nonsense before the device has seen the chunk.
        if !(header_start + 4..header_start + 8).contains(&position) {
            assert_eq!(error.to_string(), expected.to_string());
        }
    }
    Ok(())
}

pub fn an_invalid_payload_under_a_valid_checksum_is_refused<D: Device>(
    devices: &[D],
) -> Result<()> {
    let staging = compressing(devices, 600_011)?;
    let sent = one_tensor()?;
    let good = StoredChunk::compress(
        Compression::Auto,
        DType::BF16,
        sent.get("w").unwrap().storage(),
    )?;
    let payload = good.payload();
    for (codec, payload) in [
        (Codec::Fields, payload.slice(..1)),
        (Codec::Fields, payload.slice(..payload.len() - 1)),
        (Codec::Fields, [&payload[..], &[0]].concat().into()),
        (Codec::None, payload.clone()),
    ] {
        let crc = crc32fast::hash(&payload);
        let chunk = StoredChunk::from_parts(codec, payload, LEN as usize, crc)?;
        let mut encoder = frame::Encoder::with_compression(Compression::Auto);
        let mut out = Pieces::new();
        encoder.start(sent.outline(), &mut out)?;
        encoder.write_stored(&chunk, &mut out)?;
        encoder.finish(&mut out)?;

        assert_fails!(receive_frame(&staging, 0, out.into_bytes()?), Malformed(_));
    }
    Ok(())
}

pub fn a_frame_that_ends_inside_a_chunk_is_truncated<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 600_011)?;
    let sent = one_tensor()?;
    let bytes = encoded(&sent, auto(256 << 10))?;
    for len in (100..400).chain([bytes.len() / 2, bytes.len() - 1]) {
        let expected = frame::Decoder::new()
            .decode(bytes.slice(..len))
            .unwrap_err();
        let error = receive(&staging, &bytes[..len], &sent).unwrap_err();
        assert_eq!(error.to_string(), expected.to_string());
    }
    Ok(())
}

pub fn small_tensors_are_scattered<D: Device>(devices: &[D]) -> Result<()> {
    let sent = many_small()?;
    let staging = compressing(devices, 600_011)?;
    let received = receive_frame(&staging, 0, frame_of(&sent)?)?;
    assert!(download(&staging, &received)? == sent, "the values differ");
    Ok(())
}

pub fn a_file_stays_compressed_until_it_is_on_a_device<D: Device>(devices: &[D]) -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("model.vwf");
    let staging = compressing(devices, 3 << 19)?;
    let model = |weights| {
        Message::new("")
            .with("w", weights)?
            .with("double", floats(DType::F64, LEN)?)
    };
    let len = 1_200_002;
    let saved = model(weights::made_up(len)?)?;

    for sealing in [Sealing::Always, Sealing::Never] {
        for compression in [Compression::Auto, Compression::None] {
            let options = WriteOptions::default()
                .with_compression(compression)
                .with_sealing(sealing);
            files::save(&path, &saved, &options)?;
            let live = upload(&staging, &model(noise(len)?)?, &[FIRST])?;

            let work = staging.load_into(&Checkpoint::open(&path)?, &targets(&live))?;

            assert!(download(&staging, &live)? == saved, "the values differ");
            let expected = match compression {
                Compression::Auto => [if_kernels(devices, len), 0],
                _ => [0, if_kernels(devices, len + LEN)],
            };
            assert_eq!(
                [work.decompressed_on_device, work.checksummed_on_device],
                expected
            );
        }
    }
    Ok(())
}

pub fn a_device_refuses_a_file_made_of_two<D: Device>(devices: &[D]) -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("model.vwf");
    let file_of = |bytes: Vec<u8>| {
        let variable = Variable::new(Description::new(DType::BF16, &[LEN / 2])?, bytes.into())?;
        encoded(
            &Message::new("").with("w", variable)?,
            auto(32 << 10).with_sealed(true),
        )
    };
    // Noise does not shrink, so every chunk has the same place and a valid checksum in both.
    let mut values = noise(LEN)?.bytes().to_vec();
    let one = file_of(values.clone())?;
    values[0] ^= 1;
    let other = file_of(values)?;
    fs::write(&path, [&other[..40_000], &one[40_000..]].concat())?;

    let checkpoint = Checkpoint::open(&path)?;
    let error = compressing(devices, 600_011)?
        .load(&checkpoint, 0)
        .unwrap_err();

    assert_eq!(
        error.to_string(),
        checkpoint.get("w")?.load().unwrap_err().to_string()
    );
    Ok(())
}
