//! `rpc.grpc`: 256 MiB one way through tonic, as a checked frame and as plain chunks of whichever size
//! is fastest. Both end up in memory that has been used before, and both get wide HTTP/2 windows.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut};
use futures_util::{FutureExt, stream};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tower::service_fn;
use varwire::{Buffer, Bytes, Message};
use varwire_benches::{cut, job, workloads};
use varwire_grpc::tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use varwire_grpc::tonic::transport::{self, Channel, Endpoint, server::TcpIncoming};
use varwire_grpc::tonic::{self, Request, Response, Status, Streaming};
use varwire_grpc::{Client, Receiver, Sender};

use super::{Server, buffers, runtime};
use crate::table::{Table, race};

const WINDOW_LEN: u32 = 8 << 20;
const MAX_FRAME_LEN: u32 = 1 << 20;

pub fn run(table: &mut Table) -> Result<()> {
    let (servers, runtime, mut message) = (
        [Server::ours("grpc")?, Server::ours("plain")?],
        runtime()?,
        workloads::message("huge")?,
    );
    let connect = |server: &Server| {
        anyhow::Ok(
            runtime.block_on(Endpoint::new(format!("http://{}", server.address))?.connect())?,
        )
    };
    let (client, plain, values) = (
        Client::new(connect(&servers[0])?),
        connect(&servers[1])?,
        message.variables()[0].1.storage().to_bytes(),
    );
    let (timed, crc) = (message.clone(), crc32fast::hash(&values).to_string());
    message.envelope_mut().name = "check".into();
    ensure!(
        runtime.block_on(client.call(&message))?.envelope().name == *crc,
        "the values changed"
    );
    ensure!(
        runtime.block_on(send_plain(&plain, "/check", cut(&values, 1 << 20)))? == crc,
        "the plain bytes changed"
    );

    let [a, b, c] = [64 << 10, 256 << 10, 1 << 20].map(|len| {
        let (chunks, runtime, plain) = (cut(&values, len), &runtime, &plain);
        job(move || runtime.block_on(send_plain(plain, "/time", chunks.clone())))
    });
    let [ours, a, b, c] = race([job(|| runtime.block_on(client.call(&timed))), a, b, c]);
    table.add_times("rpc.grpc", ours, "plain chunks", a.min(b).min(c));
    Ok(())
}

async fn send_plain(channel: &Channel, path: &str, chunks: Vec<Bytes>) -> Result<Bytes> {
    let mut grpc = tonic::client::Grpc::new(channel.clone());
    grpc.ready().await?;
    Ok(grpc
        .client_streaming(Request::new(stream::iter(chunks)), path.parse()?, Plain)
        .await?
        .into_inner())
}

pub async fn serve(listener: TcpListener, is_framed: bool) -> Result<()> {
    let (incoming, memory) = (
        TcpIncoming::from(listener).with_nodelay(Some(true)),
        Arc::new(Mutex::new(Buffer::zeroed(256 << 20)?)),
    );
    let server = transport::Server::builder()
        .initial_stream_window_size(WINDOW_LEN)
        .initial_connection_window_size(WINDOW_LEN)
        .max_frame_size(MAX_FRAME_LEN);
    if is_framed {
        let service = varwire_grpc::Server::streaming(move |sender, receiver| {
            take_frame(sender, receiver, memory.clone())
        });
        return Ok(server.serve_with_incoming(service, incoming).await?);
    }
    let service = service_fn(move |request: http::Request<tonic::body::Body>| {
        let (memory, is_checked) = (memory.clone(), request.uri().path() == "/check");
        let method = service_fn(move |chunks| take_plain(chunks, memory.clone(), is_checked));
        async move {
            tonic::server::Grpc::new(Plain)
                .client_streaming(method, request)
                .await
        }
        .map(Ok::<_, Infallible>)
    });
    Ok(server.serve_with_incoming(service, incoming).await?)
}

fn answer(values: &[u8], is_checked: bool) -> String {
    if is_checked {
        crc32fast::hash(values).to_string()
    } else {
        String::new()
    }
}

async fn take_frame(
    mut sender: Sender,
    mut receiver: Receiver,
    memory: Arc<Mutex<Buffer>>,
) -> Result<()> {
    let mut memory = memory.lock().await;
    receiver.recycle(std::mem::take(&mut memory));
    let message = receiver.read_message().await?.context("no message")?;
    let is_checked = message.envelope().name == "check";
    *memory = buffers(message).next().context("no values")?;
    Ok(sender
        .write_message(&Message::new(answer(&memory, is_checked)))
        .await?)
}

async fn take_plain(
    request: Request<Streaming<Bytes>>,
    memory: Arc<Mutex<Buffer>>,
    is_checked: bool,
) -> Result<Response<Bytes>, Status> {
    let (mut memory, mut chunks) = (memory.lock().await, request.into_inner());
    let mut room = memory
        .make_mut()
        .map_err(|error| varwire_grpc::status(&error))?;
    while let Some(chunk) = chunks.message().await? {
        room.put_slice(&chunk);
    }
    Ok(Response::new(answer(&memory, is_checked).into()))
}

/// A gRPC message is its bytes, with not even protobuf around them.
struct Plain;

impl Codec for Plain {
    type Encode = Bytes;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, chunk: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&chunk);
        Ok(())
    }
}

impl Decoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, chunk: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(chunk.copy_to_bytes(chunk.remaining())))
    }
}
