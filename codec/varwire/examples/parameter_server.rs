//! A parameter server on tokio, for Paddle's clients and varwire's on the same port.
//!
//! A parameter server holds a model's tables, and workers send it their gradients. A message named
//! `descend` applies each gradient `NAME@GRAD` to the table `NAME`. Any other message stores its
//! variables as tables.
//!
//! All requests share one budget of memory, and a bad brpc call fails without harming the others on
//! its connection. Beware that a stock Paddle client aborts on any error reply.

use std::io;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::net::tcp::WriteHalf;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use varwire::io::Budget;
use varwire::io::tokio::{Reader, Writer};
use varwire::paddle::{self, brpc};
use varwire::{Decoder, Encoder, Message, Result, Scope, Variable, either, frame};

const LEARNING_RATE: f64 = 0.5;

/// The memory for the requests in flight. The tables are not counted in it.
const BUDGET_LEN: u64 = 1 << 30;

/// How long one read or write may take. A client that is slow with a request cannot keep its share
/// of the budget for more than two of these.
const TIMEOUT: Duration = Duration::from_secs(30);

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(serve(listener));

    // One client stores a table of 4 rows, in varwire's frame.
    let table = Variable::dense(&[4, 2], vec![1f32; 8])?;
    let init = Message::new("init").with("emb", table)?;
    call(address, frame::Encoder::new(), frame::Decoder::new(), &init).await?;

    // Another speaks Paddle's brpc. It sends a sparse gradient, which has only the rows 3 and 0 of
    // the 4, and asks for the table.
    let rows = Variable::dense(&[2, 2], vec![2f32, 4.0, 1.0, 1.0])?;
    let gradient = rows.with_rows(4, vec![3, 0])?;
    let mut worker = Scope::new();
    worker.insert("emb@GRAD", gradient);
    worker.declare("emb");
    let step = worker.message("descend", &["emb@GRAD"], &["emb"])?;
    let reply = call(address, brpc::Encoder::new(), brpc::Decoder::new(), &step).await?;
    worker.fill(reply)?;

    let table = worker.get("emb")?.values::<f32>()?;
    assert_eq!(*table, [0.5, 0.5, 1.0, 1.0, 1.0, 1.0, 0.0, -1.0]);
    println!("emb = {table:?}");
    Ok(())
}

/// Sends one request over a new connection, and returns the reply.
async fn call(
    address: SocketAddr,
    encoder: impl Encoder,
    decoder: impl Decoder,
    request: &Message,
) -> Result<Message> {
    let mut socket = TcpStream::connect(address).await?;
    let mut writer = Writer::new(&mut socket, encoder);
    writer.write_message(request).await?;

    let mut reader = Reader::new(&mut socket, decoder);
    let reply = reader.read_message().await?;
    Ok(reply.expect("the server hung up"))
}

/// Serves each connection as a task of its own, so bad bytes end only the one that sent them.
///
/// # Errors
/// Fails if the listener does.
pub async fn serve(listener: TcpListener) -> Result<()> {
    let tables = Arc::new(Mutex::new(Scope::new()));
    let budget = Budget::new(BUDGET_LEN, 0);
    loop {
        let (socket, _address) = listener.accept().await?;
        tokio::spawn(serve_connection(socket, tables.clone(), budget.clone()));
    }
}

/// Answers one client's requests, until it hangs up, stalls or sends bytes that cannot be skipped.
async fn serve_connection(
    mut socket: TcpStream,
    tables: Arc<Mutex<Scope>>,
    budget: Budget,
) -> Result<()> {
    socket.set_nodelay(true)?;
    let (source, sink) = socket.split();

    // The decoder tells the client's format from its first byte, and its encoder replies in that.
    let mut paddle_options = paddle::DecodeOptions::default();
    paddle_options.skip_bad_calls = true;
    let decoder = either::Decoder::with_options(paddle_options, frame::DecodeOptions::default());
    let mut writer = Writer::new(sink, decoder.encoder());
    let mut reader = Reader::new(source, decoder);

    loop {
        let was_idle = reader.decoder().is_idle();
        let outcome = match timeout(TIMEOUT, reader.read_message_within(&budget)).await {
            Ok(outcome) => outcome,
            // A Paddle client keeps its connection for good, so only time inside a message counts.
            Err(_) if was_idle => continue,
            Err(elapsed) => return Err(io::Error::from(elapsed).into()),
        };

        match outcome {
            Ok(Some((request, share))) => {
                let call_id = request.envelope().call_id;
                let reply = match answer(&mut tables.lock().unwrap(), request) {
                    Ok(reply) => reply,
                    Err(error) => Message::error_reply(call_id, &error),
                };
                send(&mut writer, &reply).await?;
                // The call is over, so its memory goes back to the budget.
                drop(share);
            }
            // The client has hung up between two requests.
            Ok(None) => return Ok(()),
            // The decoder has skipped a bad call, and can go on with the next.
            Err(error) if error.is_recoverable() => {
                let reply = Message::error_reply(error.call_id(), &error);
                send(&mut writer, &reply).await?;
            }
            Err(error) => return Err(error),
        }
    }
}

/// Writes a reply, and fails if the client takes too long to read it.
async fn send(writer: &mut Writer<WriteHalf<'_>, impl Encoder>, reply: &Message) -> Result<()> {
    match timeout(TIMEOUT, writer.write_message(reply)).await {
        Ok(outcome) => outcome,
        Err(elapsed) => Err(io::Error::from(elapsed).into()),
    }
}

/// Carries out a request, and returns a reply with the tables that it asks for.
fn answer(tables: &mut Scope, request: Message) -> Result<Message> {
    if request.envelope().name != "descend" {
        let envelope = tables.store(request)?;
        return tables.reply(&envelope);
    }

    // Every gradient is checked before the first is applied, so that a bad step changes nothing.
    for (name, gradient) in request.variables() {
        let table = tables.get(table_name(name))?;
        table.check_add(gradient)?;
    }
    for (name, gradient) in request.variables() {
        let table = tables.get_mut(table_name(name))?;
        table.add_scaled(gradient, -LEARNING_RATE)?;
    }
    tables.reply(request.envelope())
}

/// Paddle names the gradient of `emb` `emb@GRAD`.
fn table_name(gradient_name: &str) -> &str {
    gradient_name.trim_end_matches("@GRAD")
}
