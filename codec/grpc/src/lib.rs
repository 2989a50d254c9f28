//! Streams varwire frames over gRPC, with tonic.
//!
//! gRPC limits each of its messages to 4 MiB by default. So a [`Sender`] cuts its frames into
//! *chunks* that stay under that limit, and a [`Receiver`] decodes the chunks as they arrive. A
//! tensor of any size can pass this way, and a sender waits for a slow receiver.
//!
//! The service is `varwire.v1.Tensors`, which `format-spec/proto/varwire.proto` defines. Its one
//! method streams chunks in both directions. One use of that method is a *call*.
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
//! let client = Client::new(endpoint.connect().await?);
//! let request = Message::new("push").with("w", Variable::dense(&[2], vec![1f32, 2.0])?)?;
//! let reply = client.call(&request).await?;
//! assert_eq!(reply, request);
//! # Ok(()) }
//! ```

mod caller;
mod client;
mod deadline;
mod options;
mod proto;
mod receiver;
mod sender;
mod server;
mod status;

pub use client::Client;
pub use options::Options;
pub use receiver::{Incoming, Receiver};
pub use sender::Sender;
pub use server::Server;
pub use status::status;
pub use tonic;
