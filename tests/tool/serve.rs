//! How `varwire serve` answers calls.
//!
//! It stores the variables that a request carries, and replies with those that the request asks
//! for. A request named `sum` also adds its variables to the stored variable `x0`.

use varwire::{Variable, bf16, frame};
use varwire_tests::schema::{REQUEST, brpc_frame};
use varwire_tests::{message, ramp};

use crate::harness::{Client, Folder, Server, asking, assert_refused, frame_bytes};

/// brpc's error codes `ENOMETHOD` and `EREQUEST`.
const NO_SUCH_METHOD: i32 = 1002;
const BAD_REQUEST: i32 = 1003;

#[test]
fn sum_adds_dense_terms_and_rows_to_x0() {
    let server = Server::start("");
    server.connect().put("x0", ramp(&[2, 2]));
    let last_row = ramp(&[1, 2]).with_rows(2, vec![1]).unwrap();
    let sum = message("sum", [("a", ramp(&[2, 2])), ("b", last_row.clone())]);

    let reply = server.connect().call(asking(sum, &["x0", "b"]));

    let total = reply.get("x0").unwrap().values::<f32>().unwrap();
    assert_eq!(*total, [0.0, 2.0, 4.0, 7.0]);
    assert_eq!(reply.get("b"), Some(&last_row));
}

#[test]
fn a_sum_without_x0_is_refused_and_stores_nothing() {
    let server = Server::start("");
    let mut client = server.connect();

    let reply = client.call(message("sum", [("new", ramp(&[2]))]));

    let code = assert_refused(&reply, r#""x0": no such variable"#);
    assert_eq!(code, BAD_REQUEST);
    assert_eq!(client.get("new"), None);
}

/// A server that may store 10,000 bytes. It holds a small `x0`, and 8,000 bytes as `big`.
fn nearly_full_server() -> Server {
    let server = Server::start("--max-stored 10000");
    let mut client = server.connect();
    client.put("x0", ramp(&[2]));
    client.put("big", ramp(&[2000]));
    server
}

/// Asserts that such a server is as it was, and still serves `client`.
#[track_caller]
fn assert_unchanged(client: &mut Client) {
    assert_eq!(client.get("x0"), Some(ramp(&[2])));
    assert_eq!(client.get("new"), None);
}

#[test]
fn a_refused_request_changes_nothing_and_keeps_the_connection() {
    // Each request starts with a variable that would be stored if nothing else were wrong.
    let request = |name| message(name, [("new", ramp(&[2]))]);
    let asks_for_absent = asking(request("m"), &["absent"]);
    let asks_twice = asking(request("m"), &["x0", "x0"]);
    let adds_wrong_shape = request("sum").with("odd", ramp(&[3])).unwrap();
    let overfills = request("m").with("more", ramp(&[500])).unwrap();
    let half = Variable::dense(&[], vec![bf16::ONE]).unwrap();
    let asks_for_bf16 = asking(request("m").with("h", half).unwrap(), &["h"]);

    let server = nearly_full_server();
    let mut client = server.connect();
    for (refused, reason) in [
        (asks_for_absent, r#""absent": no such"#),
        (asks_twice, "used twice"),
        (adds_wrong_shape, "shape"),
        (overfills, "over its cap"),
        (asks_for_bf16, "bf16"),
    ] {
        let reply = client.call(refused);

        assert_eq!(assert_refused(&reply, reason), BAD_REQUEST);
        assert_unchanged(&mut client);
    }

    // None of them has kept a share of the cap, and a variable that is replaced frees its own.
    client.put("big", ramp(&[2100]));
}

#[test]
fn an_unknown_method_is_refused_and_keeps_the_connection() {
    let server = nearly_full_server();
    let mut client = server.connect();
    let meta = REQUEST.replace("SendAndRecvVariable", "service");

    let reply = client.exchange(&brpc_frame(&meta, b"\x08\x01", b"x"));

    let code = assert_refused(&reply, r#"unknown method "service""#);
    assert_eq!(code, NO_SUCH_METHOD);
    assert_unchanged(&mut client);
}

#[test]
fn a_request_that_is_larger_than_the_store_is_told_the_limit() {
    let server = nearly_full_server();
    let huge = message("m", [("huge", ramp(&[1 << 20]))]);

    let reply = server.connect().call(huge);

    assert_eq!(assert_refused(&reply, "limit of 10000"), BAD_REQUEST);
}

#[test]
fn one_bad_brpc_call_fails_alone() {
    // Each of these files is a call with the id 1, which tries to store `x`.
    let faults = Folder::of_fault("brpc");
    let server = Server::start("");
    let mut client = server.connect();

    for name in faults.names() {
        let refusal = client.exchange(&faults.read(&name));
        assert!(refusal.envelope().error.is_some(), "{name}");
        assert_eq!(refusal.envelope().call_id, Some(1), "{name}");
        assert_eq!(client.get("x"), None, "{name}");

        let echo = asking(message("m", [("w", ramp(&[2]))]), &["w"]);
        assert_eq!(client.call(echo).get("w"), Some(&ramp(&[2])), "{name}");
    }
}

#[test]
fn a_damaged_frame_is_refused_in_a_frame_and_stores_nothing() {
    let server = Server::start("");
    server.connect().put("w", ramp(&[4]));
    let mut damaged = frame_bytes(&message("m", [("w", ramp(&[9]))])).to_vec();
    let among_the_values = damaged.len() - 60;
    damaged[among_the_values] ^= 1;

    let mut client = server.connect();
    client.write(&damaged);
    let reply = client.read_reply(frame::Decoder::new());

    assert_eq!(assert_refused(&reply, "checksum"), BAD_REQUEST);
    assert_eq!(server.connect().get("w"), Some(ramp(&[4])));
}
