//! The `rpc.*` rows: calls over loopback, with the client and the server in separate processes.
//!
//! Each server but Paddle's is this program again, started with `--serve`.

mod bare;
mod brpc;
mod echo;
mod grpc;
mod plain;
mod server;
mod socket;
mod tcp;

use anyhow::{Context, Result};
use tokio::net::TcpListener;
use tokio::runtime::{Builder, Runtime};
use varwire::{Buffer, Message};

use crate::table::Table;
pub use server::ServerKind;

pub fn run(table: &mut Table) -> Result<()> {
    echo::run(table)?;
    if table.wants("rpc.tcp") {
        tcp::run(table)?;
    }
    if table.wants("rpc.grpc") {
        grpc::run(table)?;
    }
    Ok(())
}

/// Prints the address of a server of this kind, and then runs it.
pub fn serve(kind: ServerKind) -> Result<()> {
    new_runtime()?.block_on(async {
        let listener = TcpListener::bind(server::ANY_LOCAL_PORT).await?;
        println!("{}{}", server::GREETING, listener.local_addr()?);
        match kind {
            ServerKind::Bare => bare::serve(listener.into_std()?),
            ServerKind::Brpc => brpc::serve(listener.into_std()?).await,
            ServerKind::Tcp => tcp::serve(listener).await,
            ServerKind::Grpc => grpc::serve_frames(listener).await,
            ServerKind::Plain => grpc::serve_plain(listener).await,
        }
    })
}

/// A runtime on the calling thread, so that each end of a call uses one core.
fn new_runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Takes the memory out of a message of one variable, so that it can be used again.
fn into_values(message: Message) -> Result<Buffer> {
    let (_envelope, variables) = message.into_parts();
    let (_name, variable) = variables.into_iter().next().context("no values")?;
    let (_description, values) = variable.into_parts();
    Ok(values)
}

/// Why a transfer is made. It decides what the server of a one-way row answers.
#[derive(Clone, Copy, PartialEq)]
enum Purpose {
    /// The server answers with a checksum of the values, which shows that they arrived intact.
    Check,
    /// The server answers as soon as it has the values.
    Time,
}
