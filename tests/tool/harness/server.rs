//! Servers on loopback: real ones in processes of their own, and one that never answers.

use std::io::{BufRead, BufReader};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use super::client::Client;
use super::command::tool;

/// A server process, which is killed when this is dropped.
pub struct Server {
    child: Child,
    /// Where it listens, as `HOST:PORT`.
    endpoint: String,
}

impl Server {
    /// Starts `varwire serve` on a free port, and discards its log.
    pub fn start(flags: &str) -> Self {
        let mut command = tool(&format!("serve {flags}"));
        Self::spawn(command.stderr(Stdio::null()))
    }

    /// Starts a server that prints `listening on HOST:PORT`, and waits for that line.
    pub fn spawn(command: &mut Command) -> Self {
        // The value is made first, so that a panic below kills the process.
        let mut server = Self {
            child: command.stdout(Stdio::piped()).spawn().unwrap(),
            endpoint: String::new(),
        };

        let stdout = server.child.stdout.as_mut().unwrap();
        let mut line = String::new();
        BufReader::new(stdout).read_line(&mut line).unwrap();
        let Some(endpoint) = line.trim_end().strip_prefix("listening on ") else {
            panic!("the server printed {line:?}");
        };
        assert!(endpoint.starts_with("127.0.0.1:"));

        server.endpoint = endpoint.into();
        server
    }

    /// Starts a server that prints nothing, and waits until it accepts connections on `port`.
    pub fn spawn_on(command: &mut Command, port: u16) -> Self {
        let mut server = Self {
            child: command.spawn().unwrap(),
            endpoint: format!("127.0.0.1:{port}"),
        };
        while TcpStream::connect(&server.endpoint).is_err() {
            assert!(server.is_running());
            thread::sleep(Duration::from_millis(100));
        }
        server
    }

    pub fn process_id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn endpoint(&self) -> &str {
        &self.endpoint
    }

    pub fn port(&self) -> &str {
        let (_host, port) = self.endpoint.rsplit_once(':').unwrap();
        port
    }

    /// Opens a new connection to this server.
    pub fn connect(&self) -> Client {
        Client::connect(&self.endpoint)
    }

    /// `varwire send` to this server, with the further arguments in `line`.
    pub fn send(&self, line: &str) -> Command {
        send_to(&self.endpoint, line)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A port that clients can connect to, but on which nothing answers.
pub struct SilentPeer(TcpListener);

impl SilentPeer {
    pub fn new() -> Self {
        Self(TcpListener::bind("127.0.0.1:0").unwrap())
    }

    /// `varwire send` to this peer, with the further arguments in `line`.
    pub fn send(&self, line: &str) -> Command {
        send_to(&self.address().to_string(), line)
    }

    pub fn address(&self) -> SocketAddr {
        self.0.local_addr().unwrap()
    }

    /// Waits for a client to connect.
    pub fn accept(&self) -> TcpStream {
        let (socket, _address) = self.0.accept().unwrap();
        socket
    }

    #[track_caller]
    pub fn assert_nobody_connected(self) {
        // The system queues each connection for `accept`, even one whose client has since exited.
        self.0.set_nonblocking(true).unwrap();
        assert!(self.0.accept().is_err(), "a client connected");
    }
}

fn send_to(endpoint: &str, line: &str) -> Command {
    tool(&format!("send {endpoint} {line}"))
}
