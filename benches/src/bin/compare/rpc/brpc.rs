//! varwire's client and server for the echo calls, over tokio and brpc, Paddle's RPC protocol.
//!
//! As in Paddle, the server keeps the variables that it is sent, and both ends receive into memory
//! that they have used before.

use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use varwire::io::tokio::{Reader, Writer};
use varwire::paddle::brpc;
use varwire::{Bytes, Encoder, Message, Scope};
use varwire_benches::timing::{Job, job};
use varwire_benches::workloads::Workload;

use super::{Purpose, into_values, new_runtime, socket};

/// The server alternates between two buffers, so the third call is the first in which every buffer
/// is a reused one, as in the timed calls.
const CHECKED_CALL_COUNT: usize = 3;

/// The workload's message, asking for each of its variables back.
pub fn echo_request(workload: Workload) -> Result<Message> {
    let mut request = workload.message()?;
    let names = request.variables().iter().map(|(name, _)| name.clone());
    request.envelope_mut().recv = names.collect();
    Ok(request)
}

/// The bytes that a client sends for `request`.
pub fn encode(request: &Message) -> Result<Bytes> {
    Ok(brpc::Encoder::new().encode(request)?.into_bytes()?)
}

/// A job that sends `request`, a message of one variable, and reads the reply.
pub fn echo_call(
    address: &str,
    request: Message,
    socket_buffer_len: usize,
) -> Result<Job<'static>> {
    let runtime = new_runtime()?;
    let socket = socket::connect(address, socket_buffer_len)?;
    let socket = runtime.block_on(async { into_async(socket) })?;
    let (source, sink) = socket.into_split();
    let mut reader = Reader::new(source, brpc::Decoder::new());
    let mut writer = Writer::new(sink, brpc::Encoder::new());

    let mut call = move |purpose: Purpose| {
        runtime.block_on(async {
            writer.write_message(&request).await?;
            let reply = reader.read_message().await?.context("the server hung up")?;
            if purpose == Purpose::Check {
                let is_equal = reply.variables() == request.variables();
                ensure!(is_equal, "the reply differs");
            }
            reader.recycle(into_values(reply)?);
            Ok(())
        })
    };

    for _ in 0..CHECKED_CALL_COUNT {
        call(Purpose::Check)?;
    }
    Ok(job(move || call(Purpose::Time)))
}

/// Serves one client: stores the variables that it sends, and replies with those that it asks for.
pub async fn serve(listener: TcpListener) -> Result<()> {
    let mut socket = into_async(socket::accept(&listener)?)?;
    let (source, sink) = socket.split();
    let mut reader = Reader::new(source, brpc::Decoder::new());
    let mut writer = Writer::new(sink, brpc::Encoder::new());
    let mut scope = Scope::new();

    while let Some(request) = reader.read_message().await? {
        let (envelope, variables) = request.into_parts();
        for (name, variable) in variables {
            if let Some(replaced) = scope.insert(name, variable) {
                let (_description, values) = replaced.into_parts();
                reader.recycle(values);
            }
        }
        writer.write_message(&scope.reply(&envelope)?).await?;
    }
    Ok(())
}

fn into_async(socket: std::net::TcpStream) -> Result<TcpStream> {
    socket.set_nonblocking(true)?;
    Ok(TcpStream::from_std(socket)?)
}
