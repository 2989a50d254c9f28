//! The splitter, which encodes messages as pieces that are no longer than a cap.

use proptest::prelude::*;
use varwire::io::Splitter;
use varwire::paddle::brpc;
use varwire::{Bytes, Encoder, Message, frame};
use varwire_tests::strategies::{message_of, seeded, variable};
use varwire_tests::wire::{Wire, wire};
use varwire_tests::{assert_fails, cut, decode_all, encode, message, ramp};

fn remaining_pieces(splitter: Splitter<impl Encoder>) -> Vec<Bytes> {
    splitter.map(Result::unwrap).collect()
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn pieces_are_the_encoded_bytes_cut_exactly_at_the_cap(
        wire in wire(),
        messages in [message_of(variable()), message_of(variable())],
        max_piece_len in prop_oneof![1..9usize, 9..20_000usize],
    ) {
        let mut splitter = Splitter::new(wire.encoder(), max_piece_len).unwrap();
        let mut stream = Vec::new();
        for message in &messages {
            splitter.push(message).unwrap();
            stream.extend_from_slice(&encode(wire.encoder(), message));
        }

        assert_eq!(remaining_pieces(splitter), cut(&stream.into(), &[max_piece_len]));
    }
}

/// A cap that cuts [`large_message`] into some two dozen pieces.
const MAX_PIECE_LEN: usize = 100_000;

/// Tensors that the splitter encodes in several steps, each followed by one with no values.
fn large_message() -> Message {
    let variables = [
        ("a", ramp(&[400_000])),
        ("none", ramp(&[0])),
        ("b", ramp(&[200_001])),
        ("last", ramp(&[0])),
    ];
    message("m", variables)
}

#[test]
fn large_tensors_are_encoded_in_steps_to_the_same_bytes() {
    let sent = large_message();
    for wire in Wire::ALL {
        let mut splitter = Splitter::new(wire.encoder(), MAX_PIECE_LEN).unwrap();

        // The second message is queued while the first is only partly encoded.
        splitter.push(&sent).unwrap();
        let mut pieces = vec![splitter.next().unwrap().unwrap()];
        splitter.push(&sent).unwrap();
        pieces.extend(remaining_pieces(splitter));

        let stream = encode(wire.encoder(), &sent).repeat(2);
        assert!(pieces == cut(&stream.into(), &[MAX_PIECE_LEN]), "{wire:?}");
    }
}

#[test]
fn a_piece_from_the_middle_of_a_raw_tensor_is_not_a_copy() {
    let sent = large_message();
    let mut splitter = Splitter::new(frame::Encoder::new(), MAX_PIECE_LEN).unwrap();
    splitter.push(&sent).unwrap();

    let piece = splitter.nth(3).unwrap().unwrap();

    let tensor_memory = sent.get("a").unwrap().bytes().as_ptr_range();
    assert!(tensor_memory.contains(&piece.as_ptr()));
}

#[test]
fn a_cap_of_zero_is_refused() {
    assert_fails!(Splitter::new(frame::Encoder::new(), 0), Misuse(_));
}

#[test]
fn a_refused_message_queues_nothing() {
    let mut splitter = Splitter::new(brpc::Encoder::new(), 10).unwrap();
    let too_many_dims_for_paddle = message("m", [("w", ramp(&[1; 10]))]);

    assert_fails!(splitter.push(&too_many_dims_for_paddle), Unrepresentable(_));

    assert!(splitter.next().is_none());
}

#[test]
fn no_message_can_start_inside_an_unfinished_one() {
    let sent = message("m", [("w", ramp(&[2]))]);
    for wire in Wire::ALL {
        let mut splitter = Splitter::new(wire.encoder(), 7).unwrap();
        splitter.start(sent.outline()).unwrap();
        splitter.push_values(&vec![0f32].into()).unwrap();

        assert_fails!(splitter.finish(), LengthMismatch { .. });
        assert_fails!(splitter.push(&sent), Misuse(_));
        assert_fails!(splitter.start(sent.outline()), Misuse(_));

        // The refusals have done no harm: the message can be completed, and another can follow.
        splitter.push_values(&vec![1f32].into()).unwrap();
        splitter.finish().unwrap();
        splitter.push(&sent).unwrap();
        let received = decode_all(wire.decoder(), remaining_pieces(splitter)).unwrap();
        assert_eq!(received, [sent.clone(), sent.clone()]);
    }
}
