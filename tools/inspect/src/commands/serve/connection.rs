//! Answers one client's calls, in turn.
//!
//! A client may be idle between messages for as long as it likes. Inside a message it holds memory,
//! so it must keep up a [pace](super::pace), and is dropped if it does not.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use anyhow::Result;
use socket2::{SockRef, TcpKeepalive};
use varwire::either::{self, Wire};
use varwire::io::{Reader, Writer};
use varwire::{Decoder, Message};

use super::pace::Paced;
use super::server::Server;
use super::store::Answer;
use crate::commands::brpc_size;
use crate::timeout::{Timed, is_timeout};

/// An idle connection is probed after this long, so that one whose peer has vanished frees its
/// slot.
const KEEPALIVE_TIME: Duration = Duration::from_secs(60);

struct Connection<'a> {
    server: &'a Server,
    socket: &'a TcpStream,
    /// Its decoder takes either format, and tells from the first bytes which one the client speaks.
    reader: Reader<Paced<'a>, either::Decoder>,
}

/// Why a connection's calls have come to an end.
enum Ending {
    /// The client has closed the connection between two calls.
    Closed,
    /// After this error, the input cannot be decoded any further.
    Undecodable(varwire::Error),
}

/// Answers calls until the client closes the connection. Fails if the client must be dropped.
pub fn converse(server: &Server, socket: &TcpStream) -> Result<()> {
    let mut connection = Connection::new(server, socket)?;
    match connection.answer_calls()? {
        Ending::Closed => Ok(()),
        Ending::Undecodable(error) => {
            connection.close_with_error_reply(&error)?;
            Err(error.into())
        }
    }
}

impl<'a> Connection<'a> {
    fn new(server: &'a Server, socket: &'a TcpStream) -> io::Result<Self> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(server.timeout))?;
        socket.set_write_timeout(Some(server.timeout))?;
        let keepalive = TcpKeepalive::new().with_time(KEEPALIVE_TIME);
        SockRef::from(socket).set_tcp_keepalive(&keepalive)?;

        let frame_options = server.read_options.frame_options();
        let mut paddle_options = server.read_options.paddle_options();
        // A bad brpc call gets an error reply, and the calls after it are still answered.
        paddle_options.skip_bad_calls = true;
        let decoder = either::Decoder::with_options(paddle_options, frame_options);

        Ok(Self {
            server,
            socket,
            reader: Reader::new(Paced::new(socket, server.timeout), decoder),
        })
    }

    fn answer_calls(&mut self) -> Result<Ending> {
        let memory = &self.server.memory;
        let store = &self.server.store;
        loop {
            match self.reader.read_message_within(&memory.requests) {
                Ok(Some((request, memory_share))) => {
                    // The store changes only if the encoder will accept the reply.
                    let mut encoder = self.new_encoder();
                    let answer = store.answer(request, memory_share, &mut encoder, memory);
                    self.finish_call(answer)?;
                }
                Ok(None) => return Ok(Ending::Closed),
                Err(error) if is_timeout(&error) => self.review_pace()?,
                Err(error) if error.is_recoverable() => {
                    self.finish_call(Answer::failure(error.call_id(), &error))?;
                }
                Err(error) => return Ok(Ending::Undecodable(error)),
            }
        }
    }

    /// Sends the reply, and gets ready for the next request.
    fn finish_call(&mut self, answer: Answer) -> Result<()> {
        let reply = answer.reply();
        if self.wire() == Some(Wire::Brpc) {
            // Such a client drops the connection without a word, so the log should say why.
            brpc_size::warn_if_too_large(reply.outline(), &self.server.write_options);
        }
        send(self.server, self.socket, self.new_encoder(), reply)?;
        self.restart_pace();
        Ok(())
    }

    /// After a read has timed out, fails if the client is to be dropped.
    fn review_pace(&mut self) -> Result<()> {
        // Between two messages, a client may be silent for as long as it likes.
        if self.reader.decoder().is_idle() {
            self.restart_pace();
            return Ok(());
        }
        // This is the part of the server's budget that the unfinished request holds.
        let held_len = self.reader.claimed_len();
        self.reader.get_mut().review(held_len, &self.server.memory)
    }

    fn restart_pace(&mut self) {
        *self.reader.get_mut() = Paced::new(self.socket, self.server.timeout);
    }

    /// Tells the client why its input cannot be decoded, if its format allows that.
    fn close_with_error_reply(self, error: &varwire::Error) -> Result<()> {
        // A brpc reply must name the call that it answers, but a frame need not.
        let can_reply = error.call_id().is_some() || self.wire() == Some(Wire::Frame);
        if !can_reply {
            return Ok(());
        }

        let encoder = self.new_encoder();
        // What has arrived of the message is freed before the client is waited for.
        drop(self.reader);

        let answer = Answer::failure(error.call_id(), error);
        send(self.server, self.socket, encoder, answer.reply())?;
        linger(self.socket, self.server.timeout);
        Ok(())
    }

    /// The format that the client speaks, once that is known.
    fn wire(&self) -> Option<Wire> {
        self.reader.decoder().wire()
    }

    /// An encoder for the client's format. Each use gets a new one, so that an idle connection
    /// keeps none of its memory.
    fn new_encoder(&self) -> either::Encoder {
        let options = &self.server.write_options;
        let decoder = self.reader.decoder();
        decoder.encoder_with_options(options.paddle_options(), options.frame_options())
    }
}

/// Writes `reply`. Fails if the client reads it too slowly.
fn send(
    server: &Server,
    socket: &TcpStream,
    encoder: either::Encoder,
    reply: &Message,
) -> Result<()> {
    let held_len = held_len(reply);
    let mut writer = Writer::new(Paced::new(socket, server.timeout), encoder);
    let mut result = writer.write_message(reply);

    // After a timeout the writer keeps what it has not written, and a flush goes on from there.
    while result.as_ref().is_err_and(is_timeout) {
        writer.get_mut().review(held_len, &server.memory)?;
        result = writer.flush();
    }
    Ok(result?)
}

/// About how much memory `reply` keeps in use until it has been sent.
fn held_len(reply: &Message) -> u64 {
    let mut len = 0;
    for (name, variable) in reply.variables() {
        len += size_of_val(variable) as u64 + name.len() as u64;
        len += variable.byte_len() + variable.index_len();
    }
    len
}

/// Ends our side, and discards input until the client ends its own or `timeout` has passed. Closing
/// with unread input would reset the connection, and the client could lose the last reply.
fn linger(socket: &TcpStream, timeout: Duration) {
    let _ = socket.shutdown(Shutdown::Write);
    let _ = io::copy(&mut Timed::new(socket, timeout), &mut io::sink());
}
