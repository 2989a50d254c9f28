//! brpc calls that share a connection: one that is bad, one with a checksum, and one for a stock stage.

use varwire::io::Reader;
use varwire::paddle::{DecodeOptions, brpc, pipeline};
use varwire::{Bytes, Collector, Decoder, Event, Message, Variable};
use varwire_tests::schema::{REQUEST, attachment, brpc_frame, header, literal};
use varwire_tests::{assert_fails, cut, decode_all, encode, message, ramp, repo};

fn fault(name: &str) -> Bytes {
    std::fs::read(repo("tests/faults/brpc").join(name))
        .unwrap()
        .into()
}

fn forgiving() -> brpc::Decoder {
    let mut options = DecodeOptions::default();
    options.skip_bad_calls = true;
    brpc::Decoder::with_options(options)
}

/// The header of the `u8` tensors `a` and `b`, of two elements each.
fn two_variables() -> Vec<u8> {
    header(
        "message_name: 'm' send_var_names: ['a', 'b']
         var_messages { varname: 'a' data_type: UINT8 dims: 2 }
         var_messages { varname: 'b' data_type: UINT8 dims: 2 }",
    )
}

/// Calls of id 1 with a fault in the meta, in the header, and early and late in the attachment.
fn bad_calls() -> Vec<Bytes> {
    let meta = format!("{REQUEST} correlation_id: 1");
    let files = [
        "bad_lod",
        "name_twice",
        "gzip",
        "user_field_binary",
        "checksum_wrong",
    ];
    let mut calls: Vec<_> = files
        .iter()
        .map(|name| fault(&format!("{name}.brpc")))
        .collect();
    calls.extend([
        brpc_frame(&meta, b"\xFF\xFF", b"unread"),
        brpc_frame(&meta, &two_variables(), &attachment(&[b"abc", b"d"])),
        brpc_frame(&meta, &two_variables(), &attachment(&[b"ab", b"cde"])),
        brpc_frame(&meta, &two_variables(), &attachment(&[b"ab"])),
        brpc_frame(&meta, &two_variables(), &attachment(&[b"ab", b"cd", b"ef"])),
        brpc_frame(
            &format!("{meta} attachment_size: 99"),
            &two_variables(),
            b"",
        ),
        brpc_frame("correlation_id: 1", &two_variables(), b""),
    ]);
    calls
}

#[test]
fn a_bad_call_fails_alone_where_that_is_asked_for() {
    let good = message("good", [("w", ramp(&[3]))]);
    let good_bytes = encode(brpc::Encoder::new(), &good);
    for (number, bad) in bad_calls().into_iter().enumerate() {
        let input = Bytes::from([&bad[..], &good_bytes, &bad, &bad, &good_bytes].concat());
        for piece_len in [1, 7, input.len()] {
            let mut collector = Collector::new(forgiving());
            let mut outcomes = Vec::new();
            for mut piece in cut(&input, &[piece_len]) {
                while let Some(outcome) = collector.next_message(&mut piece).transpose() {
                    let summary = |error: varwire::Error| (error.is_recoverable(), error.call_id());
                    outcomes.push(outcome.map_err(summary));
                    assert!(outcomes.len() <= 5, "call {number}: {outcomes:?}");
                }
            }
            let failed = || Err((true, Some(1)));
            let expected = [
                failed(),
                Ok(good.clone()),
                failed(),
                failed(),
                Ok(good.clone()),
            ];
            assert_eq!(outcomes, expected, "call {number} in pieces of {piece_len}");
            assert_eq!(collector.finish().unwrap(), None);
        }

        let mut strict = Reader::new(&input[..], brpc::Decoder::new());
        assert!(!strict.read_message().unwrap_err().is_recoverable());
        assert_fails!(strict.read_message(), Misuse(_));
    }
}

#[test]
fn a_frame_that_is_cut_or_has_no_usable_meta_still_ends_the_connection() {
    let good = encode(brpc::Encoder::new(), &message("good", [("w", ramp(&[3]))]));
    for input in [
        &b"PRPC\0\0\0\x02\0\0\0\x02\xFF\xFF"[..],
        b"PRPC\0\0\0\x01\0\0\0\x02",
        b"GET /",
        &good[..good.len() - 1],
    ] {
        assert!(
            !Reader::new(input, forgiving())
                .read_message()
                .unwrap_err()
                .is_recoverable()
        );
    }
}

/// brpc's checksum of `bytes` as a field of a meta, worked out a bit at a time.
fn checksum_fields(bytes: &[u8]) -> String {
    let mut crc = u32::MAX;
    for &byte in bytes {
        crc ^= u32::from(byte);
        for _ in 0..8 {
            crc = (crc >> 1) ^ if crc & 1 == 1 { 0x82F6_3B78 } else { 0 };
        }
    }
    let masked = (!crc).rotate_right(15).wrapping_add(0xA282_EAD8);
    format!(
        "{REQUEST} checksum_type: 1 checksum_value: {}",
        literal(&masked.to_be_bytes())
    )
}

#[test]
fn a_peers_checksum_is_verified_over_what_it_covers() {
    let mut captured = fault("checksum_wrong.brpc").to_vec();
    assert_fails!(
        brpc::Decoder::new().decode(captured.clone().into()),
        Checksum { .. }
    );
    // Its value was changed from 1 to -1.
    *captured.last_mut().unwrap() ^= 0x80;
    brpc::Decoder::new().decode(captured.into()).unwrap();

    let header = two_variables();
    let values = attachment(&[b"ab", b"cd"]);
    let of_header = checksum_fields(&header);
    let of_both =
        checksum_fields(&[&header[..], &values].concat()) + " checksum_with_attachment: true";
    let mut renamed = header.clone();
    renamed[2] = b'n';
    for piece_len in [1, 1000] {
        let decode = |meta: &str, header: &[u8], values: &[u8]| {
            decode_all(
                brpc::Decoder::new(),
                cut(&brpc_frame(meta, header, values), &[piece_len]),
            )
        };
        for meta in [&of_header, &of_both] {
            assert_eq!(
                decode(meta, &header, &values).unwrap()[0]
                    .get("b")
                    .unwrap()
                    .bytes(),
                b"cd"
            );
            assert_fails!(decode(meta, &renamed, &values), Checksum { .. });
        }
        for changed in [attachment(&[b"xb", b"cd"]), attachment(&[b"ab", b"cx"])] {
            decode(&of_header, &header, &changed).unwrap();
            assert_fails!(decode(&of_both, &header, &changed), Checksum { .. });
        }
    }
}

#[test]
fn a_checksum_covers_values_that_are_read_directly_skipped_or_absent() {
    let header = header(
        "message_name: 'm' send_var_names: 'a' var_messages { varname: 'a' data_type: UINT8 dims: 400000 }",
    );
    let values = attachment(&[&vec![7; 400_000]]);
    let meta =
        checksum_fields(&[&header[..], &values].concat()) + " checksum_with_attachment: true";
    let mut frame = brpc_frame(&meta, &header, &values).to_vec();
    Reader::new(&frame[..], brpc::Decoder::new())
        .read_message()
        .unwrap();
    let mut skipping = Reader::new(&frame[..], brpc::Decoder::new());
    while skipping.read_event().unwrap() != Some(Event::MessageEnd) {
        skipping.skip_values();
    }
    frame[300_000] ^= 1;
    assert_fails!(
        Reader::new(&frame[..], brpc::Decoder::new()).read_message(),
        Checksum { .. }
    );

    let decode = |meta: &str| brpc::Decoder::new().decode(brpc_frame(meta, b"\x0a\x01m", b""));
    decode(&(checksum_fields(b"\x0a\x01m") + " checksum_with_attachment: true")).unwrap();
    assert_fails!(
        decode(&(checksum_fields(b"") + " checksum_with_attachment: true")),
        Checksum { .. }
    );
    assert_fails!(decode(&format!("{REQUEST} checksum_type: 1")), Malformed(_));
    assert_fails!(
        decode(&format!("{REQUEST} checksum_type: 2")),
        UnknownCode { code: 2, .. }
    );
    // brpc names the type in an error reply too, and leaves the value out.
    let failure = brpc_frame("response { error_code: 1003 } checksum_type: 1", b"", b"");
    assert!(
        brpc::Decoder::new()
            .decode(failure)
            .unwrap()
            .envelope()
            .error
            .is_some()
    );
}

#[test]
fn a_request_for_a_stock_stage_has_its_id_and_nothing_that_kills_one() {
    let stale = Variable::dense(&[], vec![9i64]).unwrap();
    let mut batch = message("forward", [("microbatch_id", stale), ("x", ramp(&[2]))]);
    batch.envelope_mut().recv = vec!["x".into(), "microbatch_id".into()];
    let request = pipeline::request(batch.clone(), 123).unwrap();
    let id = Variable::dense(&[1], vec![123f32]).unwrap();
    assert_eq!(
        request.variables(),
        [("x".into(), ramp(&[2])), ("microbatch_id".into(), id)]
    );

    assert_fails!(
        pipeline::request(batch.clone(), (1 << 24) + 1),
        Unrepresentable(_)
    );
    assert_fails!(pipeline::request(Message::new(""), 0), Unrepresentable(_));
    batch.envelope_mut().recv.push("y".into());
    assert_eq!(
        assert_fails!(pipeline::request(batch, 0), Unrepresentable(_)).variable(),
        Some("y")
    );
}
