//! What the `Encoder` and `Decoder` traits promise, checked on every format.

use bytes::Buf;
use proptest::prelude::*;
use varwire::{Bytes, Collector, Decoder, Encoder, Event, Item, Message, Pieces};
use varwire_tests::strategies::{message_of, piece_lens, seeded, variable};
use varwire_tests::wire::{Wire, wire};
use varwire_tests::{assert_fails, cut, decode_all, encode, message, ramp};

fn two_variables() -> Message {
    message("m", [("a", ramp(&[30])), ("b", ramp(&[2, 2]))])
}

proptest! {
    #![proptest_config(seeded(400))]

    #[test]
    fn messages_survive_any_cuts(wire in wire(), sent in [message_of(variable()), message_of(variable())], lens in piece_lens()) {
        let (mut encoder, mut out) = (wire.encoder(), Pieces::new());
        sent.iter().for_each(|message| encoder.encode_into(message, &mut out).unwrap());
        let bytes = out.clone().into_bytes().unwrap();
        assert_eq!(out.byte_len(), bytes.len() as u64);
        for pieces in [out.collect(), vec![bytes.clone()], cut(&bytes, &lens)] {
            assert_eq!(decode_all(wire.decoder(), pieces).unwrap(), sent);
        }
    }

    #[test]
    fn values_given_in_pieces_encode_alike(wire in wire(), sent in message_of(variable()), lens in piece_lens()) {
        let (mut encoder, mut out, mut bytes) = (wire.encoder(), Pieces::new(), Vec::new());
        encoder.start(sent.outline(), &mut out).unwrap();
        for (_, variable) in sent.variables() {
            for piece in cut(&variable.storage().to_bytes(), &lens) {
                encoder.write(&piece.into(), &mut out).unwrap();
                bytes.extend(out.copy_to_bytes(out.remaining() / 2));
            }
        }
        encoder.finish(&mut out).unwrap();
        bytes.extend(out.flatten());
        assert_eq!(bytes, encode(wire.encoder(), &sent));
    }

    #[test]
    fn lent_windows_get_the_values(wire in wire(), sent in message_of(variable()), lens in piece_lens(), window_len in 1..9000usize) {
        let (mut decoder, mut values, mut window) = (wire.decoder(), Vec::new(), vec![0xAA; window_len]);
        for mut piece in cut(&encode(wire.encoder(), &sent), &lens) {
            loop {
                let len = decoder.fill(&mut piece, &mut window).unwrap();
                values.extend_from_slice(&window[..len]);
                if len == window_len {
                    continue;
                }
                let Some(event) = decoder.next_event(&mut piece).unwrap() else { break };
                assert!(!matches!(event, Event::Data(_)), "fill stopped early");
            }
        }
        assert_eq!(decoder.finish().unwrap(), None);
        assert_eq!(values, sent.variables().iter().flat_map(|(_, v)| v.bytes().to_vec()).collect::<Vec<_>>());
    }

    #[test]
    fn skipping_a_variable_leaves_the_others(wire in wire(), sent in message_of(variable()), lens in piece_lens(), skip: u8) {
        let (mut decoder, mut found) = (wire.decoder(), Vec::<Vec<u8>>::new());
        for mut piece in cut(&encode(wire.encoder(), &sent), &lens) {
            while let Some(event) = decoder.next_event(&mut piece).unwrap() {
                match event {
                    Event::MessageStart(_) => assert_eq!(decoder.upcoming().unwrap().len(), sent.variables().len()),
                    Event::VariableStart(..) => {
                        if skip >> found.len() & 1 == 1 {
                            decoder.skip_values();
                        }
                        found.push(Vec::new());
                    }
                    Event::Data(data) => found.last_mut().unwrap().extend(data),
                    _ => {}
                }
            }
        }
        assert!(decoder.is_idle());
        let kept = sent.variables().iter().enumerate().map(|(at, (_, v))| if skip >> at & 1 == 1 { &[] } else { v.bytes() });
        assert_eq!(found, kept.collect::<Vec<_>>());
    }

    #[test]
    fn damage_gives_the_same_result_whole_and_in_pieces(wire in wire(), sent in message_of(variable()), lens in piece_lens(), at in 0..400usize, byte: u8) {
        let mut bytes = encode(wire.encoder(), &sent).to_vec();
        let at = at % bytes.len();
        bytes[at] = byte;
        let bytes = Bytes::from(bytes);
        let decode = |pieces| decode_all(wire.decoder(), pieces).map_err(|error| error.to_string());
        assert_eq!(decode(cut(&bytes, &lens)), decode(vec![bytes]));
    }
}

#[test]
fn every_cut_is_a_truncation_at_that_byte() {
    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &two_variables());
        for len in 0..bytes.len() {
            let rest = (bytes.len() - len) as u64;
            let result = wire.decoder().decode(bytes.slice(..len));
            let error =
                assert_fails!(result, Truncated { missing } if (1..=rest).contains(missing));
            assert_eq!(error.offset(), Some(len as u64), "{wire:?}");
        }
        assert_eq!(
            wire.decoder()
                .decode(bytes.slice(..bytes.len() - 1))
                .unwrap_err()
                .variable(),
            Some("b")
        );
        assert_fails!(
            wire.decoder().decode([&bytes[..], b"xy"].concat().into()),
            TrailingBytes { len: 2 }
        );
    }
}

#[test]
fn variables_are_yielded_before_their_message_ends() {
    for wire in Wire::ALL {
        let (sent, mut collector) = (two_variables(), Collector::new(wire.decoder()));
        let mut last = encode(wire.encoder(), &sent);
        let mut first = last.split_to(last.len() - 1);
        let [a, b] = [0, 1]
            .map(|at| sent.variables()[at].clone())
            .map(|(n, v)| Item::Variable(n, v));
        let mut items = |input| {
            collector
                .items(input)
                .map(Result::unwrap)
                .collect::<Vec<_>>()
        };
        assert_eq!(
            items(&mut first),
            [Item::MessageStart(sent.envelope().clone()), a]
        );
        assert_eq!(items(&mut last), [b, Item::MessageEnd]);
    }
}

#[test]
fn nothing_follows_an_error() {
    for wire in Wire::ALL {
        let (mut decoder, mut good) = (wire.decoder(), encode(wire.encoder(), &two_variables()));
        let results: Vec<_> = decoder.push(&mut Bytes::from_static(b"GET")).collect();
        assert!(matches!(results[..], [Err(_)]));
        assert_fails!(decoder.next_event(&mut good), Misuse(_));
        assert_fails!(decoder.fill(&mut good, &mut [0]), Misuse(_));
        assert_fails!(decoder.finish(), Misuse(_));
    }
}

#[test]
fn an_encoder_refuses_too_many_or_too_few_values() {
    for wire in Wire::ALL {
        let (mut encoder, mut out, sent) = (wire.encoder(), Pieces::new(), two_variables());
        assert_fails!(encoder.write(&vec![0u8].into(), &mut out), Misuse(_));
        encoder.start(sent.outline(), &mut out).unwrap();
        let len = out.byte_len();
        let too_many = encoder.write(&vec![0u8; 121].into(), &mut out);
        assert_eq!(
            assert_fails!(
                too_many,
                LengthMismatch {
                    expected: 120,
                    found: 121
                }
            )
            .variable(),
            Some("a")
        );
        assert_eq!(out.byte_len(), len);
        encoder.write(&vec![0u8; 120].into(), &mut out).unwrap();
        let too_few = encoder.finish(&mut out);
        assert_eq!(
            assert_fails!(
                too_few,
                LengthMismatch {
                    expected: 16,
                    found: 0
                }
            )
            .variable(),
            Some("b")
        );
    }
}

#[test]
fn values_at_an_odd_address_are_right() {
    for wire in Wire::ALL {
        for shift in 0..8 {
            let padded =
                Bytes::from([&[0; 8][..shift], &encode(wire.encoder(), &two_variables())].concat());
            let decoded = wire.decoder().decode(padded.slice(shift..)).unwrap();
            assert_eq!(
                *decoded.get("b").unwrap().values::<f32>().unwrap(),
                [0.0, 1.0, 2.0, 3.0]
            );
        }
    }
}

#[test]
fn a_recycled_buffer_is_filled_again() {
    for wire in Wire::ALL {
        let mut collector = Collector::new(wire.decoder());
        let mut address = None;
        for len in [5000, 4000] {
            let sent = message("m", [("w", ramp(&[len]))]);
            let mut pieces = cut(&encode(wire.encoder(), &sent), &[100]).into_iter();
            let got = pieces
                .find_map(|mut piece| collector.next_message(&mut piece).unwrap())
                .unwrap();
            assert_eq!(got, sent);
            let (_, buffer) = got.into_parts().1.remove(0).1.into_parts();
            assert_eq!(*address.get_or_insert(buffer.as_ptr()), buffer.as_ptr());
            assert_eq!(buffer.as_ptr().addr() % 64, 0);
            collector.recycle(buffer);
        }
    }
}

#[test]
fn odd_bools_keep_their_bytes_and_have_no_typed_view() {
    let bools = varwire::Variable::new(
        varwire::Description::new(varwire::DType::Bool, &[3]).unwrap(),
        vec![0u8, 1, 2].into(),
    );
    let sent = message("m", [("mask", bools.unwrap())]);
    for wire in Wire::ALL {
        let received = wire
            .decoder()
            .decode(encode(wire.encoder(), &sent))
            .unwrap();
        assert_eq!(received.variables()[0].1.bytes(), [0, 1, 2]);
        assert_fails!(
            received.variables()[0].1.values::<bool>(),
            InvalidBool { index: 2, byte: 2 }
        );
    }
}

#[test]
#[ignore = "takes long"]
fn the_default_reader_accepts_as_many_variables_as_the_default_writer_allows() {
    let (empty, mut sent) = (ramp(&[0]), Message::new("m"));
    (0..1 << 20).for_each(|at| sent.push(format!("{at:x}"), empty.clone()).unwrap());
    for wire in &Wire::ALL[..2] {
        assert!(
            wire.decoder()
                .decode(encode(wire.encoder(), &sent))
                .unwrap()
                == sent
        );
    }
    sent.push("one more", empty).unwrap();
    for wire in Wire::ALL {
        assert_fails!(
            wire.encoder().encode(&sent),
            OverLimit {
                limit: "max_variables",
                ..
            }
        );
    }
}

#[test]
fn a_repeated_name_is_found_among_very_many() {
    let mut variables =
        Vec::from_iter((0..70_000).map(|at| (format!("w{at}").into(), ramp(&[0]).into_parts().0)));
    assert!(varwire::Outline::new(&Default::default(), &variables).is_ok());
    variables.push(variables[12_345].clone());
    assert_eq!(
        assert_fails!(
            varwire::Outline::new(&Default::default(), &variables),
            RepeatedName
        )
        .variable(),
        Some("w12345")
    );
}
