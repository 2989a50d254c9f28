//! `varwire send`: what it sends, what it does with the replies, and how it explains a failure.

use std::io::Read;
use std::thread;

use serde_json::json;
use varwire::paddle::brpc;
use varwire::{Decoder, Message, Variable, bf16};
use varwire_tests::{message, ramp, vector_path};

use crate::harness::{
    Folder, Outcome, Run, Server, SilentPeer, asking, brpc_stream, decode_frame, frame_bytes,
    tensor_of, tool,
};

/// Runs `varwire send` in `folder`, where the files in `line` are.
fn send_from(folder: &Folder, server: &Server, line: &str) -> Outcome {
    server.send(line).current_dir(folder).run()
}

/// A server that holds `x1`, which is a ramp of shape `[10, 10]`.
fn server_with_x1() -> Server {
    let server = Server::start("");
    server.connect().put("x1", ramp(&[10, 10]));
    server
}

#[test]
fn captured_calls_are_sent_and_their_replies_printed() {
    // Both captures hold the numbers 0 to 99: the reply as `x0`, and the sum as `x1`.
    let captured_reply = vector_path("paddle/brpc/reply.brpc");
    let captured_sum = vector_path("paddle/brpc/sum.brpc");
    let server = Server::start("");

    let init = server.send("--name init").arg(captured_reply).run();
    init.succeeds();
    let sum = server.send("--json --stats").arg(captured_sum).run();

    assert_eq!(sum.variables()[0]["stats"]["max"], 198.0);
    assert_eq!(server.connect().get("x1"), Some(ramp(&[10, 10])));
}

#[test]
fn a_reply_is_either_saved_or_printed_as_inspect_prints_it() {
    let server = server_with_x1();
    let folder = Folder::new();

    let saved = send_from(&folder, &server, "--ask x1 --output replies.brpc").succeeds();
    assert_eq!(saved.text(), "");
    let file = folder.read("replies.brpc");
    let reply = brpc::Decoder::new().decode(file.into()).unwrap();
    assert_eq!(reply.get("x1"), Some(&ramp(&[10, 10])));

    let printed = server.send("--ask x1").run().succeeds();
    let inspected = folder.run("inspect replies.brpc").succeeds();
    assert_eq!(printed.text(), inspected.text());
}

#[test]
fn an_error_reply_leaves_no_output_file() {
    let server = server_with_x1();
    let folder = Folder::new();

    let outcome = send_from(&folder, &server, "--ask absent --output none.brpc");

    outcome.fails("no such variable");
    assert!(folder.names().is_empty());
}

#[test]
fn the_replies_that_came_before_an_error_are_kept() {
    let server = Server::start("");
    let folder = Folder::new();
    let requests = [
        asking(message("m", [("w", ramp(&[2]))]), &["w"]),
        asking(Message::new("m"), &["w"]),
        asking(Message::new("m"), &["absent"]),
    ];
    folder.write("in", &brpc_stream(&requests));

    // The third call fails, but a safetensors file has no room even for the second reply.
    for (output, reason, kept_count) in [
        ("out.brpc", "no such variable", 2),
        ("out.safetensors", "further messages", 1),
    ] {
        let outcome = send_from(&folder, &server, &format!("in --output {output}"));
        outcome.fails(reason).says("kept the replies");

        let report = folder
            .run(&format!("inspect {output} --json --values w"))
            .json();
        let replies = report["messages"].as_array().unwrap();
        assert_eq!(replies.len(), kept_count);
        for reply in replies {
            assert_eq!(reply["variables"][0]["values"], json!([0.0, 1.0]));
        }
    }
}

#[test]
fn without_any_dtype_a_dtype_that_paddle_cannot_receive_stops_every_call() {
    let server = Server::start("--any-dtype");
    let folder = Folder::new();
    let half = Variable::dense(&[], vec![bf16::ONE]).unwrap();
    let requests = [
        message("m", [("first", ramp(&[1]))]),
        message("m", [("h", half.clone())]),
    ];
    folder.write("in", &brpc_stream(&requests));

    send_from(&folder, &server, "in").fails("pass --any-dtype");
    assert_eq!(server.connect().get("first"), None);

    send_from(&folder, &server, "in --any-dtype").succeeds();
    assert_eq!(server.connect().get("h"), Some(half));
}

#[test]
fn one_port_takes_both_wires_and_answers_in_kind() {
    let server = Server::start("");
    let folder = Folder::new();
    let half = tensor_of(&[bf16::ONE; 5000]);
    let request = message("m", [("w", ramp(&[4])), ("half", half.clone())]);
    folder.write("in.vwf", &frame_bytes(&request));

    let line = "in.vwf --wire frame --compress auto --ask half --output -";
    let over_frame = send_from(&folder, &server, line).succeeds();
    assert_eq!(decode_frame(over_frame.stdout).get("half"), Some(&half));

    // A brpc client sees the same store, but only the dtypes that Paddle takes.
    assert_eq!(server.connect().get("w"), Some(ramp(&[4])));
    let over_brpc = server.send("--ask half").run();
    over_brpc.fails("Paddle cannot receive dtype bf16");
}

#[test]
fn an_error_reply_in_a_frame_is_reported() {
    let server = Server::start("");

    let outcome = server.send("--wire frame --ask absent").run();

    outcome.fails("no such variable");
}

#[test]
fn compression_over_brpc_is_bad_usage() {
    let server = Server::start("");

    server.send("--compress lz4").run().rejects_usage();
}

#[test]
fn only_a_brpc_body_over_64_mib_gets_a_warning() {
    // With its header, a message of this many floats is just over brpc's default limit.
    const FLOATS_IN_64_MIB: usize = 16 << 20;
    let server = Server::start("");
    let folder = Folder::new();
    let warns = |float_count: usize, wire: &str| {
        let zeros = tensor_of(&vec![0f32; float_count]);
        folder.write("in.vwf", &frame_bytes(&message("m", [("w", zeros)])));
        let outcome = send_from(&folder, &server, &format!("in.vwf --wire {wire}"));
        outcome.succeeds().stderr.contains("above 64 MiB")
    };

    assert!(warns(FLOATS_IN_64_MIB, "brpc"));
    assert!(!warns(FLOATS_IN_64_MIB, "frame"));
    assert!(!warns(FLOATS_IN_64_MIB - 100, "brpc"));
}

#[test]
fn a_microbatch_id_is_added_as_a_variable() {
    let server = Server::start("");

    let line = "--name forward --microbatch 12 --ask microbatch_id";
    server.send(line).run().succeeds();

    let stored = server.connect().get("microbatch_id");
    assert_eq!(stored, Some(tensor_of(&[12f32])));
}

#[test]
fn a_call_that_would_kill_a_pipeline_stage_is_refused_before_connecting() {
    let peer = SilentPeer::new();

    let asks_for_more = peer.send("--name forward --microbatch 12 --ask y").run();
    let unnamed = peer.send("--microbatch 0").run();

    asks_for_more.fails("does not carry");
    unnamed.rejects_usage().says("--name");
    peer.assert_nobody_connected();
}

#[test]
fn a_peer_that_never_answers_is_given_up_on() {
    let peer = SilentPeer::new();

    let outcome = peer.send("--timeout 0.2").run();

    outcome.fails("timed out after 200ms");
}

#[test]
fn an_endpoint_needs_a_port() {
    let peer = SilentPeer::new();
    let host = peer.address().ip();

    let outcome = tool(&format!("send {host}")).run();

    outcome.fails("the port is missing");
}

#[test]
fn a_brpc_peer_that_closes_without_a_reply_has_the_likely_causes_named() {
    let peer = SilentPeer::new();

    // Closing after the whole request is a clean end, and closing before it is a reset.
    for max_read_len in [1000, 1] {
        let read_and_close = || {
            let mut request = vec![0; max_read_len];
            peer.accept().read(&mut request).unwrap()
        };

        let outcome = thread::scope(|threads| {
            threads.spawn(read_and_close);
            peer.send("").run()
        });

        outcome.fails("--name").says("microbatch_id").says("--ask");
    }
}
