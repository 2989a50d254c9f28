//! What the `Encoder` and `Decoder` traits promise, checked on every [`Format`].

use bytes::Buf;
use proptest::prelude::*;
use varwire::{
    Bytes, Collector, DType, Decoder, Description, Encoder, Event, Item, Layout, Limits, Lod,
    Message, Pieces, Placement, Variable, shard,
};
use varwire_tests::strategies::{filled, piece_lens, seeded};
use varwire_tests::{
    assert_fails, assert_over_limit, cut, decode_all, encode, message, ramp, sharding,
};

use crate::formats::{Format, format_and_message, format_and_messages};

/// The variable `a` has 120 bytes of values, and `b` has 16.
fn two_variables() -> Message {
    message("m", [("a", ramp(&[30])), ("b", ramp(&[2, 2]))])
}

fn round_trip(format: Format, sent: &Message) -> Message {
    let bytes = encode(format.encoder(), sent);
    format.decoder().decode(bytes).unwrap()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn messages_survive_any_cuts((format, sent) in format_and_messages(), lens in piece_lens()) {
        let mut encoder = format.encoder();
        let mut out = Pieces::new();
        for message in &sent {
            encoder.encode_into(message, &mut out).unwrap();
        }
        let bytes = out.clone().into_bytes().unwrap();
        assert_eq!(out.byte_len(), bytes.len() as u64);

        let as_encoded = out.collect();
        let whole = vec![bytes.clone()];
        for pieces in [as_encoded, whole, cut(&bytes, &lens)] {
            assert_eq!(decode_all(format.decoder(), pieces).unwrap(), sent);
        }
    }

    #[test]
    fn one_decoder_decodes_message_after_message((format, sent) in format_and_messages()) {
        let mut decoder = format.decoder();
        let mut total_len = 0;
        for message in sent.iter().cycle().take(3) {
            let bytes = encode(format.encoder(), message);
            total_len += bytes.len() as u64;

            assert_eq!(&decoder.decode_next(bytes).unwrap(), message);
            assert!(decoder.is_idle());
            assert_eq!(decoder.position(), total_len);
        }
    }

    #[test]
    fn values_given_in_pieces_encode_alike(
        (format, sent) in format_and_message(),
        lens in piece_lens(),
    ) {
        let mut encoder = format.encoder();
        let mut out = Pieces::new();
        let mut bytes = Vec::new();

        encoder.start(sent.outline(), &mut out).unwrap();
        for (_, variable) in sent.variables() {
            for piece in cut(&variable.storage().to_bytes(), &lens) {
                encoder.write(&piece.into(), &mut out).unwrap();
                // Like a busy socket, take only some of the output.
                bytes.extend(out.copy_to_bytes(out.remaining() / 2));
            }
        }
        encoder.finish(&mut out).unwrap();
        bytes.extend(out.flatten());

        assert_eq!(bytes, encode(format.encoder(), &sent));
    }

    #[test]
    fn lent_windows_get_the_values(
        (format, sent) in format_and_message(),
        lens in piece_lens(),
        window_len in 1..9000usize,
    ) {
        let mut decoder = format.decoder();
        let mut window = vec![0xAA; window_len];
        let mut received = Vec::new();

        for mut piece in cut(&encode(format.encoder(), &sent), &lens) {
            loop {
                let filled_len = decoder.fill(&mut piece, &mut window).unwrap();
                received.extend_from_slice(&window[..filled_len]);
                if filled_len == window_len {
                    continue;
                }
                // The window has room left, so the values have ended or the piece has.
                let Some(event) = decoder.next_event(&mut piece).unwrap() else {
                    break;
                };
                assert!(!matches!(event, Event::Data(_)), "fill stopped early");
            }
        }

        assert_eq!(decoder.finish().unwrap(), None);
        let mut expected = Vec::new();
        for (_, variable) in sent.variables() {
            expected.extend_from_slice(variable.bytes());
        }
        assert_eq!(received, expected);
    }

    #[test]
    fn skipping_a_variable_leaves_the_others(
        (format, sent) in format_and_message(),
        lens in piece_lens(),
        is_skipped: [bool; 8],
    ) {
        let mut decoder = format.decoder();
        let mut received: Vec<Vec<u8>> = Vec::new();

        for mut piece in cut(&encode(format.encoder(), &sent), &lens) {
            while let Some(event) = decoder.next_event(&mut piece).unwrap() {
                match event {
                    Event::MessageStart(_) => {
                        assert_eq!(decoder.upcoming().unwrap().len(), sent.variables().len());
                    }
                    Event::VariableStart(..) => {
                        if is_skipped[received.len()] {
                            decoder.skip_values();
                        }
                        received.push(Vec::new());
                    }
                    Event::Data(data) => received.last_mut().unwrap().extend(data),
                    _ => {}
                }
            }
        }

        assert!(decoder.is_idle());
        assert_eq!(received.len(), sent.variables().len());
        for (index, (_, variable)) in sent.variables().iter().enumerate() {
            if is_skipped[index] {
                assert!(received[index].is_empty());
            } else {
                assert_eq!(received[index], variable.bytes());
            }
        }
    }

    #[test]
    fn damage_gives_the_same_result_whole_and_in_pieces(
        (format, sent) in format_and_message(),
        lens in piece_lens(),
        offset in 0..400usize,
        byte: u8,
    ) {
        let mut damaged = encode(format.encoder(), &sent).to_vec();
        let offset = offset % damaged.len();
        damaged[offset] = byte;
        let damaged = Bytes::from(damaged);

        // The text of an error has its kind, its offset and its variable.
        let decode = |pieces| {
            decode_all(format.decoder(), pieces).map_err(|error| error.to_string())
        };
        assert_eq!(decode(cut(&damaged, &lens)), decode(vec![damaged]));
    }
}

#[test]
fn a_dtype_survives_or_is_refused_for_want_of_a_code() {
    for format in Format::all() {
        for &dtype in DType::ALL_WITH_SUB_BYTE {
            let variable = filled(Description::new(dtype, &[5, 4]).unwrap(), 0);
            let sent = message("m", [("v", variable)]);
            if format.dtypes().contains(&dtype) {
                assert_eq!(round_trip(format, &sent), sent);
            } else {
                assert_fails!(format.encoder().encode(&sent), Unrepresentable(_));
            }
        }
    }
}

#[test]
fn what_a_format_cannot_hold_is_refused_and_never_lost() {
    let lod = Lod::from_lengths([[1, 1]]).unwrap();
    let halves = sharding(&[2], &[Placement::shard(0)]);
    let variables = [
        ramp(&[2]).with_lod(lod).unwrap(),
        ramp(&[2]).with_rows(9, vec![4, 1]).unwrap(),
        ramp(&[2]).with_layout(Layout::Nhwc),
        shard::shard(&ramp(&[2]), &halves, 1).unwrap(),
    ];
    let mut messages = Vec::from(variables.map(|variable| message("m", [("v", variable)])));
    messages.push(two_variables().envelope().reply().into());

    for format in Format::all() {
        for sent in &messages {
            let mut out = Pieces::new();
            let result = format.encoder().encode_into(sent, &mut out);
            if result.is_ok() {
                assert_eq!(round_trip(format, sent), *sent, "{format:?}");
            } else {
                assert_fails!(result, Unrepresentable(_));
                assert_eq!(out.byte_len(), 0, "{format:?}");
            }
        }
    }
}

#[test]
fn the_encoder_and_the_decoder_obey_the_limits() {
    let sent = two_variables();
    let exact = Limits::default()
        .with_max_variables(2)
        .with_max_rank(2)
        .with_max_name_len(1)
        .with_max_values_len(120 + 16);
    let too_low = [
        ("max_header_len", exact.with_max_header_len(10)),
        ("max_variables", exact.with_max_variables(1)),
        ("max_rank", exact.with_max_rank(1)),
        ("max_name_len", exact.with_max_name_len(0)),
        ("max_values_len", exact.with_max_values_len(120 + 15)),
    ];

    for format in Format::all() {
        let bytes = encode(format.encoder_within(exact), &sent);
        let received = format.decoder_within(exact).decode(bytes.clone());
        assert_eq!(received.unwrap(), sent);

        for (limit_name, limits) in too_low {
            let written = format.encoder_within(limits).encode(&sent);
            let read = format.decoder_within(limits).decode(bytes.clone());
            assert_over_limit(written, limit_name);
            assert_over_limit(read, limit_name);
        }
    }
}

#[test]
fn every_cut_is_a_truncation_at_that_byte() {
    for format in Format::all() {
        let bytes = encode(format.encoder(), &two_variables());
        for len in 0..bytes.len() {
            let lost_len = (bytes.len() - len) as u64;

            let result = format.decoder().decode(bytes.slice(..len));

            // A decoder may not know yet how much is missing, but it never claims too much.
            let error =
                assert_fails!(result, Truncated { missing } if (1..=lost_len).contains(missing));
            assert_eq!(error.offset(), Some(len as u64), "{format:?}");
            if lost_len == format.trailer_len() as u64 + 1 {
                assert_eq!(error.variable(), Some("b"), "{format:?}");
            }
        }
    }
}

#[test]
fn bytes_after_the_message_are_an_error() {
    for format in Format::all() {
        let bytes = encode(format.encoder(), &two_variables());
        let too_long = Bytes::from([&bytes[..], b"xy"].concat());

        let result = format.decoder().decode(too_long.clone());
        assert_fails!(result, TrailingBytes { len: 2 });

        // In a later input, the offset goes on counting from the first.
        let mut decoder = format.decoder();
        decoder.decode_next(bytes.clone()).unwrap();
        let error = assert_fails!(decoder.decode_next(too_long), TrailingBytes { len: 2 });
        assert_eq!(error.offset(), Some(2 * bytes.len() as u64), "{format:?}");
    }
}

#[test]
fn a_later_input_must_hold_a_whole_message() {
    for format in Format::all() {
        let bytes = encode(format.encoder(), &two_variables());
        for len in [0, 1, bytes.len() - 1] {
            let mut decoder = format.decoder();
            decoder.decode_next(bytes.clone()).unwrap();

            let error = assert_fails!(decoder.decode_next(bytes.slice(..len)), Truncated { .. });
            assert_eq!(error.offset(), Some((bytes.len() + len) as u64));
        }
    }
}

#[test]
fn variables_are_yielded_before_their_message_ends() {
    for format in Format::all() {
        let sent = two_variables();
        let mut front = encode(format.encoder(), &sent);
        let mut rest = front.split_off(front.len() - format.trailer_len() - 1);
        let mut collector = Collector::new(format.decoder());

        let early: Vec<_> = collector.items(&mut front).map(Result::unwrap).collect();
        let late: Vec<_> = collector.items(&mut rest).map(Result::unwrap).collect();

        let start = Item::MessageStart(sent.envelope().clone());
        let a = Item::Variable("a".into(), ramp(&[30]));
        let b = Item::Variable("b".into(), ramp(&[2, 2]));
        assert_eq!(early, [start, a]);
        assert_eq!(late, [b, Item::MessageEnd]);
    }
}

#[test]
fn nothing_follows_an_error() {
    for format in Format::all() {
        let mut decoder = format.decoder();
        let mut good = encode(format.encoder(), &two_variables());

        let results: Vec<_> = decoder.push(&mut Bytes::from_static(b"GET")).collect();

        assert!(matches!(results[..], [Err(_)]));
        assert_fails!(decoder.next_event(&mut good), Misuse(_));
        assert_fails!(decoder.fill(&mut good, &mut [0]), Misuse(_));
        assert_fails!(decoder.decode_next(good), Misuse(_));
        assert_fails!(decoder.finish(), Misuse(_));
    }
}

#[test]
fn an_encoder_refuses_too_many_or_too_few_values() {
    for format in Format::all() {
        let mut encoder = format.encoder();
        let mut out = Pieces::new();
        let before_the_start = encoder.write(&vec![0u8].into(), &mut out);
        assert_fails!(before_the_start, Misuse(_));

        encoder.start(two_variables().outline(), &mut out).unwrap();
        let len_before = out.byte_len();
        let too_many = encoder.write(&vec![0u8; 121].into(), &mut out);
        let error = assert_fails!(
            too_many,
            LengthMismatch {
                expected: 120,
                found: 121
            }
        );
        assert_eq!(error.variable(), Some("a"));
        assert_eq!(out.byte_len(), len_before);

        encoder.write(&vec![0u8; 120].into(), &mut out).unwrap();
        let too_few = encoder.finish(&mut out);
        let error = assert_fails!(
            too_few,
            LengthMismatch {
                expected: 16,
                found: 0
            }
        );
        assert_eq!(error.variable(), Some("b"));
    }
}

#[test]
fn values_at_an_odd_address_are_right() {
    for format in Format::all() {
        let bytes = encode(format.encoder(), &two_variables());
        for padding_len in 0..8 {
            let padded = Bytes::from([&vec![0; padding_len], &bytes[..]].concat());

            let received = format
                .decoder()
                .decode(padded.slice(padding_len..))
                .unwrap();

            let values = received.get("b").unwrap().values::<f32>().unwrap();
            assert_eq!(*values, [0.0, 1.0, 2.0, 3.0]);
        }
    }
}

#[test]
fn a_recycled_buffer_is_filled_again() {
    for format in Format::all() {
        let mut collector = Collector::new(format.decoder());
        let mut addresses = Vec::new();

        for element_count in [5000, 4000] {
            let sent = message("m", [("w", ramp(&[element_count]))]);
            // Values that arrive in several pieces need a buffer of their own.
            let mut pieces = cut(&encode(format.encoder(), &sent), &[100]).into_iter();
            let received = pieces
                .find_map(|mut piece| collector.next_message(&mut piece).unwrap())
                .unwrap();
            assert_eq!(received, sent);

            let (_, mut variables) = received.into_parts();
            let (_, variable) = variables.remove(0);
            let (_, buffer) = variable.into_parts();
            addresses.push(buffer.as_ptr().addr());
            collector.recycle(buffer);
        }

        assert_eq!(addresses[0], addresses[1]);
        assert_eq!(addresses[0] % 64, 0);
    }
}

#[test]
fn odd_bools_keep_their_bytes_and_have_no_typed_view() {
    let description = Description::new(DType::Bool, &[3]).unwrap();
    let mask = Variable::new(description, vec![0u8, 1, 2].into()).unwrap();
    let sent = message("m", [("mask", mask)]);

    for format in Format::all() {
        let received = round_trip(format, &sent);

        let mask = received.get("mask").unwrap();
        assert_eq!(mask.bytes(), [0, 1, 2]);
        assert_fails!(mask.values::<bool>(), InvalidBool { index: 2, byte: 2 });
    }
}

#[test]
#[ignore = "takes long"]
fn the_default_reader_accepts_as_many_variables_as_the_default_writer_allows() {
    let empty = ramp(&[0]);
    let mut sent = Message::new("m");
    for number in 0..1 << 20 {
        sent.push(format!("{number:x}"), empty.clone()).unwrap();
    }

    // There are no values to compress, so one kind of frame is enough.
    for format in [Format::BRPC, Format::RAW_FRAME, Format::Toy] {
        // `assert_eq!` would print a million variables if it failed.
        assert!(round_trip(format, &sent) == sent);
    }

    sent.push("one more", empty).unwrap();
    for format in Format::all() {
        assert_over_limit(format.encoder().encode(&sent), "max_variables");
    }
}
