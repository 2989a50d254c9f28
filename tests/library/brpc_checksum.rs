//! The checksum that a brpc peer can put in a call's meta. It covers the header, and the attachment
//! too if the meta says so.

use varwire::io::Reader;
use varwire::paddle::brpc;
use varwire::{Decoder, Event};
use varwire_tests::schema::{self, REQUEST, attachment, brpc_frame, literal};
use varwire_tests::{assert_fails, cut, decode_all};

use crate::brpc_calls::{faulty_call, two_variable_header};

/// CRC-32C, worked out a bit at a time so that it shares nothing with the code under test.
fn crc32c(bytes: &[u8]) -> u32 {
    const POLYNOMIAL: u32 = 0x82F6_3B78;
    let mut crc = u32::MAX;
    for &byte in bytes {
        crc ^= u32::from(byte);
        for _ in 0..8 {
            let low_bit = crc & 1;
            crc >>= 1;
            if low_bit == 1 {
                crc ^= POLYNOMIAL;
            }
        }
    }
    !crc
}

/// The meta of a request whose checksum is that of `covered`.
fn meta_covering(covered: &[u8]) -> String {
    // brpc masks a CRC before it sends it.
    let masked = crc32c(covered).rotate_right(15).wrapping_add(0xA282_EAD8);
    let value = literal(&masked.to_be_bytes());
    format!("{REQUEST} checksum_type: 1 checksum_value: {value}")
}

fn meta_covering_both(header: &[u8], attachment: &[u8]) -> String {
    meta_covering(&[header, attachment].concat()) + " checksum_with_attachment: true"
}

#[test]
fn a_captured_checksum_is_verified() {
    let damaged = faulty_call("checksum_wrong");
    // The damage changed the last value from 1 to -1, so flipping its sign repairs the call.
    let mut repaired = damaged.to_vec();
    *repaired.last_mut().unwrap() ^= 0x80;

    assert_fails!(brpc::Decoder::new().decode(damaged), Checksum { .. });
    brpc::Decoder::new().decode(repaired.into()).unwrap();
}

#[test]
fn a_checksum_is_verified_over_what_it_covers() {
    let header = two_variable_header();
    let values = attachment(&[b"ab", b"cd"]);
    let header_only = meta_covering(&header);
    let both = meta_covering_both(&header, &values);

    // The third byte of the header is the name of the message.
    let mut changed_header = header.clone();
    changed_header[2] = b'n';

    for piece_len in [1, 1000] {
        let decode = |meta: &str, header: &[u8], values: &[u8]| {
            let frame = brpc_frame(meta, header, values);
            decode_all(brpc::Decoder::new(), cut(&frame, &[piece_len]))
        };
        for meta in [&header_only, &both] {
            let messages = decode(meta, &header, &values).unwrap();
            assert_eq!(messages[0].get("b").unwrap().bytes(), b"cd");
            assert_fails!(decode(meta, &changed_header, &values), Checksum { .. });
        }
        for changed_values in [attachment(&[b"xb", b"cd"]), attachment(&[b"ab", b"cx"])] {
            decode(&header_only, &header, &changed_values).unwrap();
            assert_fails!(decode(&both, &header, &changed_values), Checksum { .. });
        }
    }
}

#[test]
fn a_checksum_covers_values_that_are_read_directly_or_skipped() {
    // A reader puts values of this size straight into their buffer, past the decoder.
    let header = schema::header(
        "message_name: 'm' send_var_names: 'a'
         var_messages { varname: 'a' data_type: UINT8 dims: 400000 }",
    );
    let values = attachment(&[&vec![7; 400_000]]);
    let meta = meta_covering_both(&header, &values);
    let mut frame = brpc_frame(&meta, &header, &values).to_vec();

    let mut reader = Reader::new(&frame[..], brpc::Decoder::new());
    reader.read_message().unwrap();

    let mut reader = Reader::new(&frame[..], brpc::Decoder::new());
    while reader.read_event().unwrap() != Some(Event::MessageEnd) {
        reader.skip_values();
    }

    frame[300_000] ^= 1;
    let mut reader = Reader::new(&frame[..], brpc::Decoder::new());
    assert_fails!(reader.read_message(), Checksum { .. });
}

#[test]
fn a_checksum_is_checked_even_without_values() {
    let header = schema::header("message_name: 'm'");
    let decode = |meta: &str| brpc::Decoder::new().decode(brpc_frame(meta, &header, b""));

    decode(&meta_covering_both(&header, b"")).unwrap();
    assert_fails!(decode(&meta_covering_both(b"", b"")), Checksum { .. });

    let without_value = format!("{REQUEST} checksum_type: 1");
    assert_fails!(decode(&without_value), Malformed(_));

    let unknown_type = format!("{REQUEST} checksum_type: 2");
    assert_fails!(decode(&unknown_type), UnknownCode { code: 2, .. });
}

#[test]
fn an_error_reply_names_the_type_of_checksum_and_leaves_the_value_out() {
    let frame = brpc_frame("response { error_code: 1003 } checksum_type: 1", b"", b"");

    let reply = brpc::Decoder::new().decode(frame).unwrap();

    assert!(reply.envelope().error.is_some());
}
