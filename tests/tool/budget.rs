//! The memory of `varwire serve`, under clients that stall, trickle, idle or never read.
//!
//! The server has one budget for what it stores and for all calls in progress. A call takes its
//! share of the budget before it allocates, and waits if there is too little left.
//!
//! `VARWIRE_LOAD=10` runs these with ten times as many clients, and prints what they measure.
#![cfg(target_os = "linux")]

use std::io::Write;
use std::process::Stdio;
use std::time::Duration;
use std::{env, thread};

use varwire::frame::{self, Compression};
use varwire::{Bytes, DType, Description, Lod, Message, Variable, either};
use varwire_tests::huge::{peak_memory, resident_memory};
use varwire_tests::tensors::{Texture, tensor};
use varwire_tests::{encode, message, ramp};

use crate::harness::{
    Client, Run, Server, asking, assert_refused, brpc_bytes, confined, frame_bytes, tool,
};

const MIB: u64 = 1 << 20;

const MAX_STORED_LEN: u64 = 32 * MIB;
/// The budget that the server chooses for a store of that size.
const BUDGET_LEN: u64 = 3 * MAX_STORED_LEN;

/// What `docs/limits.md` allows beside the budget: for the process, and for each connection.
const PROCESS_LEN: u64 = 8 * MIB;
const CONNECTION_LEN: u64 = 256 << 10;

/// The seconds after which the server drops a client that has stalled.
const SHORT_TIMEOUT: f64 = 0.3;
const LONG_TIMEOUT: f64 = 30.0;

/// `client_count` times the load that is asked for.
fn scaled(client_count: u64) -> u64 {
    match env::var("VARWIRE_LOAD") {
        Ok(load) => client_count * load.parse::<u64>().unwrap(),
        Err(_) => client_count,
    }
}

fn start_server(timeout_seconds: f64) -> Server {
    Server::start(&format!(
        "--max-stored {MAX_STORED_LEN} --timeout {timeout_seconds} --max-connections 1000"
    ))
}

fn connect_many(server: &Server, client_count: u64) -> Vec<Client> {
    (0..client_count).map(|_| server.connect()).collect()
}

#[track_caller]
fn assert_within_budget(server: &Server, connection_count: u64) {
    let peak_len = peak_memory(server.process_id());
    let peak_mib = peak_len / MIB;
    println!("{connection_count} connections: a peak of {peak_mib} MiB");
    assert!(peak_len < BUDGET_LEN + PROCESS_LEN + connection_count * CONNECTION_LEN);
}

/// An `f32` tensor of `len` bytes, whose elements all equal `value`.
fn filled(len: u64, value: f32) -> Variable {
    let element_count = len / 4;
    Variable::dense(&[element_count], vec![value; element_count as usize]).unwrap()
}

/// A request that stores `variable` under `name`.
fn storing(name: &str, variable: Variable) -> Message {
    message("m", [(name, variable)])
}

/// A request that stores `variable` as `w`, and asks for it back.
fn echo(variable: &Variable) -> Message {
    asking(storing("w", variable.clone()), &["w"])
}

/// A request that adds `term` to `x0`, and asks for the total.
fn sum(name: &str, term: Variable) -> Message {
    asking(message("sum", [(name, term)]), &["x0"])
}

/// `message` as a compressed frame with the longest chunks, which take the most memory to decode.
fn compressed(message: &Message) -> Bytes {
    let mut options = frame::EncodeOptions::default();
    options.compression = Compression::Auto;
    options.chunk_len = 4 << 20;
    encode(frame::Encoder::with_options(options), message)
}

/// Reads a reply on either wire. Under load, a call may have to wait long for its turn.
#[track_caller]
fn wait_for_reply(client: &mut Client) -> Message {
    client.set_read_timeout(Duration::from_secs(600));
    client.read_reply(either::Decoder::new())
}

/// Sends `request`, and returns its reply. That must not be an error.
#[track_caller]
fn call(client: &mut Client, request: &[u8]) -> Message {
    client.write(request);
    let reply = wait_for_reply(client);
    assert_eq!(reply.envelope().error, None);
    reply
}

// Clients that hold on to memory.

#[test]
fn unfinished_frames_wait_their_turn_and_are_dropped() {
    let server = start_server(SHORT_TIMEOUT);
    let client_count = scaled(16);
    let expanding = compressed(&storing("w", filled(30 * MIB, 0.0)));
    let mut stalled = connect_many(&server, client_count);
    for client in &mut stalled {
        client.write(&expanding[..expanding.len() - 1]);
    }

    let small = frame_bytes(&storing("small", ramp(&[4])));
    call(&mut server.connect(), &small);
    call(&mut server.connect(), &expanding);

    for client in &mut stalled {
        client.assert_closed_cleanly();
    }
    assert_within_budget(&server, client_count);
}

#[test]
fn unread_replies_keep_what_they_send_counted() {
    let server = start_server(SHORT_TIMEOUT);
    let client_count = scaled(12);
    let variable = filled(24 * MIB, 1.0);
    let request = brpc_bytes(&echo(&variable));
    // Each call replaces the variable that the earlier replies are still sending.
    let mut never_reading = connect_many(&server, client_count);
    for client in &mut never_reading {
        client.write(&request);
    }

    let reply = call(&mut server.connect(), &request);

    assert!(reply.get("w") == Some(&variable));
    assert_within_budget(&server, client_count);
}

#[test]
fn an_idle_connection_keeps_next_to_nothing() {
    let server = start_server(LONG_TIMEOUT);
    let client_count = scaled(20);
    let stored_len = 8 * MIB;
    let variable = tensor(Texture::Sparse(3), DType::F32, stored_len as usize / 4, 1);
    let request = compressed(&echo(&variable));

    let mut idle = connect_many(&server, client_count);
    for client in &mut idle {
        call(client, &request);
    }

    let resident_len = resident_memory(server.process_id());
    let resident_mib = resident_len / MIB;
    println!("{client_count} idle connections: {resident_mib} MiB");
    assert!(resident_len < stored_len + PROCESS_LEN + client_count * CONNECTION_LEN);
}

// Calls that fit the budget.

#[test]
fn calls_that_could_fit_all_get_through() {
    let server = start_server(LONG_TIMEOUT);
    let client_count = scaled(20);
    // The ids of the rows make a header of 4 MiB, which a call holds while it waits for the rest.
    let ids = (0..1 << 19).collect();
    let rows = ramp(&[1 << 19, 10]).with_rows(1 << 30, ids).unwrap();
    let dense = filled(26 * MIB, 2.0);
    let mut many = Message::new("m");
    for number in 0..10_000 {
        many.push(number.to_string(), ramp(&[16])).unwrap();
    }
    let requests_and_echoes = [
        (brpc_bytes(&echo(&rows)), Some(&rows)),
        (compressed(&echo(&rows)), Some(&rows)),
        (frame_bytes(&echo(&dense)), Some(&dense)),
        (brpc_bytes(&many), None),
        (frame_bytes(&many), None),
    ];

    thread::scope(|threads| {
        let in_rotation = requests_and_echoes.iter().cycle();
        for (request, echoed) in in_rotation.take(client_count as usize) {
            threads.spawn(|| {
                let reply = call(&mut server.connect(), request);
                assert!(reply.get("w") == *echoed);
            });
        }
    });

    assert_within_budget(&server, client_count);
}

#[test]
fn sums_while_replies_are_being_sent_lose_no_term() {
    let server = start_server(LONG_TIMEOUT);
    let client_count = scaled(12);
    let zeros = frame_bytes(&storing("x0", filled(15 * MIB, 0.0)));
    call(&mut server.connect(), &zeros);
    let request = frame_bytes(&sum("x1", filled(15 * MIB, 1.0)));
    let add_one = || {
        let reply = call(&mut server.connect(), &request);
        let total = reply.get("x0").unwrap().values::<f32>().unwrap();
        // A later sum must not change a reply that is still being sent.
        assert!(total.iter().all(|&value| value == total[0]));
        total[0]
    };

    let mut totals = Vec::new();
    thread::scope(|threads| {
        let clients: Vec<_> = (0..client_count).map(|_| threads.spawn(add_one)).collect();
        for client in clients {
            totals.push(client.join().unwrap());
        }
    });

    totals.sort_by(f32::total_cmp);
    let each_count_once: Vec<_> = (1..=client_count).map(|count| count as f32).collect();
    assert_eq!(totals, each_count_once);
    assert_within_budget(&server, client_count);
}

#[test]
fn a_lone_sum_that_fills_the_store_never_waits() {
    let server = start_server(LONG_TIMEOUT);
    let mut client = server.connect();
    let old_x0 = frame_bytes(&storing("x0", filled(31 * MIB, 7.0)));
    call(&mut client, &old_x0);

    // A term that is itself called `x0` first replaces the old one, and is then added to itself.
    let same_shape = frame_bytes(&sum("x0", filled(31 * MIB, 1.5)));
    let reply = call(&mut client, &same_shape);
    assert!(reply.get("x0") == Some(&filled(31 * MIB, 3.0)));

    // With another shape, it takes the old `x0`, the new one and their sum at once. The refusal
    // must come sooner than the server's timeout.
    let other_shape = frame_bytes(&sum("x0", filled(30 * MIB, 1.5)));
    client.set_read_timeout(Duration::from_secs(20));
    client.write(&other_shape);
    assert_refused(&client.read_reply(either::Decoder::new()), "budget");

    assert_within_budget(&server, 1);
}

#[test]
fn a_reply_of_many_variables_borrows_what_requests_leave_free() {
    let server = start_server(LONG_TIMEOUT);
    let mut many = Message::new("m");
    for number in 0..15_000 {
        let name = number.to_string();
        many.push(name.as_str(), ramp(&[2])).unwrap();
        many = asking(many, &[&name]);
    }

    for request in [brpc_bytes(&many), frame_bytes(&many)] {
        let reply = call(&mut server.connect(), &request);
        assert!(reply.variables() == many.variables());
    }

    assert_within_budget(&server, 2);
}

// Clients that send slowly.

const TRICKLE_TIMEOUT: f64 = 0.5;

/// How a client sends the values of a frame: in small steps, twenty of them a second.
#[derive(Clone, Copy)]
struct Trickle {
    step_len: usize,
    /// The client stops after this many steps, even if the frame has more.
    max_step_count: usize,
}

#[derive(Debug, PartialEq)]
enum Connection {
    Kept,
    Dropped,
}

impl Trickle {
    fn send(self, client: &mut Client, frame: &[u8]) -> Connection {
        // The header goes at once, so that the call takes its share of the budget.
        const HEADER_LEN: usize = 192;
        let (header, values) = frame.split_at(HEADER_LEN);
        client.socket.set_nodelay(true).unwrap();
        client.write(header);

        for step in values.chunks(self.step_len).take(self.max_step_count) {
            thread::sleep(Duration::from_millis(50));
            if client.socket.write_all(step).is_err() {
                return Connection::Dropped;
            }
        }
        Connection::Kept
    }
}

/// A frame of which only two fit the budget at once.
fn large_frame() -> Bytes {
    frame_bytes(&storing("w", filled(30 * MIB, 1.0)))
}

#[test]
fn a_large_call_that_sends_a_byte_at_a_time_is_dropped() {
    let server = start_server(TRICKLE_TIMEOUT);
    let trickle = Trickle {
        step_len: 1,
        max_step_count: 600,
    };

    let connection = trickle.send(&mut server.connect(), &large_frame());

    assert_eq!(connection, Connection::Dropped);
}

#[test]
fn a_slow_call_that_keeps_nobody_waiting_may_take_many_timeouts() {
    let server = start_server(TRICKLE_TIMEOUT);

    thread::scope(|threads| {
        for (values_len, step_len) in [(2 * MIB, 32 << 10), (4, 1)] {
            let mut client = server.connect();
            threads.spawn(move || {
                let request = frame_bytes(&storing("slow", filled(values_len, 1.0)));
                let trickle = Trickle {
                    step_len,
                    max_step_count: usize::MAX,
                };

                assert_eq!(trickle.send(&mut client, &request), Connection::Kept);
                assert_eq!(wait_for_reply(&mut client).envelope().error, None);
            });
        }
    });
}

#[test]
fn a_slow_call_is_dropped_to_make_room_for_one_that_waits() {
    let server = start_server(TRICKLE_TIMEOUT);
    let request = large_frame();
    // At this rate, a call would take a minute and a half.
    let trickle = Trickle {
        step_len: 16 << 10,
        max_step_count: 120,
    };
    let send_slowly = || trickle.send(&mut server.connect(), &request);

    let connections = thread::scope(|threads| {
        let clients = [send_slowly; 3].map(|client| threads.spawn(client));
        clients.map(|client| client.join().unwrap())
    });

    assert!(connections.contains(&Connection::Dropped));
}

// Calls that cannot fit.

#[test]
fn a_call_that_can_never_fit_is_refused_at_once() {
    // The budget leaves calls a million bytes beside the store.
    let server = Server::start("--max-stored 3000000 --max-memory 4000000");
    let mut client = server.connect();

    client.write(&brpc_bytes(&storing("w", filled(2 * MIB, 1.0))));
    assert_refused(&wait_for_reply(&mut client), "budget");

    let smaller = brpc_bytes(&storing("w", filled(MIB / 4, 1.0)));
    call(&mut client, &smaller);
}

#[test]
fn a_budget_with_no_room_beside_the_store_is_bad_usage() {
    let outcome = tool("serve --max-stored 2 --max-memory 2").run();

    outcome.rejects_usage();
}

#[test]
fn a_small_frame_of_huge_lod_is_refused() {
    // These offsets take 72 MiB, and compress to next to nothing.
    let lod = Lod::new(vec![vec![0; 9 << 20]]).unwrap();
    let empty = Variable::zeroed(Description::new(DType::U8, &[0]).unwrap()).unwrap();
    let request = compressed(&storing("w", empty.with_lod(lod).unwrap()));
    assert!(request.len() < 30_000);
    let server = Server::start("");
    let mut client = server.connect();

    client.write(&request);

    assert_refused(&wait_for_reply(&mut client), "max_index_len");
    assert!(peak_memory(server.process_id()) < 2 * PROCESS_LEN);
}

#[test]
fn a_sum_that_runs_out_of_memory_stores_nothing() {
    // There is room for `x0` as it arrives, and none for the copy that adding it to itself takes.
    let mut command = confined("ulimit -v 460000", "serve");
    let server = Server::spawn(command.stderr(Stdio::null()));
    let mut client = server.connect();
    call(&mut client, &frame_bytes(&storing("x0", ramp(&[2]))));

    let too_large = message("sum", [("x0", filled(256 * MIB, 0.0))]);
    client.write(&compressed(&too_large));

    assert_refused(&wait_for_reply(&mut client), "cannot allocate");
    let get = frame_bytes(&asking(Message::new("get"), &["x0"]));
    assert_eq!(call(&mut client, &get).get("x0"), Some(&ramp(&[2])));
}
