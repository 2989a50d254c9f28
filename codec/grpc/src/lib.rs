//! Streams varwire frames over gRPC, as the service `varwire.v1.Tensors` of
//! `format-spec/proto/varwire.proto`. A tensor of any size passes under gRPC's default limit of
//! 4 MiB, and a sender waits for a slow receiver.
//!
//! ```
//! use varwire_core::{Message, Result, Variable};
//! use varwire_grpc::tonic::transport::{self, Endpoint, server::TcpIncoming};
//! use varwire_grpc::{Client, Server};
//!
//! async fn echo(request: Message) -> Result<Message> {
//!     Ok(request)
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
//! let endpoint = Endpoint::new(format!("http://{}", incoming.local_addr()?))?;
//! tokio::spawn(transport::Server::builder().serve_with_incoming(Server::new(echo), incoming));
//!
//! let message = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! assert_eq!(Client::new(endpoint.connect().await?).call(&message).await?, message);
//! # Ok(()) }
//! ```

mod caller;
mod chunk;
mod client;
mod deadline;
mod server;
mod status;
mod streams;

pub use client::Client;
pub use server::Server;
pub use status::status;
pub use streams::{Incoming, Receiver, Sender};
pub use tonic;

const SERVICE: &str = "varwire.v1.Tensors";
const PATH: &str = "/varwire.v1.Tensors/Exchange";

type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Settings of a [`Client`] or a [`Server`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// How frames are written, such as with compression.
    pub encode: varwire_frame::EncodeOptions,
    /// How frames are read, such as within which limits.
    pub decode: varwire_frame::DecodeOptions,
    /// The most that one gRPC message takes, as a peer's limit counts it: with its protobuf tag and
    /// length. The default of 256 KiB stays in the cache through tonic's copies.
    pub max_chunk_len: usize,
    /// The most that a whole call may take, from its start to its last byte; by default no limit. A
    /// request's own timeout applies where it is shorter. A late call fails with `DeadlineExceeded`
    /// on both sides, and its handler is stopped.
    pub timeout: Option<std::time::Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            encode: Default::default(),
            decode: Default::default(),
            max_chunk_len: 256 << 10,
            timeout: None,
        }
    }
}
