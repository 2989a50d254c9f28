//! The tokio adapters, with peers that misbehave, against the example's parameter server.

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::{FutureExt, SinkExt, StreamExt, future};
use tokio::io::{AsyncWriteExt, duplex};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_util::codec::Framed;
use varwire::io::tokio::{Codec, Reader, Writer};
use varwire::{Decoder, Event, Item, Message, Variable};
use varwire_tests::wire::Wire;
use varwire_tests::{assert_fails, encode, message, ramp, repo};

async fn server() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(crate::parameter_server::serve(listener));
    address
}

fn echo(name: &str, variable: Variable, call_id: u64) -> Message {
    let mut request = message("echo", [(name, variable)]);
    (request.envelope_mut().recv, request.envelope_mut().call_id) =
        (vec![name.into()], Some(call_id));
    request
}

async fn call(address: SocketAddr, wire: Wire, request: Message) -> Message {
    let mut framed = Framed::new(
        TcpStream::connect(address).await.unwrap(),
        Codec::new(wire.encoder(), wire.decoder()),
    );
    framed.send(request).await.unwrap();
    framed.next().await.unwrap().unwrap()
}

fn large() -> Message {
    message(
        "m",
        [
            ("a", ramp(&[300_000])),
            ("b", ramp(&[3])),
            ("c", ramp(&[7000])),
        ],
    )
}

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_clients_each_get_their_own_replies() {
    let address = server().await;
    let client = move |id: u64| async move {
        let (wire, mut socket) = (
            Wire::ALL[id as usize % 4],
            TcpStream::connect(address).await.unwrap(),
        );
        let (source, sink) = socket.split();
        let (mut reader, mut writer) = (
            Reader::new(source, wire.decoder()),
            Writer::new(sink, wire.encoder()),
        );
        let requests = Vec::from_iter((100 * id..100 * id + 5).map(|call| {
            echo(
                &format!("w{id}"),
                Variable::dense(&[call * 9], vec![call as i64; call as usize * 9]).unwrap(),
                call,
            )
        }));
        let send = async {
            for request in &requests {
                writer.write_message(request).await.unwrap();
            }
        };
        let receive = async {
            for request in &requests {
                let reply = reader.read_message().await.unwrap().unwrap();
                assert!(
                    reply.envelope().call_id == request.envelope().call_id
                        && reply.variables() == request.variables()
                );
            }
        };
        future::join(send, receive).await;
    };
    for task in Vec::from_iter((0..64).map(|id| tokio::spawn(client(id)))) {
        task.await.unwrap();
    }
}

#[tokio::test]
async fn a_peer_that_stalls_or_disconnects_changes_nothing_and_holds_up_nobody() {
    let address = server().await;
    for &wire in Wire::ALL {
        call(address, wire, echo("w", ramp(&[2]), 1)).await;
        let (bytes, mut socket) = (
            encode(wire.encoder(), &echo("w", ramp(&[5000]), 2)),
            TcpStream::connect(address).await.unwrap(),
        );
        socket.write_all(&bytes[..bytes.len() - 1]).await.unwrap();
        let mut ask = Message::new("get");
        ask.envelope_mut().recv.push("w".into());
        assert_eq!(
            call(address, wire, ask.clone()).await.get("w"),
            Some(&ramp(&[2]))
        );
        socket.shutdown().await.unwrap();
        assert_eq!(
            Reader::new(socket, wire.decoder())
                .read_message()
                .await
                .unwrap(),
            None
        );
        assert_eq!(call(address, wire, ask).await.get("w"), Some(&ramp(&[2])));
    }
}

#[tokio::test]
async fn a_bad_brpc_call_fails_alone_and_a_failed_step_changes_nothing() {
    let mut socket = TcpStream::connect(server().await).await.unwrap();
    let step = message(
        "descend",
        [("w@GRAD", ramp(&[2])), ("absent@GRAD", ramp(&[2]))],
    );
    let mut ask = Message::new("get");
    ask.envelope_mut().recv.push("w".into());
    for request in [
        std::fs::read(repo("tests/faults/brpc/bad_lod.brpc"))
            .unwrap()
            .into(),
        encode(Wire::Brpc.encoder(), &echo("w", ramp(&[2]), 2)),
        encode(Wire::Brpc.encoder(), &step),
        encode(Wire::Brpc.encoder(), &ask),
    ] {
        socket.write_all(&request).await.unwrap();
    }
    let mut reader = Reader::new(socket, Wire::Brpc.decoder());
    for expected in [None, Some(ramp(&[2])), None, Some(ramp(&[2]))] {
        let reply = reader.read_message().await.unwrap().unwrap();
        assert_eq!(reply.envelope().error.is_some(), expected.is_none());
        assert_eq!(reply.get("w"), expected.as_ref());
    }
}

#[tokio::test]
async fn a_peer_that_sends_a_byte_at_a_time_is_understood() {
    for wire in Wire::ALL {
        let sent = message("m", [("w", ramp(&[300])), ("b", ramp(&[]))]);
        let (near, far) = duplex(1);
        let send = async {
            let mut writer = Writer::new(near, wire.encoder());
            writer.write_message(&sent).await.unwrap();
            writer.write_message(&sent).await.unwrap();
        };
        let receive = async {
            let mut reader = Reader::new(far, wire.decoder());
            let first = reader.read_message().await.unwrap().unwrap();
            let rest: Vec<_> =
                Framed::new(reader.get_mut(), Codec::new(wire.encoder(), wire.decoder()))
                    .map(Result::unwrap)
                    .collect()
                    .await;
            assert_eq!((&first, &rest[..]), (&sent, std::slice::from_ref(&sent)));
        };
        future::join(send, receive).await;
    }
}

#[tokio::test]
async fn the_end_of_input_inside_a_message_is_an_error() {
    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &large());
        for len in [1, 30, 200, bytes.len() / 2, bytes.len() - 1] {
            assert_fails!(
                Reader::new(&bytes[..len], wire.decoder())
                    .read_message()
                    .await,
                Truncated { .. }
            );
            let mut framed = tokio_util::codec::FramedRead::new(
                &bytes[..len],
                Codec::new(wire.encoder(), wire.decoder()),
            );
            assert_fails!(framed.next().await.unwrap(), Truncated { .. });
        }
    }
}

#[tokio::test]
async fn variables_arrive_before_a_stall_which_the_decoder_tells_from_idleness() {
    for wire in Wire::ALL {
        let (bytes, (mut near, far)) = (encode(wire.encoder(), &large()), duplex(4 << 20));
        let (mut reader, moment) = (Reader::new(far, wire.decoder()), Duration::from_millis(5));
        assert!(timeout(moment, reader.read_item()).await.is_err() && reader.decoder().is_idle());
        near.write_all(&bytes[..bytes.len() - 1]).await.unwrap();
        assert!(matches!(
            reader.read_item().await.unwrap(),
            Some(Item::MessageStart(_))
        ));
        for (name, variable) in &large().variables()[..2] {
            assert!(
                reader.read_item().await.unwrap()
                    == Some(Item::Variable(name.clone(), variable.clone()))
            );
        }
        assert!(timeout(moment, reader.read_item()).await.is_err() && !reader.decoder().is_idle());
    }
}

/// Every future is polled once and then dropped.
#[tokio::test]
async fn cancelled_reads_and_writes_lose_no_bytes() {
    for wire in Wire::ALL {
        let (near, far) = duplex(20_011);
        let (mut writer, mut reader) = (
            Writer::new(near, wire.encoder()),
            Reader::new(far, wire.decoder()),
        );
        (0..2).for_each(|_| assert!(writer.write_message(&large()).now_or_never().is_none()));
        macro_rules! retry {
            ($read:expr) => {
                loop {
                    if let Some(outcome) = $read.now_or_never() {
                        break outcome.unwrap();
                    }
                    writer.flush().now_or_never().transpose().unwrap();
                    tokio::task::yield_now().await;
                }
            };
        }
        assert!(retry!(reader.read_message()) == Some(large()));
        retry!(reader.read_event());
        assert!(matches!(
            retry!(reader.read_event()),
            Some(Event::VariableStart(..))
        ));
        let (mut values, mut len) = (vec![0; 1_200_000], 0);
        while len < values.len() {
            len += retry!(reader.read_values(&mut values[len..]));
        }
        assert!(values == large().variables()[0].1.bytes());
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs real Paddle"]
async fn paddle_calls_the_tokio_server() {
    let port = server().await.port().to_string();
    let mut oracle = std::process::Command::new(repo("tools/paddle-oracle/run"));
    let output = oracle
        .args(["oracle.py", "check-server", "--port", &port])
        .output()
        .unwrap();
    assert_eq!(
        String::from_utf8_lossy(&output.stdout),
        "120 messages came back equal\n",
        "{output:?}"
    );
}
