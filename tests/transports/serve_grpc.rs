//! Starts a gRPC server on loopback.

use varwire_grpc::Server;
use varwire_grpc::tonic::transport::{self, Channel, Endpoint, server::TcpIncoming};

/// A channel to `service`, and its address.
pub async fn serve(service: Server) -> (Channel, String) {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap())
        .unwrap()
        .with_nodelay(Some(true));
    let address = incoming.local_addr().unwrap().to_string();
    tokio::spawn(transport::Server::builder().serve_with_incoming(service, incoming));
    (
        Endpoint::new(format!("http://{address}"))
            .unwrap()
            .connect()
            .await
            .unwrap(),
        address,
    )
}
