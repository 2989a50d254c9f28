//! Sending from a scope and receiving into one.

use varwire::paddle::brpc;
use varwire::{Bytes, CallError, Decoder, Message, Scope};
use varwire_tests::{assert_fails, encode, message, ramp};

fn scope_holding_a() -> Scope {
    let mut scope = Scope::new();
    scope.insert("a", ramp(&[1]));
    scope
}

#[test]
fn a_message_needs_every_name_once() {
    let mut scope = scope_holding_a();
    scope.declare("b");

    let request = scope.message("m", &["a"], &["z"]).unwrap();
    assert_eq!(request.get("a"), Some(&ramp(&[1])));
    assert_eq!(request.envelope().recv, ["z"]);

    // `b` is declared, but has no value to send.
    let error = assert_fails!(scope.message("m", &["a", "b"], &[]), UnknownName);
    assert_eq!(error.variable(), Some("b"));
    assert_fails!(scope.message("m", &["a", "a"], &[]), RepeatedName);
    // The request asks for `z`, which the scope lacks.
    assert_fails!(scope.reply(request.envelope()), UnknownName);
}

#[test]
fn a_server_creates_and_a_client_only_fills() {
    let incoming = message("m", [("a", ramp(&[2])), ("b", ramp(&[3]))]);

    let mut server = scope_holding_a();
    server.store(incoming.clone()).unwrap();
    assert_eq!(server.get("a").unwrap(), &ramp(&[2]));
    assert_eq!(server.get("b").unwrap(), &ramp(&[3]));

    let mut client = scope_holding_a();
    let error = assert_fails!(client.fill(incoming.clone()), UnknownName);
    assert_eq!(error.variable(), Some("b"));
    let failure = Message::error_reply(None, CallError::new(3, "no"));
    assert_fails!(client.fill(failure), CallFailed(error) if error.code == 3);
    assert_eq!(client, scope_holding_a(), "a failure changes nothing");

    client.declare("b");
    client.fill(incoming).unwrap();
    assert_eq!(client, server);
}

#[test]
fn only_large_values_keep_their_input_alive() {
    let small = ramp(&[2, 4]).with_rows(9, vec![1, 2]).unwrap();
    let sent = message("m", [("small", small.clone()), ("large", ramp(&[1 << 20]))]);
    let input = Bytes::from(encode(brpc::Encoder::new(), &sent).to_vec());
    let received = brpc::Decoder::new().decode(input.clone()).unwrap();
    let mut scope = Scope::new();
    scope.store(received).unwrap();

    let large = scope.remove("large").unwrap();
    assert!(input.as_ptr_range().contains(&large.bytes().as_ptr()));
    drop(large);

    assert!(input.is_unique(), "the small variable was copied out");
    assert_eq!(scope.get("small").unwrap(), &small);
}

#[test]
fn an_error_reply_is_never_stored_as_success() {
    let failure = Message::error_reply(Some(1), CallError::new(1003, "no"));

    assert_fails!(Scope::new().store(failure), CallFailed(_));
}
