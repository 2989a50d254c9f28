//! The `rpc.*` rows, on loopback. Each server is this program again, in a process of its own.

mod brpc;
mod grpc;
mod tcp;

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use varwire::{Buffer, Message};

use crate::table::Table;

pub fn run(table: &mut Table) -> Result<()> {
    brpc::run(table)?;
    if table.wants("rpc.tcp") {
        tcp::run(table)?;
    }
    if table.wants("rpc.grpc") {
        grpc::run(table)?;
    }
    Ok(())
}

/// Runs the server of this kind until the process is ended.
pub fn serve(kind: &str) -> Result<()> {
    runtime()?.block_on(async {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        println!("listening on {}", listener.local_addr()?);
        match kind {
            "brpc" => brpc::serve(listener).await,
            "tcp" => tcp::serve(listener).await,
            _ => grpc::serve(listener, kind == "grpc").await,
        }
    })
}

fn runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// The memory of a message's values, to be used again.
fn buffers(message: Message) -> impl Iterator<Item = Buffer> {
    message
        .into_parts()
        .1
        .into_iter()
        .map(|(_, variable)| variable.into_parts().1)
}

/// A process that has said where it listens. It is ended when this is dropped.
struct Server {
    child: Child,
    address: String,
}

impl Server {
    fn ours(kind: &str) -> Result<Self> {
        Self::spawn(Command::new(std::env::current_exe()?).args(["--serve", kind]))
    }

    fn spawn(command: &mut Command) -> Result<Self> {
        let mut server = Self {
            child: command.stdout(Stdio::piped()).spawn()?,
            address: String::new(),
        };
        let line = BufReader::new(server.child.stdout.as_mut().context("no pipe")?)
            .lines()
            .next();
        server.address = line
            .context("the server ended")??
            .replace("listening on ", "");
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
