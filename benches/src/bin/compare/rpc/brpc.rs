//! `rpc.large` and `rpc.sparse`: an echo call, Paddle to Paddle and varwire to varwire. Both servers
//! keep what they are sent, and both sides of each receive into memory that they have used before.

use anyhow::{Context, Result, ensure};
use tokio::net::{TcpListener, TcpStream};
use varwire::Scope;
use varwire::io::tokio::{Reader, Writer};
use varwire::paddle::brpc;
use varwire_benches::{Job, job, time, workloads};

use super::{Server, buffers, runtime};
use crate::peers::{json_of, oracle, seconds};
use crate::table::{ALTERNATIONS, Table};

pub fn run(table: &mut Table) -> Result<()> {
    for name in ["large", "sparse"] {
        if !table.wants(&format!("rpc.{name}")) {
            continue;
        }
        let port = std::net::TcpListener::bind("127.0.0.1:0")?
            .local_addr()?
            .port()
            .to_string();
        let (server, _paddle) = (
            Server::ours("brpc")?,
            Server::spawn(&mut oracle(&["serve", "--port", &port]))?,
        );
        let (mut call, mut ours, mut theirs) =
            (client(&server.address, name)?, f64::INFINITY, f64::INFINITY);
        for _ in 0..ALTERNATIONS {
            theirs = theirs.min(seconds(
                &json_of(oracle(&["bench", "--port", &port, "--only", name]))?[name]["call_ns"],
            )?);
            ours = ours.min(time(&mut call));
        }
        table.add_times(&format!("rpc.{name}"), ours, "Paddle", theirs);
    }
    Ok(())
}

fn client(address: &str, workload: &str) -> Result<Job<'static>> {
    let (runtime, mut request) = (runtime()?, workloads::message(workload)?);
    request.envelope_mut().recv = request
        .variables()
        .iter()
        .map(|(name, _)| name.clone())
        .collect();
    let socket = runtime.block_on(TcpStream::connect(address))?;
    socket.set_nodelay(true)?;
    let (source, sink) = socket.into_split();
    let (mut reader, mut writer) = (
        Reader::new(source, brpc::Decoder::new()),
        Writer::new(sink, brpc::Encoder::new()),
    );
    let mut call = move |is_checked: bool| {
        runtime.block_on(async {
            writer.write_message(&request).await?;
            let reply = reader.read_message().await?.context("the server hung up")?;
            ensure!(
                !is_checked || reply.variables() == request.variables(),
                "the reply differs"
            );
            buffers(reply).for_each(|buffer| reader.recycle(buffer));
            Ok(())
        })
    };
    (0..3).try_for_each(|_| call(true))?;
    Ok(job(move || call(false)))
}

pub async fn serve(listener: TcpListener) -> Result<()> {
    let (mut socket, mut scope) = (listener.accept().await?.0, Scope::new());
    socket.set_nodelay(true)?;
    let (source, sink) = socket.split();
    let (mut reader, mut writer) = (
        Reader::new(source, brpc::Decoder::new()),
        Writer::new(sink, brpc::Encoder::new()),
    );
    while let Some(request) = reader.read_message().await? {
        let (envelope, variables) = request.into_parts();
        for old in variables
            .into_iter()
            .filter_map(|(name, variable)| scope.insert(name, variable))
        {
            reader.recycle(old.into_parts().1);
        }
        writer.write_message(&scope.reply(&envelope)?).await?;
    }
    Ok(())
}
