//! A server holds `x0`, a client sends `x1`, and the client gets their sum back, over Paddle's wire.

use std::net::{TcpListener, TcpStream};

use varwire::io::{Reader, Writer};
use varwire::paddle::brpc;
use varwire::{Result, Scope, Variable};

fn ramp() -> Result<Variable> {
    Variable::dense(&[10, 10], (0..100).map(|i| i as f32).collect())
}

fn serve(listener: &TcpListener) -> Result<()> {
    let mut scope = Scope::new();
    scope.insert("x0", ramp()?);

    let (socket, _) = listener.accept()?;
    let mut reader = Reader::new(&socket, brpc::Decoder::new());
    let mut writer = Writer::new(&socket, brpc::Encoder::new());
    while let Some(request) = reader.read_message()? {
        for (_, term) in request.variables() {
            scope.get_mut("x0")?.add(term)?;
        }
        writer.write_message(&scope.reply(request.envelope())?)?;
    }
    Ok(())
}

fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let socket = TcpStream::connect(listener.local_addr()?)?;
    std::thread::spawn(move || serve(&listener).expect("the server failed"));

    let mut scope = Scope::new();
    scope.insert("x1", ramp()?);
    scope.declare("x0");

    let request = scope.message("sum", &["x1"], &["x0"])?;
    Writer::new(&socket, brpc::Encoder::new()).write_message(&request)?;
    let reply = Reader::new(&socket, brpc::Decoder::new()).read_message()?;
    scope.fill(reply.expect("the server hung up"))?;

    let x0 = scope.get("x0")?.values::<f32>()?;
    assert!(x0.iter().copied().eq((0..100).map(|i| 2.0 * i as f32)));
    println!("x0 = {:?} .. {}", &x0[..4], x0[99]);
    Ok(())
}
