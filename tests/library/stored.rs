//! Stored chunks, and checksums that are computed outside the frame's encoder and decoder.

use varwire::frame::{self, Codec, Compression, EncodeOptions, StoredChunk, View};
use varwire::{Bytes, DType, Decoder, Encoder, Event, Lod, Message, Pieces, Variable};
use varwire_tests::{assert_fails, cut, encode, message, ramp};

const CHUNK_LEN: usize = 1024;

/// 8,000 bytes, so the last of its chunks is short.
fn ids() -> Variable {
    Variable::dense(&[1000], (0..1000i64).collect()).unwrap()
}

fn compressing_encoder() -> frame::Encoder {
    let options = EncodeOptions::default()
        .with_compression(Compression::Auto)
        .with_chunk_len(CHUNK_LEN as u32);
    frame::Encoder::with_options(options)
}

/// Every chunk of a frame that arrives in these pieces.
fn stored_chunks(pieces: Vec<Bytes>) -> Vec<StoredChunk> {
    let mut decoder = frame::Decoder::new();
    let mut chunks = Vec::new();
    for mut piece in pieces {
        loop {
            if let Some(chunk) = decoder.next_stored(&mut piece).unwrap() {
                chunks.push(chunk);
                continue;
            }
            match decoder.next_event(&mut piece).unwrap() {
                Some(Event::Data(_)) => panic!("a chunk was decoded"),
                Some(_) => {}
                None => break,
            }
        }
    }
    assert!(decoder.is_idle());
    chunks
}

fn frame_of_chunks(message: &Message, chunks: &[StoredChunk]) -> Bytes {
    let mut encoder = compressing_encoder();
    let mut out = Pieces::new();
    encoder.start(message.outline(), &mut out).unwrap();
    for chunk in chunks {
        encoder.write_stored(chunk, &mut out).unwrap();
    }
    encoder.finish(&mut out).unwrap();
    out.into_bytes().unwrap()
}

#[test]
fn chunks_move_to_a_frame_with_another_header() {
    let source = encode(compressing_encoder(), &message("a", [("ids", ids())]));
    let renamed = message("b", [("renamed", ids())]);

    for piece_len in [1, 7, source.len()] {
        let chunks = stored_chunks(cut(&source, &[piece_len]));
        let copy = frame_of_chunks(&renamed, &chunks);
        assert_eq!(copy, encode(compressing_encoder(), &renamed));
    }
}

#[test]
fn a_chunk_has_the_plain_crc_of_its_payload_and_decodes_alone() {
    let source = encode(compressing_encoder(), &message("a", [("ids", ids())]));
    let chunks = stored_chunks(vec![source]);
    assert_eq!(chunks.len(), 8);

    for (chunk, values) in chunks.iter().zip(ids().storage().chunks(CHUNK_LEN)) {
        assert_eq!(chunk.payload_crc(), crc32fast::hash(chunk.payload()));
        let mut decoded = vec![0xAA; values.len()];
        chunk.decode_into(&mut decoded).unwrap();
        assert_eq!(decoded, values);
    }
}

#[test]
fn a_damaged_chunk_stays_damaged_when_it_is_copied() {
    let original = message("a", [("ids", ids())]);
    let source = encode(compressing_encoder(), &original);
    let third_payload = stored_chunks(vec![source.clone()])[2].payload().clone();
    let offset = third_payload.as_ptr().addr() - source.as_ptr().addr();
    let mut damaged = source.to_vec();
    damaged[offset] ^= 1;

    let chunks = stored_chunks(vec![damaged.into()]);
    assert_fails!(chunks[2].verify(), Checksum { .. });
    chunks[3].verify().unwrap();
    let copy = frame_of_chunks(&original, &chunks);
    assert_fails!(frame::Decoder::new().decode(copy), Checksum { .. });
}

#[test]
fn a_wrong_crc_of_the_decoded_bytes_is_refused() {
    let values = ids().storage().slice(..CHUNK_LEN);
    let chunk = StoredChunk::compress(Compression::Auto, DType::I64, &values).unwrap();
    let crc = crc32fast::hash(&values);
    let mut out = [0; CHUNK_LEN];

    let right = chunk.clone().with_decoded_crc(crc);
    right.decode_into(&mut out).unwrap();
    let wrong = chunk.with_decoded_crc(crc ^ 1);
    assert_fails!(wrong.decode_into(&mut out), Checksum { .. });
}

#[test]
fn a_chunk_of_another_length_is_refused_and_the_encoder_goes_on() {
    let original = message("a", [("ids", ids())]);
    let mut encoder = compressing_encoder();
    let mut out = Pieces::new();
    encoder.start(original.outline(), &mut out).unwrap();

    let short = ids().storage().slice(..64);
    let chunk = StoredChunk::compress(Compression::Auto, DType::I64, &short).unwrap();
    assert_fails!(encoder.write_stored(&chunk, &mut out), Misuse(_));

    encoder.write(ids().storage(), &mut out).unwrap();
    encoder.finish(&mut out).unwrap();
    let decoded = frame::Decoder::new().decode(out.into_bytes().unwrap());
    assert_eq!(decoded.unwrap(), original);
}

#[test]
fn impossible_lengths_make_no_chunk() {
    for (payload_len, decoded_len) in [(0, 8), (9, 8), (8, (4 << 20) + 1)] {
        let payload = Bytes::from(vec![0; payload_len]);
        let chunk = StoredChunk::from_parts(Codec::None, payload, decoded_len, 0);
        assert_fails!(chunk, Misuse(_));
    }
}

#[test]
fn values_with_known_crcs_give_the_usual_frame() {
    let original = message("a", [("ids", ids())]);
    let mut encoder = frame::Encoder::new();
    let mut out = Pieces::new();
    encoder.start(original.outline(), &mut out).unwrap();
    for range in [0..3, 3..5000, 5000..8000] {
        let part = ids().storage().slice(range);
        let crc = crc32fast::hash(&part);
        encoder.write_with_crc(&part, crc, &mut out).unwrap();
    }
    encoder.finish(&mut out).unwrap();

    let usual = encode(frame::Encoder::new(), &original);
    assert_eq!(out.into_bytes().unwrap(), usual);
}

#[test]
fn a_view_describes_a_variable_whose_values_are_damaged() {
    let lod = Lod::from_lengths([[2, 3]]).unwrap();
    let words = ramp(&[5, 16]).with_lod(lod).unwrap();
    let original = message("a", [("words", words.clone())]);
    let mut bytes = encode(frame::Encoder::new(), &original).to_vec();
    // The values are followed by 64 bytes of checksum and padding.
    let last_value = bytes.len() - 65;
    bytes[last_value] ^= 1;

    let view = View::new(bytes.into()).unwrap();
    assert_eq!(&view.description("words").unwrap(), words.description());
    assert_fails!(view.get("words"), Checksum { .. });
    assert_fails!(view.description("other"), UnknownName);
}
