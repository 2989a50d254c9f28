//! When `varwire serve` drops a connection, and that the others go on.

use std::net::Shutdown;

use varwire_tests::{message, ramp};

use crate::harness::{Server, brpc_bytes};

#[test]
fn a_bad_or_stalled_client_loses_only_its_own_connection() {
    let server = Server::start("--timeout 0.2");
    let mut idle = server.connect();
    idle.put("x0", ramp(&[2]));

    let another_protocol = b"GET / HTTP/1.1\r\n";
    let overwrite = brpc_bytes(&message("m", [("x0", ramp(&[5])), ("last", ramp(&[5]))]));
    let stalls_early = &overwrite[..3];
    let stalls_late = &overwrite[..overwrite.len() - 1];
    for bytes in [another_protocol, stalls_early, stalls_late] {
        let mut client = server.connect();
        client.write(bytes);
        client.assert_disconnected();
    }
    // One more client leaves without having sent anything.
    drop(server.connect());

    // The stalls took two timeouts in all, which the idle connection must have outlasted.
    assert_eq!(idle.get("x0"), Some(ramp(&[2])));
}

#[test]
fn a_connection_over_the_cap_is_dropped_until_another_has_left() {
    let server = Server::start("--max-connections 1");
    let mut first = server.connect();
    first.put("x0", ramp(&[2]));

    server.connect().assert_disconnected();

    first.socket.shutdown(Shutdown::Write).unwrap();
    first.assert_disconnected();
    assert_eq!(server.connect().get("x0"), Some(ramp(&[2])));
}

#[cfg(target_os = "linux")]
mod on_linux {
    use std::net::TcpStream;
    use std::process::Stdio;
    use std::time::Duration;
    use std::{fs, thread};

    use varwire::{Message, frame};

    use crate::harness::{Client, Server, frame_bytes, tool};

    #[track_caller]
    fn assert_served(client: &mut Client) {
        client.write(&frame_bytes(&Message::new("get")));
        let reply = client.read_reply(frame::Decoder::new());
        assert_eq!(reply.envelope().error, None);
    }

    #[test]
    fn a_log_that_nobody_reads_stalls_nothing() {
        let mut command = tool("serve --max-connections 8");
        let server = Server::spawn(command.stderr(Stdio::piped()));

        // Each of these clients causes a line in the log, and a pipe holds under a thousand lines.
        for _ in 0..3000 {
            let mut client = server.connect();
            client.set_read_timeout(Duration::from_secs(10));
            client.write(b"?");
            client.assert_closed_cleanly();
        }

        assert_served(&mut server.connect());
    }

    /// Whether the server's end of a client's connection has its keepalive timer running.
    fn has_keepalive_timer(client: &TcpStream) -> bool {
        // The kernel lists each socket with its own and its peer's address, in hexadecimal.
        const LOOPBACK: &str = "0100007F";
        const TIMER_COLUMN: usize = 5;
        const KEEPALIVE_TIMER: &str = "02:";
        let server_port = client.peer_addr().unwrap().port();
        let client_port = client.local_addr().unwrap().port();
        let addresses = format!("{LOOPBACK}:{server_port:04X} {LOOPBACK}:{client_port:04X}");

        let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
        let Some(line) = sockets.lines().find(|line| line.contains(&addresses)) else {
            return false;
        };
        let timer = line.split_whitespace().nth(TIMER_COLUMN).unwrap();
        timer.starts_with(KEEPALIVE_TIMER)
    }

    #[test]
    fn connections_have_keepalive() {
        let server = Server::start("");
        let mut client = server.connect();
        assert_served(&mut client);

        // Until the reply is acknowledged, the timer that is shown is that of a retransmission.
        for _ in 0..100 {
            thread::sleep(Duration::from_millis(20));
            if has_keepalive_timer(&client.socket) {
                return;
            }
        }
        panic!("the connection has no keepalive timer");
    }
}
