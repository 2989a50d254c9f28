//! brpc calls that share a connection, where one is bad, and calls to Paddle's own pipeline stages.

use varwire::io::Reader;
use varwire::paddle::{DecodeOptions, brpc, pipeline};
use varwire::{Bytes, Collector, Message, Result, Variable};
use varwire_tests::schema::{REQUEST, attachment, brpc_frame, header};
use varwire_tests::{assert_fails, cut, encode, message, ramp, repo, vector};

/// A call from the folder of faulty inputs.
pub fn faulty_call(name: &str) -> Bytes {
    let path = repo(&format!("tests/faults/brpc/{name}.brpc"));
    std::fs::read(path).unwrap().into()
}

/// The header of the `u8` tensors `a` and `b`, of two elements each.
pub fn two_variable_header() -> Vec<u8> {
    header(
        "message_name: 'm' send_var_names: ['a', 'b']
         var_messages { varname: 'a' data_type: UINT8 dims: 2 }
         var_messages { varname: 'b' data_type: UINT8 dims: 2 }",
    )
}

fn forgiving_decoder() -> brpc::Decoder {
    let mut options = DecodeOptions::default();
    options.skip_bad_calls = true;
    brpc::Decoder::with_options(options)
}

fn good_call() -> Message {
    message("good", [("w", ramp(&[3]))])
}

/// Calls of id 1 with a fault in the meta, in the header, and early and late in the attachment.
fn bad_calls() -> Vec<Bytes> {
    let meta = format!("{REQUEST} correlation_id: 1");
    let header = two_variable_header();
    let with_values = |values: &[&[u8]]| brpc_frame(&meta, &header, &attachment(values));
    vec![
        faulty_call("bad_lod"),
        faulty_call("name_twice"),
        faulty_call("gzip"),
        faulty_call("user_field_binary"),
        faulty_call("checksum_wrong"),
        // The header is not protobuf.
        brpc_frame(&meta, b"\xFF\xFF", b"unread"),
        // Values have the wrong length, or are too few or too many.
        with_values(&[b"abc", b"d"]),
        with_values(&[b"ab", b"cde"]),
        with_values(&[b"ab"]),
        with_values(&[b"ab", b"cd", b"ef"]),
        // The attachment would be longer than the frame.
        brpc_frame(&format!("{meta} attachment_size: 99"), &header, b""),
        // It is neither a request nor a response.
        brpc_frame("correlation_id: 1", &header, b""),
    ]
}

/// What becomes of each of the `call_count` calls in `pieces`, when decoding goes on after errors.
#[track_caller]
fn outcomes(decoder: brpc::Decoder, pieces: Vec<Bytes>, call_count: usize) -> Vec<Result<Message>> {
    let mut collector = Collector::new(decoder);
    let mut outcomes = Vec::new();
    for mut piece in pieces {
        while let Some(outcome) = collector.next_message(&mut piece).transpose() {
            outcomes.push(outcome);
            // A decoder that has failed for good would give errors for ever.
            assert!(outcomes.len() <= call_count, "{outcomes:?}");
        }
    }
    assert_eq!(outcomes.len(), call_count, "{outcomes:?}");
    assert_eq!(collector.finish().unwrap(), None);
    outcomes
}

#[test]
fn a_bad_call_fails_alone_where_that_is_asked_for() {
    let good = encode(brpc::Encoder::new(), &good_call());
    for (number, bad) in bad_calls().iter().enumerate() {
        let calls = [bad, &good, bad, bad, &good];
        let input = Bytes::from(calls.map(|call| &call[..]).concat());

        for piece_len in [1, 7, input.len()] {
            let context = format!("call {number} in pieces of {piece_len}");
            let outcomes = outcomes(forgiving_decoder(), cut(&input, &[piece_len]), calls.len());
            for (call, outcome) in calls.into_iter().zip(outcomes) {
                if *call == good {
                    assert_eq!(outcome.expect(&context), good_call());
                } else {
                    let error = outcome.expect_err(&context);
                    assert!(error.is_recoverable(), "{context}");
                    assert_eq!(error.call_id(), Some(1), "{context}");
                }
            }
        }

        let mut strict = Reader::new(&input[..], brpc::Decoder::new());
        assert!(!strict.read_message().unwrap_err().is_recoverable());
        assert_fails!(strict.read_message(), Misuse(_));
    }
}

#[test]
fn a_frame_that_is_cut_or_has_no_usable_meta_still_ends_the_connection() {
    let good = encode(brpc::Encoder::new(), &good_call());
    let cut_short = &good[..good.len() - 1];
    let unreadable_meta = b"PRPC\0\0\0\x02\0\0\0\x02\xFF\xFF";
    let meta_longer_than_body = b"PRPC\0\0\0\x01\0\0\0\x02";

    for input in [cut_short, unreadable_meta, meta_longer_than_body, b"GET /"] {
        let mut reader = Reader::new(input, forgiving_decoder());
        assert!(!reader.read_message().unwrap_err().is_recoverable());
    }
}

#[test]
fn decoding_goes_on_after_an_unknown_method() {
    let meta = "request { service_name: 'S' method_name: 'other' } correlation_id: 5";
    let foreign_call = brpc_frame(meta, b"\xff not ours", b"either");
    let input = Bytes::from([foreign_call, vector("paddle/brpc/sum.brpc")].concat());

    for piece_len in [1, 1000] {
        let outcomes = outcomes(brpc::Decoder::new(), cut(&input, &[piece_len]), 2);
        let [first, second] = outcomes.try_into().unwrap();

        let error = assert_fails!(first, UnknownMethod { method, .. } if method == "other");
        assert_eq!(error.call_id(), Some(5));
        assert_eq!(second.unwrap().envelope().name, "sum");
    }
}

#[test]
fn a_request_for_a_stock_stage_has_its_id_and_nothing_that_kills_one() {
    let stale_id = Variable::dense(&[], vec![9i64]).unwrap();
    let mut batch = message("forward", [("microbatch_id", stale_id), ("x", ramp(&[2]))]);
    batch.envelope_mut().recv = vec!["x".into(), "microbatch_id".into()];

    let request = pipeline::request(batch.clone(), 123).unwrap();

    let id = Variable::dense(&[1], vec![123f32]).unwrap();
    let expected = [("x".into(), ramp(&[2])), ("microbatch_id".into(), id)];
    assert_eq!(request.variables(), expected);

    // The id travels as an `f32`, which cannot hold this one.
    let inexact = pipeline::request(batch.clone(), (1 << 24) + 1);
    assert_fails!(inexact, Unrepresentable(_));

    let nameless = pipeline::request(Message::new(""), 0);
    assert_fails!(nameless, Unrepresentable(_));

    // The batch now asks for a variable that it does not send.
    batch.envelope_mut().recv.push("y".into());
    let error = assert_fails!(pipeline::request(batch, 0), Unrepresentable(_));
    assert_eq!(error.variable(), Some("y"));
}
