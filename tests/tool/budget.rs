//! The memory of `varwire serve`, under clients that stall, trickle, idle or never read.
//!
//! `VARWIRE_LOAD=10` runs these with ten times as many clients, and prints what they measure.
#![cfg(target_os = "linux")]

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Stdio;
use std::thread;
use std::time::Duration;

use varwire::frame::{self, Compression};
use varwire::io::Reader;
use varwire::{Bytes, DType, Description, Lod, Message, Variable, either};
use varwire_tests::huge::{peak_memory, resident_memory};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{encode, message, ramp};

use crate::harness::{Server, brpc_bytes, confined, frame_bytes, tool};

const MIB: u64 = 1 << 20;
const MAX_STORED_LEN: u64 = 32 * MIB;

/// What `docs/limits.md` allows beside the budget: for the process, and for each connection.
const PROCESS_LEN: u64 = 8 * MIB;
const CONNECTION_LEN: u64 = 256 << 10;

/// `count` times the load that is asked for.
fn scaled(count: u64) -> u64 {
    count * std::env::var("VARWIRE_LOAD").map_or(1, |load| load.parse().unwrap())
}

fn start(timeout: &str) -> Server {
    let max_stored = MAX_STORED_LEN.to_string();
    Server::start(&[
        "--max-stored",
        &max_stored,
        "--timeout",
        timeout,
        "--max-connections",
        "1000",
    ])
}

#[track_caller]
fn assert_within_budget(server: &Server, connection_count: u64) {
    let peak_len = peak_memory(server.id());
    println!(
        "{connection_count} connections: a peak of {} MiB",
        peak_len / MIB
    );
    assert!(peak_len < 3 * MAX_STORED_LEN + PROCESS_LEN + connection_count * CONNECTION_LEN);
}

fn filled(len: u64, value: f32) -> Variable {
    Variable::dense(&[len / 4], vec![value; len as usize / 4]).unwrap()
}

fn asking(mut request: Message, name: &str) -> Message {
    request.envelope_mut().recv.push(name.into());
    request
}

fn compressed(message: &Message) -> Bytes {
    let mut options = frame::EncodeOptions::default();
    options.compression = Compression::Auto;
    options.chunk_len = 4 << 20;
    encode(frame::Encoder::with_options(options), message)
}

fn read_reply(socket: &TcpStream) -> Message {
    socket
        .set_read_timeout(Some(Duration::from_secs(600)))
        .unwrap();
    Reader::new(socket, either::Decoder::new())
        .read_message()
        .unwrap()
        .unwrap()
}

/// The reply, which must not be an error.
#[track_caller]
fn call(mut socket: &TcpStream, request: &[u8]) -> Message {
    socket.write_all(request).unwrap();
    let reply = read_reply(socket);
    assert_eq!(reply.envelope().error, None);
    reply
}

#[test]
fn unfinished_frames_wait_their_turn_and_are_dropped() {
    let server = start("0.3");
    let bomb = compressed(&message("m", [("w", filled(30 * MIB, 0.0))]));
    let stalled: Vec<_> = (0..scaled(16)).map(|_| server.connect()).collect();
    for mut socket in &stalled {
        socket.write_all(&bomb[..bomb.len() - 1]).unwrap();
    }
    call(
        &server.connect(),
        &frame_bytes(&message("m", [("small", ramp(&[4]))])),
    );
    call(&server.connect(), &bomb);
    for mut socket in &stalled {
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    assert_within_budget(&server, scaled(16));
}

#[test]
fn unread_replies_keep_what_they_send_counted() {
    let server = start("0.3");
    // Each call replaces the variable that the earlier replies are still sending.
    let request = brpc_bytes(&asking(message("m", [("w", filled(24 * MIB, 1.0))]), "w"));
    let deaf: Vec<_> = (0..scaled(12)).map(|_| server.connect()).collect();
    for mut socket in &deaf {
        socket.write_all(&request).unwrap();
    }
    assert!(call(&server.connect(), &request).get("w") == Some(&filled(24 * MIB, 1.0)));
    assert_within_budget(&server, scaled(12));
}

#[test]
fn an_idle_connection_keeps_next_to_nothing() {
    let server = start("30");
    let values = tensor(Texture::Sparse(3), DType::F32, 2 << 20, 1);
    let request = compressed(&asking(message("m", [("w", values)]), "w"));
    let idle: Vec<_> = (0..scaled(20)).map(|_| server.connect()).collect();
    for socket in &idle {
        call(socket, &request);
    }
    let resident_len = resident_memory(server.id());
    println!(
        "{} idle connections: {} MiB",
        idle.len(),
        resident_len / MIB
    );
    assert!(resident_len < 8 * MIB + PROCESS_LEN + scaled(20) * CONNECTION_LEN);
}

#[test]
fn calls_that_could_fit_all_get_through() {
    let server = start("30");
    // The ids of the rows make a header of 4 MiB, which a call holds while it waits for the rest.
    let rows = ramp(&[1 << 19, 10])
        .with_rows(1 << 30, (0..1 << 19).collect())
        .unwrap();
    let mut many = Message::new("m");
    for number in 0..10_000 {
        many.push(number.to_string(), ramp(&[16])).unwrap();
    }
    let echo = |variable: &Variable| asking(message("m", [("w", variable.clone())]), "w");
    let dense = filled(26 * MIB, 2.0);
    let calls = [
        (brpc_bytes(&echo(&rows)), Some(&rows)),
        (compressed(&echo(&rows)), Some(&rows)),
        (frame_bytes(&echo(&dense)), Some(&dense)),
        (brpc_bytes(&many), None),
        (frame_bytes(&many), None),
    ];
    thread::scope(|threads| {
        for (request, expected) in calls.iter().cycle().take(scaled(20) as usize) {
            threads.spawn(|| assert!(call(&server.connect(), request).get("w") == *expected));
        }
    });
    assert_within_budget(&server, scaled(20));
}

#[test]
fn sums_while_replies_are_being_sent_lose_no_term() {
    let server = start("30");
    call(
        &server.connect(),
        &frame_bytes(&message("m", [("x0", filled(15 * MIB, 0.0))])),
    );
    let request = frame_bytes(&asking(
        message("sum", [("x1", filled(15 * MIB, 1.0))]),
        "x0",
    ));
    let mut totals: Vec<f32> = thread::scope(|threads| {
        let client = || {
            let reply = call(&server.connect(), &request);
            let total = reply.get("x0").unwrap().values::<f32>().unwrap();
            assert!(total.iter().all(|&value| value == total[0]));
            total[0]
        };
        let clients: Vec<_> = (0..scaled(12)).map(|_| threads.spawn(client)).collect();
        clients
            .into_iter()
            .map(|client| client.join().unwrap())
            .collect()
    });
    totals.sort_by(f32::total_cmp);
    assert!(
        totals
            .into_iter()
            .eq((1..=scaled(12)).map(|count| count as f32))
    );
    assert_within_budget(&server, scaled(12));
}

#[test]
fn a_lone_sum_that_fills_the_store_never_waits() {
    let server = start("30");
    let socket = server.connect();
    call(
        &socket,
        &frame_bytes(&message("m", [("x0", filled(31 * MIB, 7.0))])),
    );
    let sum = |len| frame_bytes(&asking(message("sum", [("x0", filled(len, 1.5))]), "x0"));
    assert!(call(&socket, &sum(31 * MIB)).get("x0") == Some(&filled(31 * MIB, 3.0)));

    // Of another shape, it takes the old x0, the new one and their sum at once.
    socket
        .set_read_timeout(Some(Duration::from_secs(20)))
        .unwrap();
    (&socket).write_all(&sum(30 * MIB)).unwrap();
    let reply = Reader::new(&socket, either::Decoder::new())
        .read_message()
        .unwrap()
        .unwrap();
    assert!(
        reply
            .envelope()
            .error
            .as_ref()
            .unwrap()
            .text
            .contains("budget")
    );
    assert_within_budget(&server, 1);
}

/// Sends `request` in steps of `step_len`, twenty a second. Returns whether all of it was taken.
fn trickle(mut socket: &TcpStream, request: &[u8], step_len: usize, max_step_count: usize) -> bool {
    socket.set_nodelay(true).unwrap();
    let (header, values) = request.split_at(192);
    socket.write_all(header).unwrap();
    values.chunks(step_len).take(max_step_count).all(|step| {
        thread::sleep(Duration::from_millis(50));
        socket.write_all(step).is_ok()
    })
}

#[test]
fn a_trickle_cannot_keep_its_share_but_a_slow_client_is_served() {
    let server = start("0.5");
    let large = frame_bytes(&message("m", [("w", filled(30 * MIB, 1.0))]));
    assert!(
        !trickle(&server.connect(), &large, 1, 600),
        "a byte at a time is dropped"
    );

    // Neither of these keeps anyone waiting, so both may take many timeouts.
    thread::scope(|threads| {
        for (len, step_len) in [(2 * MIB, 32 << 10), (4, 1)] {
            let socket = server.connect();
            threads.spawn(move || {
                let request = frame_bytes(&message("m", [("slow", filled(len, 1.0))]));
                assert!(trickle(&socket, &request, step_len, usize::MAX));
                assert_eq!(read_reply(&socket).envelope().error, None);
            });
        }
    });

    // These would take a minute and a half, and only two of them fit.
    let has_finished = thread::scope(|threads| {
        let slow =
            [(); 3].map(|()| threads.spawn(|| trickle(&server.connect(), &large, 16 << 10, 120)));
        slow.map(|client| client.join().unwrap())
    });
    assert!(
        has_finished.contains(&false),
        "one of them makes room for the third"
    );
}

#[test]
fn a_call_that_can_never_fit_is_refused_at_once() {
    let server = Server::start(&["--max-stored", "3000000", "--max-memory", "4000000"]);
    let mut socket = &server.connect();
    socket
        .write_all(&brpc_bytes(&message("m", [("w", filled(2 * MIB, 1.0))])))
        .unwrap();
    assert!(
        read_reply(socket)
            .envelope()
            .error
            .as_ref()
            .unwrap()
            .text
            .contains("budget")
    );
    call(
        socket,
        &brpc_bytes(&message("m", [("w", filled(MIB / 4, 1.0))])),
    );

    let refused = crate::harness::run(&["serve", "--max-stored", "2", "--max-memory", "2"]);
    assert_eq!(refused.code, Some(2));
}

#[test]
fn a_reply_of_many_variables_borrows_what_requests_leave_free() {
    let server = start("30");
    let mut many = Message::new("m");
    for number in 0..15_000 {
        many.push(number.to_string(), ramp(&[2])).unwrap();
        many = asking(many, &number.to_string());
    }
    for request in [brpc_bytes(&many), frame_bytes(&many)] {
        assert!(call(&server.connect(), &request).variables() == many.variables());
    }
    assert_within_budget(&server, 2);
}

#[test]
fn a_small_frame_of_huge_lod_is_refused() {
    let lod = Lod::new(vec![vec![0; 9 << 20]]).unwrap();
    let empty = Variable::zeroed(Description::new(DType::U8, &[0]).unwrap()).unwrap();
    let request = compressed(&message("m", [("w", empty.with_lod(lod).unwrap())]));
    assert!(request.len() < 30_000);
    let server = Server::start(&[]);
    let mut socket = &server.connect();
    socket.write_all(&request).unwrap();
    assert!(
        read_reply(socket)
            .envelope()
            .error
            .as_ref()
            .is_some_and(|error| error.text.contains("max_index_len"))
    );
    assert!(peak_memory(server.id()) < 2 * PROCESS_LEN);
}

#[test]
fn a_sum_that_runs_out_of_memory_stores_nothing() {
    // There is room for x0 as it arrives, and none for the copy that adding it to itself takes.
    let mut command = confined("ulimit -v 460000", &["serve"]);
    command.stderr(Stdio::null());
    let server = Server::spawn(command);
    let mut socket = &server.connect();
    call(socket, &frame_bytes(&message("m", [("x0", ramp(&[2]))])));
    let sum = message("sum", [("x0", filled(256 * MIB, 0.0))]);
    socket.write_all(&compressed(&sum)).unwrap();
    assert!(
        read_reply(socket)
            .envelope()
            .error
            .as_ref()
            .unwrap()
            .text
            .contains("cannot allocate")
    );
    let stored = call(socket, &frame_bytes(&asking(Message::new("get"), "x0")));
    assert!(stored.get("x0") == Some(&ramp(&[2])));
}

#[test]
fn a_log_that_nobody_reads_stalls_nothing() {
    let mut command = tool(&["serve", "--max-connections", "8"]);
    command.stderr(Stdio::piped());
    let server = Server::spawn(command);
    // Each is a line in the log, and a pipe holds under a thousand of those.
    for _ in 0..3000 {
        let mut socket = server.connect();
        socket
            .set_read_timeout(Some(Duration::from_secs(10)))
            .unwrap();
        socket.write_all(b"?").unwrap();
        assert_eq!(socket.read(&mut [0]).unwrap(), 0);
    }
    call(&server.connect(), &frame_bytes(&Message::new("get")));
}

#[test]
fn connections_have_keepalive() {
    let server = Server::start(&[]);
    let socket = server.connect();
    call(&socket, &frame_bytes(&Message::new("get")));
    // The kernel lists each socket's two addresses, its state, its queues, and which timer is set.
    let ends = [socket.peer_addr(), socket.local_addr()]
        .map(|end| format!("0100007F:{:04X}", end.unwrap().port()));
    let has_keepalive_timer = || {
        let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
        let line = sockets.lines().find(|line| line.contains(&ends.join(" ")));
        line.is_some_and(|line| line.split_whitespace().nth(5).unwrap().starts_with("02:"))
    };
    // Until the reply is acknowledged, the timer that is shown is that of a retransmission.
    assert!((0..100).any(|_| {
        thread::sleep(Duration::from_millis(20));
        has_keepalive_timer()
    }));
}
