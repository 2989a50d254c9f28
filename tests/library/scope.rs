//! Sending from a scope and receiving into one.

use varwire::paddle::brpc;
use varwire::{Bytes, CallError, Decoder, Message, Scope};
use varwire_tests::{assert_fails, encode, message, ramp};

fn holding_a() -> Scope {
    let mut scope = Scope::new();
    scope.insert("a", ramp(&[1]));
    scope
}

#[test]
fn a_message_needs_every_name_once() {
    let mut scope = holding_a();
    scope.declare("b");
    let built = scope.message("m", &["a"], &["z"]).unwrap();
    assert_eq!(
        (built.get("a"), built.envelope().recv[0].as_str()),
        (Some(&ramp(&[1])), "z")
    );
    assert_eq!(
        assert_fails!(scope.message("m", &["a", "b"], &[]), UnknownName).variable(),
        Some("b")
    );
    assert_fails!(scope.message("m", &["a", "a"], &[]), RepeatedName);
    assert_fails!(scope.reply(built.envelope()), UnknownName);
}

#[test]
fn a_server_creates_and_a_client_only_fills() {
    let incoming = message("m", [("a", ramp(&[2])), ("b", ramp(&[3]))]);
    let (mut server, mut client) = (holding_a(), holding_a());
    server.store(incoming.clone()).unwrap();
    assert_eq!(
        (server.get("a").unwrap(), server.get("b").unwrap()),
        (&ramp(&[2]), &ramp(&[3]))
    );

    assert_eq!(
        assert_fails!(client.fill(incoming.clone()), UnknownName).variable(),
        Some("b")
    );
    assert_fails!(client.fill(Message::error_reply(None, CallError::new(3, "no"))), CallFailed(e) if e.code == 3);
    assert_eq!(client, holding_a());
    client.declare("b");
    client.fill(incoming).unwrap();
    assert_eq!(client, server);
}

#[test]
fn only_large_values_keep_their_input_alive() {
    let rows = ramp(&[2, 4]).with_rows(9, vec![1, 2]).unwrap();
    let input = encode(
        brpc::Encoder::new(),
        &message("m", [("small", rows.clone()), ("large", ramp(&[1 << 20]))]),
    );
    let (input, mut scope) = (Bytes::from(input.to_vec()), Scope::new());
    scope
        .store(brpc::Decoder::new().decode(input.clone()).unwrap())
        .unwrap();
    assert!(
        input
            .as_ptr_range()
            .contains(&scope.remove("large").unwrap().bytes().as_ptr())
    );
    assert!(input.is_unique());
    assert_eq!(*scope.get("small").unwrap(), rows);
}

#[test]
fn an_error_reply_is_never_stored_as_success() {
    let failure = varwire::CallError::new(1003, "no");
    assert_fails!(
        Scope::new().store(varwire::Message::error_reply(Some(1), failure)),
        CallFailed(_)
    );
}
