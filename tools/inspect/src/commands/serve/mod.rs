//! `varwire serve`: a thread for each connection, and one store and one budget for all of them.

mod connection;
mod memory;
mod pace;
mod store;

use std::io::{self, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::{thread, time::Duration};

use anyhow::{Context, Result};
use varwire::io::resolve;

use crate::allocator;
use crate::files::{DecodeArgs, stdout};
use crate::text::{self, notice};
use crate::timeout::parse_seconds;
use memory::Memory;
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
    /// Refuse a message that would leave more than this stored [default: 4 GiB, or a third of --max-memory if that is less]
    #[arg(long, value_name = "BYTES")]
    max_stored: Option<u64>,
    /// The budget for stored variables, requests and replies together; calls wait while it is short [default: three times --max-stored]
    #[arg(long, value_name = "BYTES")]
    max_memory: Option<u64>,
    /// Drop a client that makes next to no progress for this long inside a message
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,
    #[command(flatten)]
    decode: DecodeArgs,
}

struct Server {
    args: Args,
    memory: Memory,
    store: Store,
}

pub fn run(args: Args) -> Result<()> {
    let memory = Memory::new(args.max_stored, args.max_memory)?;
    allocator::keep_little();
    let listener = TcpListener::bind(&resolve(&args.listen)?[..])
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    text::log_without_waiting().context("cannot start a thread")?;
    let mut out = stdout();
    writeln!(out, "listening on {}", listener.local_addr()?)?;
    out.flush()?;

    let server = Arc::new(Server {
        args,
        memory,
        store: Store::default(),
    });
    loop {
        if let Err(error) = listener
            .accept()
            .and_then(|(socket, _)| spawn(&server, socket))
        {
            notice(format_args!("cannot take a connection: {error}"));
            // The usual cause is a lack of descriptors, which retrying at once would not cure.
            thread::sleep(Duration::from_millis(10));
        }
    }
}

fn spawn(server: &Arc<Server>, socket: TcpStream) -> io::Result<()> {
    let open = Arc::strong_count(server) - 1;
    if open >= server.args.max_connections {
        return Err(io::Error::other(format!(
            "{open} are open; see --max-connections"
        )));
    }
    let (server, peer) = (Arc::clone(server), socket.peer_addr());
    let thread = thread::Builder::new().spawn(move || {
        if let (Err(error), Ok(peer)) = (connection::converse(&server, &socket), peer) {
            notice(format_args!("dropped {peer}: {error:#}"));
        }
        // The slot is free by the time the client sees its connection close.
        drop(server);
    });
    thread.map(drop)
}
