//! A server holds the tensor `x0`. A client sends it `x1`, and gets their sum back. They speak
//! Paddle's wire format, brpc, over a blocking socket.

use std::net::{TcpListener, TcpStream};

use varwire::io::{Reader, Writer};
use varwire::paddle::brpc;
use varwire::{Result, Scope, Variable};

fn main() -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let socket = TcpStream::connect(listener.local_addr()?)?;
    std::thread::spawn(move || serve(&listener).expect("the server failed"));

    // A scope holds variables by name. It takes from a reply only the names that it knows, so `x0`
    // is declared although it has no value yet.
    let mut scope = Scope::new();
    scope.insert("x1", counting_matrix()?);
    scope.declare("x0");

    // The request is named "sum". It carries `x1`, and asks for `x0`.
    let request = scope.message("sum", &["x1"], &["x0"])?;
    let mut writer = Writer::new(&socket, brpc::Encoder::new());
    writer.write_message(&request)?;

    let mut reader = Reader::new(&socket, brpc::Decoder::new());
    let reply = reader.read_message()?.expect("the server hung up");
    scope.fill(reply)?;

    let sum = scope.get("x0")?.values::<f32>()?;
    let expected: Vec<f32> = (0..100).map(|index| 2.0 * index as f32).collect();
    assert_eq!(*sum, expected);
    println!("x0 = {:?} .. {}", &sum[..4], sum[99]);
    Ok(())
}

/// Serves one client: adds every variable that it sends to `x0`, and replies with what it asks for.
fn serve(listener: &TcpListener) -> Result<()> {
    let mut scope = Scope::new();
    scope.insert("x0", counting_matrix()?);

    let (socket, _address) = listener.accept()?;
    let mut reader = Reader::new(&socket, brpc::Decoder::new());
    let mut writer = Writer::new(&socket, brpc::Encoder::new());
    while let Some(request) = reader.read_message()? {
        for (_name, variable) in request.variables() {
            scope.get_mut("x0")?.add(variable)?;
        }
        let reply = scope.reply(request.envelope())?;
        writer.write_message(&reply)?;
    }
    Ok(())
}

/// A matrix of 10 by 10, whose elements count from 0 to 99.
fn counting_matrix() -> Result<Variable> {
    let values = (0..100).map(|index| index as f32).collect();
    Variable::dense(&[10, 10], values)
}
