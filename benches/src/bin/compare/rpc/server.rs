//! Starts and ends the server processes of the `rpc.*` rows.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result};
use clap::ValueEnum;

use crate::peers::this_program;

/// Binding this address makes the kernel pick a free port on loopback.
pub const ANY_LOCAL_PORT: &str = "127.0.0.1:0";

/// Once a server is ready, it prints a line of this and its address. The oracle does so too.
pub const GREETING: &str = "listening on ";

/// A server's process, which is ended when this is dropped.
pub struct Server {
    process: Child,
    pub address: String,
}

/// The servers that this program can be.
#[derive(Clone, Copy, ValueEnum)]
pub enum ServerKind {
    /// Echoes bytes that it does not look at.
    Bare,
    /// Echoes variables on Paddle's wire.
    Brpc,
    /// Takes frames and bare bytes on one socket.
    Tcp,
    /// Takes frames over gRPC.
    Grpc,
    /// Takes plain chunks of bytes over gRPC.
    Plain,
}

impl Server {
    /// Starts this program again as a server, and waits until it listens.
    pub fn start(kind: ServerKind) -> Result<Self> {
        let argument = kind.to_possible_value().context("the kind has no name")?;
        Self::spawn(this_program(&["--serve", argument.get_name()])?)
    }

    /// Starts a command that is a server, and waits until it listens.
    pub fn spawn(mut command: Command) -> Result<Self> {
        // The server exists before its address is known, so that an error below ends the process.
        let mut server = Self {
            process: command.stdout(Stdio::piped()).spawn()?,
            address: String::new(),
        };

        let output = server.process.stdout.as_mut().context("no pipe")?;
        let mut lines = BufReader::new(output).lines();
        let first_line = lines.next().context("the server ended")??;
        server.address = first_line.replace(GREETING, "");
        Ok(server)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // The server may have ended already, and nothing can be done about any other failure.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
