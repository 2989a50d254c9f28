//! A tokio parameter server for Paddle and varwire clients alike. A message named `descend` applies
//! each gradient `NAME@GRAD` to the table `NAME`; any other stores its variables.

use std::sync::{Arc, Mutex};

use tokio::net::{TcpListener, TcpStream};
use varwire::io::tokio::{Reader, Writer};
use varwire::paddle::brpc;
use varwire::{Decoder, Encoder, Message, Result, Scope, Variable, either, frame};

const LEARNING_RATE: f64 = 0.5;

fn answer(scope: &mut Scope, request: Message) -> Result<Message> {
    if request.envelope().name != "descend" {
        let request = scope.store(request)?;
        return scope.reply(&request);
    }
    for (name, gradient) in request.variables() {
        scope.get_mut(name.trim_end_matches("@GRAD"))?.add_scaled(gradient, -LEARNING_RATE)?;
    }
    scope.reply(request.envelope())
}

async fn converse(mut socket: TcpStream, scope: Arc<Mutex<Scope>>) -> Result<()> {
    socket.set_nodelay(true)?;
    let ((source, sink), decoder) = (socket.split(), either::Decoder::new());
    let (mut writer, mut reader) =
        (Writer::new(sink, decoder.encoder()), Reader::new(source, decoder));
    while let Some(request) = reader.read_message().await? {
        let call_id = request.envelope().call_id;
        let reply = answer(&mut scope.lock().unwrap(), request);
        writer
            .write_message(&reply.unwrap_or_else(|error| Message::error_reply(call_id, &error)))
            .await?;
    }
    Ok(())
}

/// Serves each connection as a task. One that sends bad bytes loses only itself.
pub async fn serve(listener: TcpListener) -> Result<()> {
    let scope = Arc::default();
    loop {
        tokio::spawn(converse(listener.accept().await?.0, Arc::clone(&scope)));
    }
}

async fn call(
    mut socket: TcpStream,
    encoder: impl Encoder,
    decoder: impl Decoder,
    request: &Message,
) -> Result<Message> {
    Writer::new(&mut socket, encoder).write_message(request).await?;
    Ok(Reader::new(socket, decoder).read_message().await?.expect("the server hung up"))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    tokio::spawn(serve(listener));

    let table = Message::new("init").with("emb", Variable::dense(&[4, 2], vec![1f32; 8])?)?;
    call(TcpStream::connect(address).await?, frame::Encoder::new(), frame::Decoder::new(), &table)
        .await?;

    let mut worker = Scope::new();
    worker.insert(
        "emb@GRAD",
        Variable::dense(&[2, 2], vec![2f32, 4.0, 1.0, 1.0])?.with_rows(4, vec![3, 0])?,
    );
    let step = worker.message("descend", &["emb@GRAD"], &["emb"])?;
    worker.declare("emb");
    worker.fill(
        call(TcpStream::connect(address).await?, brpc::Encoder::new(), brpc::Decoder::new(), &step)
            .await?,
    )?;

    let emb = worker.get("emb")?.values::<f32>()?;
    assert_eq!(*emb, [0.5, 0.5, 1.0, 1.0, 1.0, 1.0, 0.0, -1.0]);
    println!("emb = {emb:?}");
    Ok(())
}
