//! The client's side of a connection: one call at a time, each with a deadline.

use std::io;
use std::net::TcpStream;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use varwire::files::{Checkpoint, Format, Tensor};
use varwire::io::{Reader, Writer, resolve};
use varwire::{Decoder, Encoder, ErrorKind, Message, Outline};

use crate::timeout::{Timed, is_timeout};

/// What a stock Paddle stage dies of, where another server would send an error reply.
const PADDLE_CAUSES: &str = "a stock Paddle stage dies \
    if it has not registered the message's name (--name), \
    if the message has no f32 microbatch_id (--microbatch), \
    if that id's last digit is not below its number of microbatches, \
    or if it is asked for a variable that the message does not carry (--ask); \
    and any brpc peer drops a body over 64 MiB by default";

pub struct Client<'a> {
    format: Format,
    /// How long one call may take, from the first byte sent to the last one received.
    timeout: Duration,
    writer: Writer<Timed<'a>, Box<dyn Encoder>>,
    reader: Reader<Timed<'a>, Box<dyn Decoder>>,
}

impl<'a> Client<'a> {
    /// `encoder` and `decoder` must be for `format`.
    pub fn new(
        socket: &'a TcpStream,
        timeout: Duration,
        format: Format,
        encoder: Box<dyn Encoder>,
        decoder: Box<dyn Decoder>,
    ) -> Self {
        Self {
            format,
            timeout,
            writer: Writer::new(Timed::new(socket, timeout), encoder),
            reader: Reader::new(Timed::new(socket, timeout), decoder),
        }
    }

    /// Sends `request` and waits for its reply, which may be an error reply.
    pub fn call(&mut self, request: &Checkpoint) -> Result<Message> {
        let reply = match self.exchange(request) {
            Ok(Some(reply)) => reply,
            Ok(None) => return Err(self.closed_early(None)),
            Err(error) => return Err(self.explain(error)),
        };
        ensure!(
            is_reply_to(request, &reply),
            "what came back is not the reply to this call"
        );
        Ok(reply)
    }

    /// Writes one message and reads one. Returns `None` if the server closes the connection.
    fn exchange(&mut self, request: &Checkpoint) -> varwire::Result<Option<Message>> {
        self.writer.get_mut().restart();
        self.reader.get_mut().restart();

        let variables = request.descriptions()?;
        self.writer
            .start(Outline::new(request.envelope(), &variables)?)?;
        for window in request.tensors().iter().flat_map(Tensor::windows) {
            self.writer.write_values(&window?.values)?;
        }
        self.writer.finish()?;
        self.reader.read_message()
    }

    /// Words a failure of the socket for the user, and leaves other errors as they are.
    fn explain(&self, error: varwire::Error) -> anyhow::Error {
        if is_timeout(&error) {
            anyhow!("timed out after {:?}", self.timeout)
        } else if matches!(error.kind(), ErrorKind::Io(_)) {
            self.closed_early(Some(&error))
        } else {
            error.into()
        }
    }

    fn closed_early(&self, cause: Option<&varwire::Error>) -> anyhow::Error {
        let mut text = String::from("the connection closed before the reply");
        if let Some(cause) = cause {
            text += &format!(" ({cause})");
        }
        if self.format == Format::Brpc {
            text += &format!("; {PADDLE_CAUSES}");
        }
        anyhow!(text)
    }
}

/// Connects to the first of the addresses of `endpoint` that answers within `timeout`.
pub fn connect(endpoint: &str, timeout: Duration) -> Result<TcpStream> {
    let mut last_error = io::Error::from(io::ErrorKind::NotFound);
    for address in resolve(endpoint)? {
        match TcpStream::connect_timeout(&address, timeout) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                return Ok(socket);
            }
            Err(error) => last_error = error,
        }
    }
    Err(last_error).with_context(|| format!("cannot connect to {endpoint}"))
}

fn is_reply_to(request: &Checkpoint, reply: &Message) -> bool {
    let envelope = reply.envelope();
    let has_same_id = envelope.call_id == request.envelope().call_id;
    // A server that could not read the request has no call id to repeat.
    let is_error_without_id = envelope.error.is_some() && envelope.call_id.is_none();
    envelope.is_reply && (has_same_id || is_error_without_id)
}
