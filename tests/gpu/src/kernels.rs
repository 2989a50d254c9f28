//! Checksums, compression and gathering on the device. A device without kernels must give the same
//! results through the host, so these run on any.
#![allow(missing_docs, reason = "each name says what is tested")]

use varwire::frame::{self, Compression, EncodeOptions};
use varwire::io::Reader;
use varwire::staging::{Device, Options, Staging, Work};
use varwire::{
    Bytes, DType, Decoder, Description, Encoder, ErrorKind, Item, Message, Result, Variable,
};

use crate::fixtures::{
    FIRST, download, drain, frame_of, places, random_words, receive_frame, sample, staging, tensor,
    upload,
};

/// It cuts a block of a seal, and holds more than one part of a checksum.
const SLOT_LEN: usize = 600_011;

/// The dtypes that the kernels compress.
pub(crate) const COMPRESSED: [DType; 6] = [
    DType::F8E4M3,
    DType::F8E5M2,
    DType::F16,
    DType::BF16,
    DType::F32,
    DType::C64,
];

pub fn compressing<D: Device>(devices: &[D], slot_len: usize) -> Result<Staging<D>> {
    let options = Options::default()
        .with_slot_count(4)
        .with_slot_len(slot_len)
        .with_compression_on_device(true);
    Staging::with_options(devices.to_vec(), options)
}

/// `len` bytes of a dtype that take few values, and so shrink in any layout.
pub fn compressible(dtype: DType, len: u64) -> Result<Variable> {
    let noise = tensor(&[len], 1)?;
    let bytes: Vec<u8> = noise.bytes().chunks(4).map(|value| value[1] & 1).collect();
    let element_count = len * 8 / u64::from(dtype.bits());
    Variable::new(Description::new(dtype, &[element_count])?, bytes.into())
}

/// Bytes that no codec shrinks.
pub(crate) fn noise(len: u64) -> Result<Variable> {
    let random = random_words().take(len as usize);
    let bytes: Vec<u8> = random.map(|word| (word >> 56) as u8).collect();
    Variable::new(Description::new(DType::BF16, &[len / 2])?, bytes.into())
}

/// Every kind of variable and every dtype, with chunks that shrink and that do not.
pub fn everything() -> Result<Message> {
    let mut message = sample()?.with("noise", noise(50_002)?)?;
    for &dtype in DType::ALL_WITH_SUB_BYTE {
        message.push(format!("of {dtype}"), compressible(dtype, 20_016)?)?;
    }
    Ok(message)
}

/// The frame of `message` from the first device, and who made it.
pub fn encode<D: Device>(
    staging: &Staging<D>,
    message: &Message,
    options: EncodeOptions,
) -> Result<(Vec<u8>, Work)> {
    let placed = upload(staging, message, &[FIRST])?;
    // Values that are not ready would end a slot early, and change the number of copies.
    for (_, variable) in placed.variables() {
        variable.storage().wait()?;
    }
    let mut encoding = staging.encode(&placed, frame::Encoder::with_options(options))?;
    Ok((drain(&mut encoding)?, encoding.work()))
}

pub(crate) fn values_len(message: &Message) -> u64 {
    message
        .variables()
        .iter()
        .map(|(_, variable)| variable.byte_len())
        .sum()
}

pub fn checksums_from_a_device_are_those_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, SLOT_LEN)?;
    let sent = sample()?
        .with("long", tensor(&[333_333], 8)?)?
        .with("last", tensor(&[5], 9)?)?;
    let on_device_len = if devices[0].has_kernels() {
        values_len(&sent)
    } else {
        0
    };

    for sealed in [false, true] {
        let options = EncodeOptions::default().with_sealed(sealed);
        let (bytes, work) = encode(&staging, &sent, options)?;

        let expected = frame::Encoder::with_options(options)
            .encode(&sent)?
            .into_bytes()?;
        assert!(bytes == expected, "the bytes differ");
        assert_eq!(work.checksummed_on_device, on_device_len);
        assert_eq!(work.left_to_host, values_len(&sent) - on_device_len);
    }
    Ok(())
}

pub fn what_a_device_compresses_the_host_decodes<D: Device>(devices: &[D]) -> Result<()> {
    let sent = everything()?;
    for (slot_len, chunk_len, sealed) in [
        (SLOT_LEN, 256 << 10, true),
        (20_011, 8192, false),
        (SLOT_LEN, 1984, true),
    ] {
        let staging = compressing(devices, slot_len)?;
        let options = EncodeOptions::default()
            .with_compression(Compression::Auto)
            .with_chunk_len(chunk_len)
            .with_sealed(sealed);

        let (bytes, work) = encode(&staging, &sent, options)?;

        assert!(
            frame::Decoder::new().decode(bytes.into())? == sent,
            "the values differ"
        );
        let encoder = frame::Encoder::with_options(options);
        let mut expected_len = 0;
        for (_, variable) in sent.variables() {
            let is_chunked = encoder.chunk_len_for(variable.byte_len()).is_some();
            if devices[0].has_kernels() && is_chunked && COMPRESSED.contains(&variable.dtype()) {
                expected_len += variable.byte_len();
            }
        }
        assert_eq!(work.compressed_on_device, expected_len);
    }
    Ok(())
}

pub fn each_float_shrinks_on_a_device<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, SLOT_LEN)?;
    let options = EncodeOptions::default().with_compression(Compression::Auto);
    for dtype in COMPRESSED {
        let sent = Message::new("m").with("w", compressible(dtype, 100_000)?)?;
        let (bytes, _) = encode(&staging, &sent, options)?;
        assert!(bytes.len() < 50_000, "{dtype} takes {} bytes", bytes.len());
    }
    Ok(())
}

pub fn the_host_compresses_what_a_device_is_not_asked_to<D: Device>(devices: &[D]) -> Result<()> {
    let sent = Message::new("m").with("w", compressible(DType::BF16, 100_000)?)?;
    let auto = EncodeOptions::default().with_compression(Compression::Auto);
    let cases = [
        (staging(devices, 2)?, auto.with_chunk_len(8192)),
        (
            compressing(devices, SLOT_LEN)?,
            auto.with_compression(Compression::Lz4),
        ),
        // A chunk does not fit in these slots.
        (compressing(devices, 20_011)?, auto),
    ];
    for (staging, options) in cases {
        let (bytes, work) = encode(&staging, &sent, options)?;

        let expected = frame::Encoder::with_options(options)
            .encode(&sent)?
            .into_bytes()?;
        assert!(bytes == expected, "the bytes differ");
        assert_eq!(work.left_to_host, 100_000);
    }
    Ok(())
}

/// More tensors than one slot takes, of every length up to 37 bytes.
pub fn many_small() -> Result<Message> {
    let mut message = Message::new("m");
    for index in 0..1100 {
        let bytes: Vec<u8> = (0..index % 37 + 1)
            .map(|byte| (index + byte) as u8)
            .collect();
        message.push(
            format!("w{index}"),
            Variable::dense(&[bytes.len() as u64], bytes)?,
        )?;
    }
    Ok(message)
}

pub fn small_tensors_are_gathered<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, SLOT_LEN)?;
    let sent = many_small()?;
    let (bytes, _) = encode(&staging, &sent, EncodeOptions::default())?;
    assert!(bytes == frame_of(&sent)?, "the bytes differ");
    Ok(())
}

pub fn values_in_several_places_are_compressed_where_they_are<D: Device>(
    devices: &[D],
) -> Result<()> {
    let staging = compressing(devices, SLOT_LEN)?;
    let sent = everything()?;
    let placed = upload(&staging, &sent, &places(devices))?;
    let encoder = || frame::Encoder::with_compression(Compression::Auto);

    // This one is abandoned with its kernels in flight.
    let _ = staging.encode(&placed, encoder())?.try_next();
    let bytes = drain(staging.encode(&placed, encoder())?)?;

    assert!(
        frame::Decoder::new().decode(bytes.into())? == sent,
        "the values differ"
    );
    assert!(download(&staging, &placed)? == sent, "the source changed");
    Ok(())
}

/// Two variables that are long enough for a device to check, around one that is not.
pub fn long_and_short(seed: u64) -> Result<Message> {
    Message::new("m")
        .with("first", tensor(&[150_001], seed)?)?
        .with("short", tensor(&[9], seed)?)?
        .with("last", tensor(&[20_000], seed + 1)?)
}

fn frame_with_seal(message: &Message, sealed: bool) -> Result<Bytes> {
    let options = EncodeOptions::default().with_sealed(sealed);
    frame::Encoder::with_options(options)
        .encode(message)?
        .into_bytes()
}

pub fn a_device_checks_what_it_receives<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 100_003)?;
    let sent = long_and_short(1)?;
    let on_device_len = if devices[0].has_kernels() { 680_004 } else { 0 };
    for sealed in [false, true] {
        let bytes = frame_with_seal(&sent, sealed)?;
        let mut collector = staging.collector(0)?;

        let received =
            collector.read_message(&mut Reader::new(&bytes[..], frame::Decoder::new()))?;

        assert!(
            download(&staging, &received.unwrap())? == sent,
            "the values differ"
        );
        assert_eq!(collector.work().checksummed_on_device, on_device_len);
        assert_eq!(
            collector.work().left_to_host,
            values_len(&sent) - on_device_len
        );
    }
    Ok(())
}

pub fn a_device_refuses_damage_as_the_host_does<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 100_003)?;
    let bytes = frame_of(&long_and_short(1)?)?;
    // The values of the first variable, and then the last one's end, checksum and padding.
    let end = bytes.len();
    for position in [1000, 300_000, 600_000, end - 65, end - 64, end - 1] {
        let mut damaged = bytes.to_vec();
        damaged[position] ^= 4;
        let expected = frame::Decoder::new()
            .decode(damaged.clone().into())
            .unwrap_err();

        let mut reader = Reader::new(&damaged[..], frame::Decoder::new());
        let mut collector = staging.collector(0)?;
        let error = loop {
            match collector.read_item(&mut reader) {
                Ok(Some(Item::Variable(name, _))) => assert_ne!(expected.variable(), Some(&*name)),
                Ok(item) => assert!(matches!(item, Some(Item::MessageStart(_)))),
                Err(error) => break error,
            }
        };
        assert_eq!(error.to_string(), expected.to_string());
        assert!(collector.read_item(&mut reader).is_err());
        assert!(receive_frame(&staging, 0, damaged.into()).is_err());
    }
    Ok(())
}

pub fn a_seal_still_refuses_halves_of_two_frames<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, SLOT_LEN)?;
    let one = frame_with_seal(&long_and_short(1)?, true)?;
    let other = frame_with_seal(&long_and_short(5)?, true)?;
    // The cut lies between two sections, so each has a valid checksum of its own.
    let last_start = tensor(&[16], 6)?;
    let last = other
        .chunks(64)
        .position(|bytes| bytes == last_start.bytes())
        .unwrap()
        * 64;
    let spliced = [&one[..last], &other[last..]].concat();

    let what = "the values in the seal";
    let error = receive_frame(&staging, 0, spliced.into()).unwrap_err();
    assert_eq!(
        error.kind().to_string(),
        ErrorKind::Checksum { what }.to_string()
    );
    Ok(())
}
