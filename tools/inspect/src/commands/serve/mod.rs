//! `varwire serve`: a thread for each connection, and one store for all of them.

mod store;

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, PoisonError};
use std::{thread, time::Duration};

use anyhow::{Context, Result, bail};
use varwire::either::{self, Wire};
use varwire::io::{Reader, Writer, resolve};
use varwire::{Decoder, ErrorKind, Message};

use crate::files::{ReadArgs, WriteOptions, stdout};
use crate::text::notice;
use crate::timeout::{Timed, is_timeout, parse_seconds};
use store::Store;

/// Run a peer for testing transports
///
/// It takes brpc and frames on one port, and answers in kind. It keeps the variables that it is sent,
/// and replies with those asked for. A message named `sum`
/// also adds its variables to `x0`.
#[derive(clap::Args)]
pub struct Args {
    /// Where to listen; port 0 takes a free one
    #[arg(long, value_name = "HOST:PORT", default_value = "127.0.0.1:0")]
    listen: String,
    /// Reply with dtypes and shapes that Paddle cannot receive; never use it with a Paddle client
    #[arg(long)]
    any_dtype: bool,
    /// Close new connections while this many are open
    #[arg(long, value_name = "COUNT", default_value_t = 256)]
    max_connections: usize,
    /// Refuse a message that would leave more than this stored
    #[arg(long, value_name = "BYTES", default_value_t = 4 << 30)]
    max_stored: u64,
    /// Drop a client that makes no progress for this long inside a message
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,
    #[command(flatten)]
    read: ReadArgs,
}

struct Server {
    args: Args,
    store: Mutex<Store>,
}

pub fn run(args: Args) -> Result<()> {
    let listener = TcpListener::bind(&resolve(&args.listen)?[..])
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    let mut out = stdout();
    writeln!(out, "listening on {}", listener.local_addr()?)?;
    out.flush()?;

    let server = Arc::new(Server { store: Mutex::new(Store::new(args.max_stored)), args });
    loop {
        if let Err(error) = listener.accept().and_then(|(socket, _)| spawn(&server, socket)) {
            notice(format_args!("cannot take a connection: {error}"));
            // The usual cause is a lack of descriptors, which retrying at once would not cure.
            thread::sleep(Duration::from_millis(10));
        }
    }
}

fn spawn(server: &Arc<Server>, socket: TcpStream) -> io::Result<()> {
    let open = Arc::strong_count(server) - 1;
    if open >= server.args.max_connections {
        return Err(io::Error::other(format!("{open} are open; see --max-connections")));
    }
    let (server, peer) = (Arc::clone(server), socket.peer_addr());
    let thread = thread::Builder::new().spawn(move || {
        if let (Err(error), Ok(peer)) = (server.converse(&socket), peer) {
            notice(format_args!("dropped {peer}: {error:#}"));
        }
        // The slot is free by the time the client sees its connection close.
        drop(server);
    });
    thread.map(drop)
}

impl Server {
    fn converse(&self, socket: &TcpStream) -> Result<()> {
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(self.args.timeout))?;
        socket.set_write_timeout(Some(self.args.timeout))?;
        let (mut paddle, mut frame) = (self.args.read.paddle(), self.args.read.frame());
        let write = WriteOptions {
            limits: paddle.limits,
            any_dtype: self.args.any_dtype,
            ..Default::default()
        };
        paddle.limits.max_values_len = paddle.limits.max_values_len.min(self.args.max_stored);
        frame.limits = paddle.limits;
        let decoder = either::Decoder::with_options(paddle, frame);
        let [encoder, mut trial] =
            [(); 2].map(|()| decoder.encoder_with_options(write.paddle(), write.frame()));
        let (mut reader, mut writer) = (Reader::new(socket, decoder), Writer::new(socket, encoder));
        loop {
            let reply = match reader.read_message() {
                Ok(None) => return Ok(()),
                Ok(Some(request)) => {
                    let mut store = self.store.lock().unwrap_or_else(PoisonError::into_inner);
                    store.answer(request, &mut trial)
                }
                Err(error) if is_timeout(&error) && reader.decoder().is_idle() => continue,
                Err(error) if is_timeout(&error) => bail!("it stalled inside a message"),
                Err(error) if matches!(error.kind(), ErrorKind::UnknownMethod { .. }) => {
                    Message::error_reply(error.call_id(), &error)
                }
                Err(error) => {
                    if error.call_id().is_some() || reader.decoder().wire() == Some(Wire::Frame) {
                        writer.write_message(&Message::error_reply(error.call_id(), &error))?;
                        self.linger(socket);
                    }
                    return Err(error.into());
                }
            };
            if reader.decoder().wire() == Some(Wire::Brpc) {
                write.warn_if_too_large_for_brpc(&reply);
            }
            writer.write_message(&reply)?;
        }
    }

    /// Closing with unread input resets the connection, and the client could lose the last reply.
    fn linger(&self, socket: &TcpStream) {
        let _ = socket.shutdown(Shutdown::Write);
        let _ = io::copy(&mut Timed::new(socket, self.args.timeout), &mut io::sink());
    }
}
