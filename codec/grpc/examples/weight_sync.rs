//! After each step, a trainer pushes its bf16 weights to a serving process over gRPC, compressed.
//! Both run in this one program.

use std::error::Error;
use std::sync::{Arc, Mutex};

use varwire::frame::Compression;
use varwire::{Message, Scope, Variable, bf16};
use varwire_grpc::tonic::transport::{self, Endpoint, server::TcpIncoming};
use varwire_grpc::{Client, Options, Server};

// The weights take 16 MiB, which is four times what one gRPC message may hold.
const ROW_COUNT: u64 = 2048;
const COLUMN_COUNT: u64 = 4096;

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let served_model = Arc::new(Mutex::new(Scope::new()));
    let endpoint = start_server(served_model.clone())?;

    let options = Options::default().with_compression(Compression::Auto);
    let client = Client::with_options(endpoint.connect().await?, options);
    for step in 0..3 {
        let weights = weights_after(step)?;
        let update = Message::new("sync").with("w", weights.clone())?;
        client.call(&update).await?;

        assert!(*served_model.lock().unwrap().get("w")? == weights);
        println!("step {step}: {} bytes are in sync", weights.byte_len());
    }
    Ok(())
}

/// Starts a server that stores each update in `model`, and returns where it listens.
fn start_server(model: Arc<Mutex<Scope>>) -> Result<Endpoint, Box<dyn Error>> {
    let service = Server::new(move |update| store(model.clone(), update));
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse()?)?;
    let endpoint = Endpoint::new(format!("http://{}", incoming.local_addr()?))?;
    tokio::spawn(transport::Server::builder().serve_with_incoming(service, incoming));
    Ok(endpoint)
}

/// Stores an update, and returns an empty reply. A scope takes a message whole, so the model is
/// never half of one step and half of another.
async fn store(model: Arc<Mutex<Scope>>, update: Message) -> varwire::Result<Message> {
    let envelope = model.lock().unwrap().store(update)?;
    Ok(Message::from(envelope.reply()))
}

/// Stands in for training: small values that change with each step.
fn weights_after(step: u64) -> varwire::Result<Variable> {
    let values = (0..ROW_COUNT * COLUMN_COUNT)
        .map(|index| bf16::from_f32(0.02 * ((index + step) as f32).sin()))
        .collect();
    Variable::dense(&[ROW_COUNT, COLUMN_COUNT], values)
}
