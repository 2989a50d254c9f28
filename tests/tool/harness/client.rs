//! A client that talks to a server over a bare socket, so that a test controls every byte.

use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use varwire::io::Reader;
use varwire::paddle::brpc;
use varwire::{Decoder, Message, Variable};
use varwire_tests::message;

use super::data::brpc_bytes;

/// An arbitrary id for [`Client::call`], which the reply must repeat.
const CALL_ID: u64 = 77;

/// One connection to a server.
pub struct Client {
    pub socket: TcpStream,
}

impl Client {
    pub fn connect(endpoint: &str) -> Self {
        let socket = TcpStream::connect(endpoint).unwrap();
        let client = Self { socket };
        // A server that hangs then fails its test, and does not hold up the others.
        client.set_read_timeout(Duration::from_secs(60));
        client
    }

    pub fn set_read_timeout(&self, timeout: Duration) {
        self.socket.set_read_timeout(Some(timeout)).unwrap();
    }

    #[track_caller]
    pub fn write(&mut self, bytes: &[u8]) {
        self.socket.write_all(bytes).unwrap();
    }

    /// Reads one reply, which must be in the format of `decoder`.
    #[track_caller]
    pub fn read_reply(&mut self, decoder: impl Decoder) -> Message {
        let reply = Reader::new(&self.socket, decoder).read_message().unwrap();
        reply.expect("the server closed the connection")
    }

    /// Sends bytes that are a brpc request, and returns its reply. That may be an error reply.
    #[track_caller]
    pub fn exchange(&mut self, request: &[u8]) -> Message {
        self.write(request);
        self.read_reply(brpc::Decoder::new())
    }

    /// Sends `request` over brpc, and returns its reply. That may be an error reply.
    #[track_caller]
    pub fn call(&mut self, mut request: Message) -> Message {
        request.envelope_mut().call_id = Some(CALL_ID);

        let reply = self.exchange(&brpc_bytes(&request));
        assert!(reply.envelope().is_reply);
        assert_eq!(reply.envelope().call_id, Some(CALL_ID));
        reply
    }

    /// Has the server store `variable` under `name`.
    #[track_caller]
    pub fn put(&mut self, name: &str, variable: Variable) {
        let reply = self.call(message("put", [(name, variable)]));
        assert_eq!(reply.envelope().error, None);
    }

    /// The variable that the server has stored under `name`, if any.
    #[track_caller]
    pub fn get(&mut self, name: &str) -> Option<Variable> {
        let reply = self.call(asking(Message::new("get"), &[name]));
        reply.get(name).cloned()
    }

    /// Waits for the server to close or reset the connection, without sending anything first.
    #[track_caller]
    pub fn assert_disconnected(&mut self) {
        match self.socket.read(&mut [0]) {
            Ok(read_len) => assert_eq!(read_len, 0, "the server sent something"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::ConnectionReset),
        }
    }

    /// Like [`Self::assert_disconnected`], but a reset does not count. A server's system resets a
    /// connection that is closed with input unread.
    #[track_caller]
    pub fn assert_closed_cleanly(&mut self) {
        let read_len = self.socket.read(&mut [0]).unwrap();
        assert_eq!(read_len, 0, "the server sent something");
    }
}

/// `request`, which now also asks the server to reply with the variables in `names`.
pub fn asking(mut request: Message, names: &[&str]) -> Message {
    for &name in names {
        request.envelope_mut().recv.push(name.into());
    }
    request
}

/// Asserts that `reply` is an error reply whose text contains `reason`, and returns its code.
#[track_caller]
pub fn assert_refused(reply: &Message, reason: &str) -> i32 {
    let Some(error) = &reply.envelope().error else {
        panic!("the request was accepted, and not refused with {reason:?}");
    };
    assert!(error.text.contains(reason), "{reason:?} is not in: {error}");
    error.code
}
