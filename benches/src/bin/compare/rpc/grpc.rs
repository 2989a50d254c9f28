//! `rpc.grpc`: 256 MiB one way through tonic, as a frame with checksums and as plain chunks.
//!
//! Each side has a server of its own. Both servers have the same HTTP/2 settings, and put the
//! values into memory that they have used before.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::BufMut;
use futures_util::stream;
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tower::service_fn;
use varwire::{Buffer, Bytes, Message};
use varwire_benches::pieces::cut;
use varwire_benches::timing::job;
use varwire_benches::workloads::{HUGE_LEN, Workload, only_variable};
use varwire_grpc::tonic::transport::server::TcpIncoming;
use varwire_grpc::tonic::transport::{self, Channel, Endpoint};
use varwire_grpc::tonic::{self, Request, Response, Status, Streaming};
use varwire_grpc::{Client, Receiver, Sender};

use super::plain::Plain;
use super::server::{Server, ServerKind};
use super::{Purpose, into_values, new_runtime};
use crate::race::race_settings;
use crate::table::Table;

/// HTTP/2's flow-control window and its longest frame. The defaults would hold both sides back.
const WINDOW_LEN: u32 = 8 << 20;
const MAX_HTTP_FRAME_LEN: u32 = 1 << 20;

/// The plain side is timed with chunks of each of these lengths, and its fastest counts.
const CHUNK_LENS: [usize; 3] = [64 << 10, 256 << 10, 1 << 20];

/// A call asks for a checksum by the name of its message, or on the plain side by its path.
const CHECK_NAME: &str = "check";
const CHECK_PATH: &str = "/check";
const TIME_PATH: &str = "/time";

/// Where a server puts the values. It is kept from one call to the next.
type Memory = Arc<Mutex<Buffer>>;

pub fn run(table: &mut Table) -> Result<()> {
    let frame_server = Server::start(ServerKind::Grpc)?;
    let plain_server = Server::start(ServerKind::Plain)?;
    let runtime = &new_runtime()?;
    let client = Client::new(runtime.block_on(connect(&frame_server))?);
    let plain_channel = &runtime.block_on(connect(&plain_server))?;

    let message = Workload::Huge.message()?;
    let values = only_variable(&message).storage().to_bytes();
    let checksum = answer_for(Purpose::Check, &values);

    let mut checked_message = message.clone();
    checked_message.envelope_mut().name = CHECK_NAME.into();
    let reply = runtime.block_on(client.call(&checked_message))?;
    ensure!(reply.envelope().name == *checksum, "the values changed");

    let chunks = cut(&values, CHUNK_LENS[0]);
    let reply = runtime.block_on(send_plain(plain_channel, CHECK_PATH, chunks))?;
    ensure!(reply == checksum, "the plain bytes changed");

    let our_call = job(|| runtime.block_on(client.call(&message)));
    let mut plain_calls = Vec::new();
    for chunk_len in CHUNK_LENS {
        let chunks = cut(&values, chunk_len);
        plain_calls.push(job(move || {
            runtime.block_on(send_plain(plain_channel, TIME_PATH, chunks.clone()))
        }));
    }
    let times = race_settings(vec![our_call], plain_calls);
    table.add_times("rpc.grpc", times.ours, "plain chunks", times.theirs);
    Ok(())
}

async fn connect(server: &Server) -> Result<Channel> {
    let endpoint = Endpoint::new(format!("http://{}", server.address))?;
    Ok(endpoint.connect().await?)
}

/// Streams `chunks` to the plain server, and returns its answer.
async fn send_plain(channel: &Channel, path: &str, chunks: Vec<Bytes>) -> Result<Bytes> {
    let mut grpc = tonic::client::Grpc::new(channel.clone());
    grpc.ready().await?;
    let request = Request::new(stream::iter(chunks));
    let response = grpc.client_streaming(request, path.parse()?, Plain).await?;
    Ok(response.into_inner())
}

/// Runs varwire's server.
pub async fn serve_frames(listener: TcpListener) -> Result<()> {
    let memory = new_memory()?;
    let service = varwire_grpc::Server::streaming(move |sender, receiver| {
        receive_frame(sender, receiver, memory.clone())
    });
    let serving = http_server().serve_with_incoming(service, connections(listener));
    Ok(serving.await?)
}

/// Reads one frame, and replies with an empty message whose name is the answer.
async fn receive_frame(mut sender: Sender, mut receiver: Receiver, memory: Memory) -> Result<()> {
    // The receiver is given the memory, and hands it back as the message's values.
    let mut memory = memory.lock().await;
    receiver.recycle(std::mem::take(&mut memory));
    let message = receiver.read_message().await?.context("no message")?;
    let purpose = if message.envelope().name == CHECK_NAME {
        Purpose::Check
    } else {
        Purpose::Time
    };
    *memory = into_values(message)?;

    let reply = Message::new(answer_for(purpose, &memory));
    Ok(sender.write_message(&reply).await?)
}

/// Runs the plain server.
pub async fn serve_plain(listener: TcpListener) -> Result<()> {
    let memory = new_memory()?;
    let service = service_fn(move |request| route_plain(request, memory.clone()));
    let serving = http_server().serve_with_incoming(service, connections(listener));
    Ok(serving.await?)
}

/// Turns an HTTP request into a call of [`receive_plain`], as tonic's generated code would.
async fn route_plain(
    request: http::Request<tonic::body::Body>,
    memory: Memory,
) -> Result<http::Response<tonic::body::Body>, Infallible> {
    let purpose = if request.uri().path() == CHECK_PATH {
        Purpose::Check
    } else {
        Purpose::Time
    };
    let method = service_fn(move |chunks| receive_plain(chunks, memory.clone(), purpose));
    let mut grpc = tonic::server::Grpc::new(Plain);
    Ok(grpc.client_streaming(method, request).await)
}

/// Copies the chunks into memory, and replies with the answer.
async fn receive_plain(
    request: Request<Streaming<Bytes>>,
    memory: Memory,
    purpose: Purpose,
) -> Result<Response<Bytes>, Status> {
    let mut memory = memory.lock().await;
    let mut unfilled = memory
        .make_mut()
        .map_err(|error| varwire_grpc::status(&error))?;

    let mut chunks = request.into_inner();
    while let Some(chunk) = chunks.message().await? {
        unfilled.put_slice(&chunk);
    }
    Ok(Response::new(answer_for(purpose, &memory).into()))
}

fn answer_for(purpose: Purpose, values: &[u8]) -> String {
    match purpose {
        Purpose::Check => crc32fast::hash(values).to_string(),
        Purpose::Time => String::new(),
    }
}

fn new_memory() -> Result<Memory> {
    Ok(Arc::new(Mutex::new(Buffer::zeroed(HUGE_LEN)?)))
}

fn http_server() -> transport::Server {
    transport::Server::builder()
        .initial_stream_window_size(WINDOW_LEN)
        .initial_connection_window_size(WINDOW_LEN)
        .max_frame_size(MAX_HTTP_FRAME_LEN)
}

fn connections(listener: TcpListener) -> TcpIncoming {
    TcpIncoming::from(listener).with_nodelay(Some(true))
}
