//! A trainer pushes its bf16 weights to a serving process over gRPC, compressed, after each step.

use std::sync::{Arc, Mutex};

use varwire::frame::Compression;
use varwire::{Message, Scope, Variable, bf16};
use varwire_grpc::tonic::transport::{self, Endpoint, server::TcpIncoming};
use varwire_grpc::{Client, Options, Server};

/// 16 MiB: four times what one gRPC message may hold.
fn weights(step: u32) -> varwire::Result<Variable> {
    let value = |at: u32| bf16::from_f32(0.02 * ((at + step) as f32).sin());
    Variable::dense(&[2048, 4096], (0..2048 * 4096).map(value).collect())
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let serving = Arc::new(Mutex::new(Scope::new()));
    let scope = serving.clone();
    // A scope takes a message whole, so the model is never half of one step and half of another.
    let service = Server::new(move |update| {
        let stored = scope.lock().unwrap().store(update);
        async { stored.map(|request| Message::from(request.reply())) }
    });
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let endpoint = Endpoint::new(format!("http://{}", incoming.local_addr()?))?;
    tokio::spawn(transport::Server::builder().serve_with_incoming(service, incoming));

    let mut options = Options::default();
    options.encode.compression = Compression::Auto;
    let client = Client::with_options(endpoint.connect().await?, options);
    for step in 0..3 {
        let trained = weights(step)?;
        client
            .call(&Message::new("sync").with("w", trained.clone())?)
            .await?;
        assert!(*serving.lock().unwrap().get("w")? == trained);
        println!("step {step}: {} bytes are in sync", trained.byte_len());
    }
    Ok(())
}
