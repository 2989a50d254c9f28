//! A tokio parameter server for Paddle and varwire clients alike. A message named `descend` applies
//! each gradient `NAME@GRAD` to the table `NAME`; any other stores its variables.
//!
//! Requests share one budget of memory, and a bad brpc call fails alone. Beware that a stock Paddle
//! client aborts on any error reply.

use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use varwire::io::Budget;
use varwire::io::tokio::{Reader, Writer};
use varwire::paddle::{self, brpc};
use varwire::{Decoder, Encoder, Message, Result, Scope, Variable, either, frame};

const LEARNING_RATE: f64 = 0.5;

/// For the requests in flight. The tables are the application's own, and come on top.
const BUDGET_LEN: u64 = 1 << 30;

/// A client that is slow with a message cannot keep its share of the budget beyond two of these.
const TIMEOUT: Duration = Duration::from_secs(30);

fn answer(scope: &mut Scope, request: Message) -> Result<Message> {
    if request.envelope().name != "descend" {
        let request = scope.store(request)?;
        return scope.reply(&request);
    }
    // Every gradient is checked before the first is applied, so that a bad step changes nothing.
    for (name, gradient) in request.variables() {
        scope
            .get(name.trim_end_matches("@GRAD"))?
            .check_add(gradient)?;
    }
    for (name, gradient) in request.variables() {
        scope
            .get_mut(name.trim_end_matches("@GRAD"))?
            .add_scaled(gradient, -LEARNING_RATE)?;
    }
    scope.reply(request.envelope())
}

async fn converse(mut socket: TcpStream, scope: Arc<Mutex<Scope>>, budget: Budget) -> Result<()> {
    socket.set_nodelay(true)?;
    let (source, sink) = socket.split();
    let mut options = paddle::DecodeOptions::default();
    options.skip_bad_calls = true;
    let decoder = either::Decoder::with_options(options, frame::DecodeOptions::default());
    let mut writer = Writer::new(sink, decoder.encoder());
    let mut reader = Reader::new(source, decoder);
    loop {
        let was_idle = reader.decoder().is_idle();
        let (reply, _share) = match timeout(TIMEOUT, reader.read_message_within(&budget)).await {
            // A Paddle client keeps its connection for good, so only time inside a message counts.
            Err(_) if was_idle => continue,
            Err(elapsed) => return Err(io::Error::from(elapsed).into()),
            Ok(Ok(None)) => return Ok(()),
            Ok(Ok(Some((request, share)))) => {
                let call_id = request.envelope().call_id;
                let reply = answer(&mut scope.lock().unwrap(), request);
                (
                    reply.unwrap_or_else(|error| Message::error_reply(call_id, &error)),
                    Some(share),
                )
            }
            Ok(Err(error)) if error.is_recoverable() => {
                (Message::error_reply(error.call_id(), &error), None)
            }
            Ok(Err(error)) => return Err(error),
        };
        timeout(TIMEOUT, writer.write_message(&reply))
            .await
            .map_err(io::Error::from)??;
    }
}

/// Serves each connection as a task. One that sends bad bytes loses only itself.
pub async fn serve(listener: TcpListener) -> Result<()> {
    let scope = Arc::default();
    let budget = Budget::new(BUDGET_LEN, 0);
    loop {
        tokio::spawn(converse(
            listener.accept().await?.0,
            Arc::clone(&scope),
            budget.clone(),
        ));
    }
}

async fn call(
    mut socket: TcpStream,
    encoder: impl Encoder,
    decoder: impl Decoder,
    request: &Message,
) -> Result<Message> {
    Writer::new(&mut socket, encoder)
        .write_message(request)
        .await?;
    Ok(Reader::new(socket, decoder)
        .read_message()
        .await?
        .expect("the server hung up"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(serve(listener));

    let table = Message::new("init").with("emb", Variable::dense(&[4, 2], vec![1f32; 8])?)?;
    call(
        TcpStream::connect(address).await?,
        frame::Encoder::new(),
        frame::Decoder::new(),
        &table,
    )
    .await?;

    let mut worker = Scope::new();
    worker.insert(
        "emb@GRAD",
        Variable::dense(&[2, 2], vec![2f32, 4.0, 1.0, 1.0])?.with_rows(4, vec![3, 0])?,
    );
    let step = worker.message("descend", &["emb@GRAD"], &["emb"])?;
    worker.declare("emb");
    worker.fill(
        call(
            TcpStream::connect(address).await?,
            brpc::Encoder::new(),
            brpc::Decoder::new(),
            &step,
        )
        .await?,
    )?;

    let emb = worker.get("emb")?.values::<f32>()?;
    assert_eq!(*emb, [0.5, 0.5, 1.0, 1.0, 1.0, 1.0, 0.0, -1.0]);
    println!("emb = {emb:?}");
    Ok(())
}
