//! The tokio adapters over TCP, as clients of the example's parameter server.

use std::fs;
use std::net::SocketAddr;
use std::process::Command;

use futures_util::{SinkExt, StreamExt, future};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_util::codec::Framed;
use varwire::io::tokio::{Codec, Reader, Writer};
use varwire::{Message, Variable};
use varwire_tests::wire::Wire;
use varwire_tests::{encode, message, ramp, repo};

use crate::parameter_server;

async fn start_server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(parameter_server::serve(listener));
    address
}

/// A request that stores `variable` under `name`, and asks for it back.
fn echo(name: &str, variable: Variable, call_id: u64) -> Message {
    let mut request = message("echo", [(name, variable)]);
    request.envelope_mut().recv.push(name.into());
    request.envelope_mut().call_id = Some(call_id);
    request
}

/// A request that only asks for the variable `name`.
fn get(name: &str) -> Message {
    let mut request = Message::new("get");
    request.envelope_mut().recv.push(name.into());
    request
}

/// Makes one call on a connection of its own, and returns the reply.
async fn call(address: SocketAddr, wire: Wire, request: Message) -> Message {
    let socket = TcpStream::connect(address).await.unwrap();
    let mut framed = Framed::new(socket, Codec::new(wire.encoder(), wire.decoder()));
    framed.send(request).await.unwrap();
    framed.next().await.unwrap().unwrap()
}

/// Five echoes whose call ids, sizes and values no other client has.
fn requests_of(client_id: u64) -> Vec<Message> {
    let name = format!("w{client_id}");
    let first_call_id = 100 * client_id;

    let mut requests = Vec::new();
    for call_id in first_call_id..first_call_id + 5 {
        let element_count = call_id * 9;
        let values = vec![call_id as i64; element_count as usize];
        let variable = Variable::dense(&[element_count], values).unwrap();
        requests.push(echo(&name, variable, call_id));
    }
    requests
}

/// Sends a client's requests without waiting for replies, and checks the replies as they come.
async fn run_client(address: SocketAddr, client_id: u64) {
    let wire = Wire::ALL[client_id as usize % Wire::ALL.len()];
    let mut socket = TcpStream::connect(address).await.unwrap();
    let (source, sink) = socket.split();
    let mut reader = Reader::new(source, wire.decoder());
    let mut writer = Writer::new(sink, wire.encoder());
    let requests = requests_of(client_id);

    let send = async {
        for request in &requests {
            writer.write_message(request).await.unwrap();
        }
    };
    let receive = async {
        for request in &requests {
            let reply = reader.read_message().await.unwrap().unwrap();
            assert_eq!(reply.envelope().call_id, request.envelope().call_id);
            assert!(reply.variables() == request.variables());
        }
    };
    future::join(send, receive).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_clients_each_get_their_own_replies() {
    let address = start_server().await;

    let mut clients = Vec::new();
    for client_id in 0..64 {
        clients.push(tokio::spawn(run_client(address, client_id)));
    }

    for client in clients {
        client.await.unwrap();
    }
}

#[tokio::test]
async fn a_peer_that_stalls_or_disconnects_changes_nothing_and_holds_up_nobody() {
    let address = start_server().await;
    let original = ramp(&[2]);

    for &wire in Wire::ALL {
        call(address, wire, echo("w", original.clone(), 1)).await;

        // A peer stalls before the last byte of a request that would replace `w`.
        let overwrite = encode(wire.encoder(), &echo("w", ramp(&[5000]), 2));
        let all_but_one_byte = &overwrite[..overwrite.len() - 1];
        let mut peer = TcpStream::connect(address).await.unwrap();
        peer.write_all(all_but_one_byte).await.unwrap();
        let during_the_stall = call(address, wire, get("w")).await;
        assert_eq!(during_the_stall.get("w"), Some(&original));

        // Then it disconnects, and gets no reply.
        peer.shutdown().await.unwrap();
        let mut reader = Reader::new(peer, wire.decoder());
        assert_eq!(reader.read_message().await.unwrap(), None);
        let afterwards = call(address, wire, get("w")).await;
        assert_eq!(afterwards.get("w"), Some(&original));
    }
}

#[track_caller]
fn assert_error_reply(reply: &Message) {
    assert!(reply.envelope().error.is_some());
    assert_eq!(reply.get("w"), None);
}

#[track_caller]
fn assert_reply_with_w(reply: &Message, expected: &Variable) {
    assert_eq!(reply.envelope().error, None);
    assert_eq!(reply.get("w"), Some(expected));
}

/// Sends brpc `requests` back to back on one connection to a new server. Returns their replies.
async fn replies_to(requests: &[&[u8]]) -> Vec<Message> {
    let mut socket = TcpStream::connect(start_server().await).await.unwrap();
    for request in requests {
        socket.write_all(request).await.unwrap();
    }

    let mut reader = Reader::new(socket, Wire::Brpc.decoder());
    let mut replies = Vec::new();
    for _ in requests {
        replies.push(reader.read_message().await.unwrap().unwrap());
    }
    replies
}

#[tokio::test]
async fn a_bad_brpc_call_fails_alone() {
    let bad = fs::read(repo("tests/faults/brpc/bad_lod.brpc")).unwrap();
    let good = encode(Wire::Brpc.encoder(), &echo("w", ramp(&[2]), 2));

    let replies = replies_to(&[&bad, &good]).await;

    assert_error_reply(&replies[0]);
    assert_reply_with_w(&replies[1], &ramp(&[2]));
}

#[tokio::test]
async fn a_descent_step_that_fails_changes_nothing() {
    // The first gradient could be applied, but the second has no table.
    let gradients = [("w@GRAD", ramp(&[2])), ("absent@GRAD", ramp(&[2]))];
    let store = encode(Wire::Brpc.encoder(), &echo("w", ramp(&[2]), 2));
    let step = encode(Wire::Brpc.encoder(), &message("descend", gradients));
    let fetch = encode(Wire::Brpc.encoder(), &get("w"));

    let replies = replies_to(&[&store, &step, &fetch]).await;

    assert_reply_with_w(&replies[0], &ramp(&[2]));
    assert_error_reply(&replies[1]);
    assert_reply_with_w(&replies[2], &ramp(&[2]));
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs real Paddle"]
async fn paddle_calls_the_tokio_server() {
    let port = start_server().await.port().to_string();

    let output = Command::new(repo("tools/paddle-oracle/run"))
        .args(["oracle.py", "check-server", "--port", &port])
        .output()
        .unwrap();

    let printed = String::from_utf8_lossy(&output.stdout);
    assert_eq!(printed, "120 messages came back equal\n", "{output:?}");
}
