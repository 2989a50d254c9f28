//! The decoder that takes both brpc and frames, and tells them apart by their first bytes.

use proptest::prelude::*;
use varwire::{Bytes, Decoder, Message, either};
use varwire_tests::strategies::{message_of, piece_lens, seeded, variable};
use varwire_tests::wire::{Wire, wire};
use varwire_tests::{assert_fails, cut, decode_all, encode, message, ramp};

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn either_wire_is_told_apart_and_answered_in_kind(
        wire in wire(),
        request in message_of(variable()),
        piece_lens in piece_lens(),
    ) {
        // The encoder is made before the decoder has seen a byte, and still follows its choice.
        let decoder = either::Decoder::new();
        let encoder = decoder.encoder();

        let pieces = cut(&encode(wire.encoder(), &request), &piece_lens);
        assert_eq!(decode_all(decoder, pieces).unwrap(), [request]);

        let reply = message("reply", [("w", ramp(&[2]))]);
        let reply_bytes = encode(encoder, &reply);
        assert_eq!(wire.decoder().decode(reply_bytes).unwrap(), reply);
    }
}

#[test]
fn another_protocol_is_neither_wire_and_ends_the_stream() {
    let mut decoder = either::Decoder::new();

    let mut http = Bytes::from_static(b"GET /");
    assert_fails!(decoder.next_event(&mut http), Malformed(text) if text.contains("neither"));

    let mut valid = encode(Wire::Brpc.encoder(), &Message::new("m"));
    assert_fails!(decoder.next_event(&mut valid), Misuse(_));
}
