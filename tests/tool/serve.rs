//! `varwire serve` and `varwire send`

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use serde_json::json;
use varwire::io::Reader;
use varwire::paddle::brpc;
use varwire::{Decoder, Message, Variable, bf16, frame};
use varwire_tests::schema::{REQUEST, brpc_frame};
use varwire_tests::{message, ramp, vector_path};

use crate::harness::{Folder, Server, brpc_bytes, frame_bytes, run};

fn exchange(mut socket: &TcpStream, request: &[u8]) -> Message {
    socket.write_all(request).unwrap();
    Reader::new(socket, brpc::Decoder::new())
        .read_message()
        .unwrap()
        .unwrap()
}

fn call(socket: &TcpStream, mut request: Message, recv: &[&str]) -> Message {
    request.envelope_mut().recv = recv.iter().map(|&name| name.into()).collect();
    request.envelope_mut().call_id = Some(77);
    let reply = exchange(socket, &brpc_bytes(&request));
    assert_eq!(
        (reply.envelope().is_reply, reply.envelope().call_id),
        (true, Some(77))
    );
    reply
}

fn get(socket: &TcpStream, name: &str) -> Option<Variable> {
    call(socket, Message::new("get"), &[name])
        .get(name)
        .cloned()
}

#[track_caller]
fn assert_refused(reply: Message, code: i32, reason: &str) {
    let error = reply.envelope().error.as_ref().expect("an error reply");
    assert!(error.code == code && error.text.contains(reason), "{error}");
}

fn is_closed(mut socket: &TcpStream) -> bool {
    socket.read(&mut [0]).map_or_else(
        |e| e.kind() == std::io::ErrorKind::ConnectionReset,
        |len| len == 0,
    )
}

#[test]
fn sum_adds_dense_terms_and_rows_to_x0() {
    let server = Server::start(&[]);
    call(
        &server.connect(),
        message("init", [("x0", ramp(&[2, 2]))]),
        &[],
    );
    let terms = [
        ("a", ramp(&[2, 2])),
        ("b", ramp(&[1, 2]).with_rows(2, vec![1]).unwrap()),
    ];
    let reply = call(
        &server.connect(),
        message("sum", terms.clone()),
        &["x0", "b"],
    );
    assert_eq!(
        *reply.get("x0").unwrap().values::<f32>().unwrap(),
        [0.0, 2.0, 4.0, 7.0]
    );
    assert_eq!(reply.get("b"), Some(&terms[1].1));
}

#[test]
fn a_refused_request_changes_nothing_and_keeps_the_connection() {
    let server = Server::start(&["--max-stored", "10000"]);
    let socket = server.connect();
    let new = || ("new", ramp(&[2]));
    assert_refused(
        call(&socket, message("sum", [new()]), &[]),
        1003,
        "\"x0\": no such variable",
    );
    call(
        &socket,
        message("init", [("x0", ramp(&[2])), ("big", ramp(&[2000]))]),
        &[],
    );

    assert_refused(
        call(&socket, message("m", [new()]), &["absent"]),
        1003,
        "\"absent\": no such",
    );
    assert_refused(
        call(&socket, message("m", [new()]), &["x0", "x0"]),
        1003,
        "used twice",
    );
    assert_refused(
        call(&socket, message("sum", [new(), ("odd", ramp(&[3]))]), &[]),
        1003,
        "shape",
    );
    assert_refused(
        call(&socket, message("m", [new(), ("more", ramp(&[500]))]), &[]),
        1003,
        "over its cap",
    );
    let half = Variable::dense(&[], vec![bf16::ONE]).unwrap();
    assert_refused(
        call(&socket, message("m", [new(), ("h", half)]), &["h"]),
        1003,
        "bf16",
    );
    let other = brpc_frame(
        &REQUEST.replace("SendAndRecvVariable", "service"),
        b"\x08\x01",
        b"x",
    );
    assert_refused(
        exchange(&socket, &other),
        1002,
        "unknown method \"service\"",
    );

    assert_eq!(
        (get(&socket, "x0"), get(&socket, "new")),
        (Some(ramp(&[2])), None)
    );
    let replaced = call(&socket, message("m", [("big", ramp(&[2100]))]), &[]);
    assert_eq!(
        replaced.envelope().error,
        None,
        "a replaced variable frees its share of the cap"
    );
    assert_refused(
        call(&socket, message("m", [("huge", ramp(&[1 << 20]))]), &[]),
        1003,
        "limit of 10000",
    );
}

#[test]
fn a_bad_or_stalled_client_loses_only_its_own_connection() {
    let server = Server::start(&["--timeout", "0.2"]);
    let idle = server.connect();
    call(&idle, message("init", [("x0", ramp(&[2]))]), &[]);
    let overwrite = brpc_bytes(&message("m", [("x0", ramp(&[5])), ("last", ramp(&[5]))]));
    // The stalls take two timeouts in all, which the idle connection must outlast.
    for bytes in [
        &b"GET / HTTP/1.1\r\n"[..],
        &overwrite[..3],
        &overwrite[..overwrite.len() - 1],
    ] {
        let mut socket = server.connect();
        socket.write_all(bytes).unwrap();
        assert!(is_closed(&socket));
    }
    drop(server.connect());
    assert_eq!(get(&idle, "x0"), Some(ramp(&[2])));
}

#[test]
fn connections_are_capped() {
    let server = Server::start(&["--max-connections", "1"]);
    let first = server.connect();
    call(&first, message("init", [("x0", ramp(&[2]))]), &[]);
    assert!(is_closed(&server.connect()));
    first.shutdown(Shutdown::Write).unwrap();
    assert!(is_closed(&first));
    assert_eq!(get(&server.connect(), "x0"), Some(ramp(&[2])));
}

#[test]
fn send_prints_or_saves_replies() {
    let (server, folder) = (Server::start(&[]), Folder::new());
    server
        .send(&[&vector_path("paddle/brpc/reply.brpc"), "--name", "init"])
        .ok();
    let summed = server
        .send(&[&vector_path("paddle/brpc/sum.brpc"), "--json", "--stats"])
        .json();
    assert_eq!(summed["messages"][0]["variables"][0]["stats"]["max"], 198.0);

    let saved = folder.path("replies.brpc");
    assert_eq!(
        server
            .send(&["--ask", "x1", "--output", &saved])
            .ok()
            .text(),
        ""
    );
    let reply = brpc::Decoder::new()
        .decode(std::fs::read(&saved).unwrap().into())
        .unwrap();
    assert_eq!(reply.get("x1"), Some(&ramp(&[10, 10])));
    assert_eq!(
        server.send(&["--ask", "x1"]).ok().text(),
        run(&["inspect", &saved]).ok().text()
    );

    server
        .send(&["--ask", "absent", "--output", &folder.path("none.brpc")])
        .fails("no such variable");
    assert_eq!(folder.names(), ["replies.brpc"]);
}

#[test]
fn send_needs_any_dtype_and_sends_nothing_without_it() {
    let (server, folder) = (Server::start(&["--any-dtype"]), Folder::new());
    let half = Variable::dense(&[], vec![bf16::ONE]).unwrap();
    let both = [
        message("m", [("first", ramp(&[1]))]),
        message("m", [("h", half.clone())]),
    ];
    let file = folder.write(
        "both",
        &both.iter().flat_map(brpc_bytes).collect::<Vec<_>>(),
    );
    server.send(&[&file]).fails("pass --any-dtype");
    assert_eq!(get(&server.connect(), "first"), None);
    server.send(&[&file, "--any-dtype"]).ok();
    assert_eq!(get(&server.connect(), "h"), Some(half));
}

#[test]
fn send_gives_up() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = silent.local_addr().unwrap().to_string();
    run(&["send", &endpoint, "--timeout", "0.2"]).fails("timed out after 200ms");
    run(&["send", "localhost"]).fails("the port is missing");
}

#[test]
fn one_port_takes_both_wires_and_answers_in_kind() {
    let (server, folder) = (Server::start(&[]), Folder::new());
    let half = Variable::dense(&[5000], vec![bf16::ONE; 5000]).unwrap();
    let file = folder.write(
        "in.vwf",
        &frame_bytes(&message("m", [("w", ramp(&[4])), ("half", half.clone())])),
    );
    let reply = server.send(&[
        &file,
        "--wire",
        "frame",
        "--compress",
        "auto",
        "--ask",
        "half",
        "--output",
        "-",
    ]);
    assert_eq!(
        frame::Decoder::new()
            .decode(reply.ok().stdout.clone().into())
            .unwrap()
            .get("half"),
        Some(&half)
    );
    assert_eq!(get(&server.connect(), "w"), Some(ramp(&[4])));
    server
        .send(&["--ask", "half"])
        .fails("Paddle cannot receive dtype bf16");
    server
        .send(&["--wire", "frame", "--ask", "absent"])
        .fails("no such variable");
    assert_eq!(server.send(&["--compress", "lz4"]).code, Some(2));

    let (mut socket, mut damaged) = (
        server.connect(),
        frame_bytes(&message("m", [("w", ramp(&[9]))])).to_vec(),
    );
    let at = damaged.len() - 60;
    damaged[at] ^= 1;
    socket.write_all(&damaged).unwrap();
    assert_refused(
        Reader::new(&socket, frame::Decoder::new())
            .read_message()
            .unwrap()
            .unwrap(),
        1003,
        "checksum",
    );
    assert_eq!(get(&server.connect(), "w"), Some(ramp(&[4])));
}

#[test]
fn a_brpc_body_over_64_mib_gets_a_warning() {
    let (server, folder) = (Server::start(&[]), Folder::new());
    for (count, wire, warns) in [
        (16 << 20, "brpc", true),
        (16 << 20, "frame", false),
        ((16 << 20) - 100, "brpc", false),
    ] {
        let file = folder.write(
            "in.vwf",
            &frame_bytes(&message(
                "m",
                [(
                    "w",
                    Variable::dense(&[count], vec![0f32; count as usize]).unwrap(),
                )],
            )),
        );
        assert_eq!(
            server
                .send(&[&file, "--wire", wire])
                .ok()
                .stderr
                .contains("above 64 MiB"),
            warns
        );
    }
}

#[test]
fn send_keeps_the_replies_that_came_before_an_error() {
    let server = Server::start(&[]);
    let folder = Folder::new();
    let mut requests = [
        message("m", [("w", ramp(&[2]))]),
        Message::new("m"),
        Message::new("m"),
    ];
    for (request, asked) in requests.iter_mut().zip(["w", "w", "absent"]) {
        request.envelope_mut().recv.push(asked.into());
    }
    let file = folder.write(
        "in",
        &requests.iter().flat_map(brpc_bytes).collect::<Vec<_>>(),
    );
    for (output, reason, count) in [
        ("out.brpc", "no such variable", 2),
        ("out.safetensors", "further messages", 1),
    ] {
        server
            .send(&[&file, "--output", &folder.path(output)])
            .fails(reason)
            .fails("kept the replies");
        let report = folder
            .run(&["inspect", output, "--json", "--values", "w"])
            .json();
        let replies = report["messages"].as_array().unwrap();
        assert_eq!(replies.len(), count);
        assert!(
            replies
                .iter()
                .all(|reply| reply["variables"][0]["values"] == json!([0.0, 1.0]))
        );
    }
}

#[test]
fn one_bad_brpc_call_fails_alone() {
    let server = Server::start(&[]);
    let socket = server.connect();
    let faults = Folder::of_fault("brpc");
    for name in faults.names() {
        let reply = exchange(&socket, &faults.read(&name));
        assert!(
            reply.envelope().error.is_some() && reply.envelope().call_id == Some(1),
            "{name}"
        );
        assert_eq!(get(&socket, "x"), None);
        assert_eq!(
            call(&socket, message("m", [("w", ramp(&[2]))]), &["w"]).get("w"),
            Some(&ramp(&[2]))
        );
    }
}

#[test]
fn send_adds_a_microbatch_id_and_refuses_before_connecting_what_kills_a_stage() {
    let flags = ["--name", "forward", "--microbatch", "12", "--ask"];
    let server = Server::start(&[]);
    server.send(&[&flags[..], &["microbatch_id"]].concat()).ok();
    assert_eq!(
        get(&server.connect(), "microbatch_id"),
        Variable::dense(&[1], vec![12f32]).ok()
    );

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = listener.local_addr().unwrap().to_string();
    run(&[&["send", &endpoint], &flags[..], &["y"]].concat()).fails("does not carry");
    let unnamed = run(&["send", &endpoint, "--microbatch", "0"]);
    assert!(unnamed.code == Some(2) && unnamed.stderr.contains("--name"));
    listener.set_nonblocking(true).unwrap();
    assert!(listener.accept().is_err(), "it connected");
}

#[test]
fn a_brpc_peer_that_closes_without_a_reply_has_the_likely_causes_named() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = listener.local_addr().unwrap().to_string();
    // Closing after the whole request is a clean end, and closing before it is a reset.
    for read_len in [1000, 1] {
        std::thread::scope(|threads| {
            threads.spawn(|| {
                listener
                    .accept()
                    .unwrap()
                    .0
                    .read(&mut vec![0; read_len])
                    .unwrap()
            });
            run(&["send", &endpoint])
                .fails("--name")
                .fails("microbatch_id")
                .fails("--ask");
        });
    }
}
