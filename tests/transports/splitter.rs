//! Messages cut to size, and the decoder that takes either wire.

use proptest::prelude::*;
use varwire::io::Splitter;
use varwire::{Bytes, Decoder, Encoder, either, frame};
use varwire_tests::strategies::{message_of, piece_lens, seeded, variable};
use varwire_tests::wire::{Wire, wire};
use varwire_tests::{assert_fails, cut, decode_all, encode, message, ramp};

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn pieces_are_the_encoded_bytes_cut_exactly_at_the_cap(wire in wire(), sent in [message_of(variable()), message_of(variable())], cap in prop_oneof![1..9usize, 9..20_000usize]) {
        let mut splitter = Splitter::new(wire.encoder(), cap).unwrap();
        sent.iter().for_each(|message| splitter.push(message).unwrap());
        let whole = Bytes::from(sent.each_ref().map(|message| encode(wire.encoder(), message)).concat());
        assert_eq!(Vec::from_iter(splitter.map(Result::unwrap)), cut(&whole, &[cap]));
    }

    #[test]
    fn either_wire_is_told_apart_and_answered_in_kind(wire in wire(), sent in message_of(variable()), lens in piece_lens()) {
        let (decoder, reply) = (either::Decoder::new(), message("reply", [("w", ramp(&[2]))]));
        let encoder = decoder.encoder();
        assert_eq!(decode_all(decoder, cut(&encode(wire.encoder(), &sent), &lens)).unwrap(), [sent]);
        assert_eq!(wire.decoder().decode(encode(encoder, &reply)).unwrap(), reply);
    }
}

#[test]
fn large_tensors_are_encoded_in_steps_to_the_same_bytes() {
    let sent = message(
        "m",
        [
            ("a", ramp(&[400_000])),
            ("none", ramp(&[0])),
            ("b", ramp(&[200_001])),
            ("last", ramp(&[0])),
        ],
    );
    for wire in Wire::ALL {
        let mut splitter = Splitter::new(wire.encoder(), 100_000).unwrap();
        splitter.push(&sent).unwrap();
        let first = splitter.next().unwrap().unwrap();
        splitter.push(&sent).unwrap();
        let pieces = Vec::from_iter([first].into_iter().chain(splitter.map(Result::unwrap)));
        assert!(
            pieces == cut(&encode(wire.encoder(), &sent).repeat(2).into(), &[100_000]),
            "{wire:?}"
        );
    }
    let mut splitter = Splitter::new(frame::Encoder::new(), 100_000).unwrap();
    splitter.push(&sent).unwrap();
    assert!(
        sent.variables()[0]
            .1
            .bytes()
            .as_ptr_range()
            .contains(&splitter.nth(3).unwrap().unwrap().as_ptr()),
        "it was copied"
    );
}

#[test]
fn a_refused_message_queues_nothing() {
    assert_fails!(Splitter::new(frame::Encoder::new(), 0), Misuse(_));
    let mut splitter = Splitter::new(varwire::paddle::brpc::Encoder::new(), 10).unwrap();
    assert_fails!(
        splitter.push(&message("m", [("w", ramp(&[1; 10]))])),
        Unrepresentable(_)
    );
    assert!(splitter.next().is_none());
}

#[test]
fn a_stranger_is_neither_wire() {
    let (mut decoder, mut good) = (
        either::Decoder::new(),
        Wire::Brpc
            .encoder()
            .encode(&message("m", []))
            .unwrap()
            .into_bytes()
            .unwrap(),
    );
    assert_fails!(decoder.next_event(&mut Bytes::from_static(b"GET /")), Malformed(text) if text.contains("neither"));
    assert_fails!(decoder.next_event(&mut good), Misuse(_));
}

#[test]
fn no_message_can_start_inside_an_unfinished_one() {
    for wire in Wire::ALL {
        let (sent, mut splitter) = (
            message("m", [("w", ramp(&[2]))]),
            Splitter::new(wire.encoder(), 7).unwrap(),
        );
        splitter.start(sent.outline()).unwrap();
        splitter.push_values(&vec![0f32].into()).unwrap();
        assert_fails!(splitter.finish(), LengthMismatch { .. });
        assert_fails!(splitter.push(&sent), Misuse(_));
        assert_fails!(splitter.start(sent.outline()), Misuse(_));
        splitter.push_values(&vec![1f32].into()).unwrap();
        splitter.finish().unwrap();
        splitter.push(&sent).unwrap();
        assert_eq!(
            decode_all(wire.decoder(), splitter.map(Result::unwrap)).unwrap(),
            [sent.clone(), sent]
        );
    }
}
