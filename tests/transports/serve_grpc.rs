//! Starts a gRPC server on loopback, and connects to one.

use varwire_grpc::Server;
use varwire_grpc::tonic::transport::server::TcpIncoming;
use varwire_grpc::tonic::transport::{self, Channel, Endpoint};

/// Serves `service` until the test's runtime ends. Returns its address, as `HOST:PORT`.
pub fn serve(service: Server) -> String {
    let any_port = "127.0.0.1:0".parse().unwrap();
    let incoming = TcpIncoming::bind(any_port)
        .unwrap()
        .with_nodelay(Some(true));
    let address = incoming.local_addr().unwrap().to_string();
    tokio::spawn(transport::Server::builder().serve_with_incoming(service, incoming));
    address
}

pub async fn connect(address: &str) -> Channel {
    let endpoint = Endpoint::new(format!("http://{address}")).unwrap();
    endpoint.connect().await.unwrap()
}

/// Serves `service`, and connects to it.
pub async fn channel_to(service: Server) -> Channel {
    connect(&serve(service)).await
}
