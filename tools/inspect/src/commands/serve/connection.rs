//! One client's calls, in turn.

use std::io;
use std::net::{Shutdown, TcpStream};
use std::time::Duration;

use anyhow::Result;
use socket2::{SockRef, TcpKeepalive};
use varwire::either::{self, Wire};
use varwire::io::{Reader, Writer};
use varwire::{Decoder, Limits, Message};

use super::Server;
use super::pace::{MAX_PERIODS, Paced};
use super::store::Answer;
use crate::files::WriteOptions;
use crate::timeout::{Timed, is_timeout};

/// As much as Paddle's wire can carry in a header.
const DEFAULT_MAX_INDEX_LEN: u64 = 64 << 20;

/// An idle connection is probed after this long, so that one whose peer has vanished frees its slot.
const KEEPALIVE_TIME: Duration = Duration::from_secs(60);

struct Connection<'a> {
    server: &'a Server,
    socket: &'a TcpStream,
    reader: Reader<Paced<'a>, either::Decoder>,
}

/// Answers calls until the client closes the connection, or must be dropped.
pub fn converse(server: &Server, socket: &TcpStream) -> Result<()> {
    let timeout = server.args.timeout;
    socket.set_nodelay(true)?;
    socket.set_read_timeout(Some(timeout))?;
    socket.set_write_timeout(Some(timeout))?;
    SockRef::from(socket).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE_TIME))?;

    let reader = Reader::new(Paced::new(socket, timeout), decoder(server));
    let mut connection = Connection {
        server,
        socket,
        reader,
    };
    let Some(error) = connection.answer_calls()? else {
        return Ok(());
    };
    if error.call_id().is_some() || connection.reader.decoder().wire() == Some(Wire::Frame) {
        let encoder = connection.encoder();
        // What has arrived of the message is freed before the client is waited for.
        drop(connection);
        send(
            server,
            socket,
            encoder,
            Answer::failure(error.call_id(), &error).reply(),
        )?;
        linger(socket, timeout);
    }
    Err(error.into())
}

fn decoder(server: &Server) -> either::Decoder {
    let mut defaults = Limits::default();
    defaults.max_index_len = DEFAULT_MAX_INDEX_LEN;
    let mut limits = server.args.decode.limits_from(defaults);
    limits.max_values_len = limits.max_values_len.min(server.memory.max_stored_len);

    let mut paddle = server.args.decode.paddle();
    paddle.limits = limits;
    paddle.skip_bad_calls = true;
    let mut frame = server.args.decode.frame();
    frame.limits = limits;
    either::Decoder::with_options(paddle, frame)
}

impl Connection<'_> {
    /// Returns the error after which the input cannot be decoded any further, if there is one.
    fn answer_calls(&mut self) -> Result<Option<varwire::Error>> {
        let Server {
            args,
            memory,
            store,
        } = self.server;
        // By then, every reply that was being sent when a call began to wait has ended.
        let patience = args.timeout.saturating_mul(MAX_PERIODS + 2);
        loop {
            let answer = match self.reader.read_message_within(&memory.requests) {
                Ok(None) => return Ok(None),
                Ok(Some((request, share))) => {
                    Some(store.answer(request, share, &mut self.encoder(), memory, patience))
                }
                Err(error) if is_timeout(&error) && self.reader.decoder().is_idle() => None,
                Err(error) if is_timeout(&error) => {
                    let held_len = self.reader.claimed_len();
                    self.reader.get_mut().review(held_len, memory.is_short())?;
                    continue;
                }
                Err(error) if error.is_recoverable() => {
                    Some(Answer::failure(error.call_id(), &error))
                }
                Err(error) => return Ok(Some(error)),
            };
            if let Some(answer) = answer {
                if self.reader.decoder().wire() == Some(Wire::Brpc) {
                    self.write_options()
                        .warn_if_too_large_for_brpc(answer.reply());
                }
                send(self.server, self.socket, self.encoder(), answer.reply())?;
            }
            *self.reader.get_mut() = Paced::new(self.socket, args.timeout);
        }
    }

    /// A new one for each use, so that an idle connection keeps none of its memory.
    fn encoder(&self) -> either::Encoder {
        let options = self.write_options();
        self.reader
            .decoder()
            .encoder_with_options(options.paddle(), options.frame())
    }

    fn write_options(&self) -> WriteOptions {
        let args = &self.server.args;
        WriteOptions {
            limits: args.decode.limits(),
            any_dtype: args.any_dtype,
            ..Default::default()
        }
    }
}

fn send(
    server: &Server,
    socket: &TcpStream,
    encoder: either::Encoder,
    reply: &Message,
) -> Result<()> {
    let mut held_len = 0;
    for (name, variable) in reply.variables() {
        held_len += size_of_val(variable) as u64 + name.len() as u64;
        held_len += variable.byte_len() + variable.index_len();
    }
    let mut writer = Writer::new(Paced::new(socket, server.args.timeout), encoder);
    let mut written = writer.write_message(reply);
    while written.as_ref().is_err_and(is_timeout) {
        writer
            .get_mut()
            .review(held_len, server.memory.is_short())?;
        written = writer.flush();
    }
    Ok(written?)
}

/// Closing with unread input resets the connection, and the client could lose the last reply.
fn linger(socket: &TcpStream, timeout: Duration) {
    let _ = socket.shutdown(Shutdown::Write);
    let _ = io::copy(&mut Timed::new(socket, timeout), &mut io::sink());
}
