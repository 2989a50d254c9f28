//! `varwire serve`: a thread for each connection, and one store and one budget for all of them.

mod connection;
mod memory;
mod pace;
mod server;
mod store;

use std::io::{self, Write};
use std::net::TcpListener;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use varwire::Limits;
use varwire::io::resolve;

use crate::args::DecodeArgs;
use crate::malloc;
use crate::notice::{self, notice};
use crate::terminal::stdout;
use crate::timeout::parse_seconds;
use memory::Memory;
use server::Server;
use store::Store;

/// The default limit on the LoD offsets and row ids of a request. It is as much as Paddle's wire
/// can carry in a header.
const DEFAULT_MAX_INDEX_LEN: u64 = 64 << 20;

/// The pause after a connection could not be taken. The usual cause is a lack of descriptors, which
/// retrying at once would not cure.
const ACCEPT_PAUSE: Duration = Duration::from_millis(10);

/// Run a peer for testing transports
///
/// It takes brpc and frames on one port, and answers in kind. It keeps the variables that it is
/// sent, and replies with those asked for. A message named `sum` also adds its variables to `x0`.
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
    /// Refuse a message that would leave more than this stored [default: 4 GiB, or a third of
    /// --max-memory if that is less]
    #[arg(long, value_name = "BYTES")]
    max_stored: Option<u64>,
    /// The budget for stored variables, requests and replies together; calls wait while it is
    /// short [default: three times --max-stored]
    #[arg(long, value_name = "BYTES")]
    max_memory: Option<u64>,
    /// Drop a client that makes next to no progress for this long inside a message
    #[arg(long, value_name = "SECONDS", default_value = "30", value_parser = parse_seconds)]
    timeout: Duration,
    #[command(flatten)]
    decode: DecodeArgs,
}

pub fn run(args: &Args) -> Result<()> {
    let server = Arc::new(new_server(args)?);
    malloc::release_freed_memory_promptly();

    let addresses = resolve(&args.listen)?;
    let listener = TcpListener::bind(&addresses[..])
        .with_context(|| format!("cannot listen on {}", args.listen))?;
    notice::print_in_background().context("cannot start a thread")?;

    let mut out = stdout();
    writeln!(out, "listening on {}", listener.local_addr()?)?;
    out.flush()?;

    loop {
        if let Err(error) = accept(&listener, &server, args.max_connections) {
            notice(format_args!("cannot take a connection: {error}"));
            thread::sleep(ACCEPT_PAUSE);
        }
    }
}

fn new_server(args: &Args) -> Result<Server> {
    let memory = Memory::new(args.max_stored, args.max_memory)?;

    let default_limits = Limits::default().with_max_index_len(DEFAULT_MAX_INDEX_LEN);
    let mut limits = args.decode.limits_from(default_limits);
    // A request that could never be stored is refused before its values are read.
    limits.max_values_len = limits.max_values_len.min(memory.max_stored_len);
    let mut read_options = args.decode.read_options();
    read_options.limits = limits;

    let mut write_options = args.decode.write_options();
    write_options.limits = args.decode.limits_from(Limits::default());
    write_options.any_dtype = args.any_dtype;

    // By then, every reply that was being sent when a call began to wait has ended.
    let max_wait = args.timeout.saturating_mul(pace::MAX_PERIOD_COUNT + 2);

    Ok(Server {
        timeout: args.timeout,
        read_options,
        write_options,
        memory,
        store: Store::new(max_wait),
    })
}

/// Waits for the next connection, and starts a thread for it.
fn accept(listener: &TcpListener, server: &Arc<Server>, max_open_count: usize) -> io::Result<()> {
    let (socket, _) = listener.accept()?;

    // Each connection's thread holds one reference to the server, and this thread holds one more.
    let open_count = Arc::strong_count(server) - 1;
    if open_count >= max_open_count {
        let reason = format!("{open_count} are open; see --max-connections");
        return Err(io::Error::other(reason));
    }

    let server = Arc::clone(server);
    // This fails if the client has gone already, which is then not worth a notice.
    let peer = socket.peer_addr();
    thread::Builder::new().spawn(move || {
        if let Err(error) = connection::converse(&server, &socket)
            && let Ok(peer) = peer
        {
            notice(format_args!("dropped {peer}: {error:#}"));
        }
        // This goes before the socket, so the slot is free by the time the client sees its
        // connection close.
        drop(server);
    })?;
    Ok(())
}
