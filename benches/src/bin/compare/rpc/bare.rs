//! An echo call over bare, blocking sockets: no format, no runtime, and nothing but system calls.
//!
//! As in any call, the server has the whole request before it starts to reply. Both ends receive
//! into one buffer of huge pages, which they reuse.
//!
//! Which lengths of read, write and socket buffer are fastest depends on the machine, so there is
//! a connection for each of several settings.

use std::io::{ErrorKind, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread;

use anyhow::{Result, ensure};
use varwire::{Buffer, Bytes};
use varwire_benches::timing::{Job, job};

use super::socket::{self, read_number, write_number};

/// The most bytes that one read or write is given.
const STEP_LENS: [usize; 4] = [64 << 10, 256 << 10, 1 << 20, usize::MAX];

/// For each setting, a job that sends `request` and reads it back.
pub fn echo_calls(address: &str, request: &Bytes) -> Result<Vec<Job<'static>>> {
    let mut calls = Vec::new();
    for step_len in STEP_LENS {
        for buffer_len in socket::BUFFER_LENS {
            let mut socket = socket::connect(address, buffer_len)?;
            write_number(&mut socket, step_len)?;
            write_number(&mut socket, request.len())?;
            calls.push(echo_call(Connection { socket, step_len }, request.clone())?);
        }
    }
    Ok(calls)
}

fn echo_call(mut connection: Connection, request: Bytes) -> Result<Job<'static>> {
    let mut call = move |request: &[u8], reply: &mut Buffer| {
        connection.send(request)?;
        connection.receive(reply.make_mut()?)?;
        anyhow::Ok(())
    };

    let mut reply = Buffer::zeroed(request.len() as u64)?;
    call(&request, &mut reply)?;
    ensure!(reply[..] == request[..], "the bare reply differs");

    Ok(job(move || call(&request, &mut reply)))
}

/// Serves each connection on a thread of its own. Only one of them is ever busy.
pub fn serve(listener: TcpListener) -> Result<()> {
    loop {
        let socket = socket::accept(&listener)?;
        thread::spawn(move || echo(socket).expect("the bare server failed"));
    }
}

/// Sends each request back, until the client hangs up.
fn echo(mut socket: TcpStream) -> Result<()> {
    let step_len = read_number(&mut socket)?;
    let request_len = read_number(&mut socket)?;
    let mut connection = Connection { socket, step_len };
    let mut buffer = Buffer::zeroed(request_len as u64)?;
    let request = buffer.make_mut()?;

    loop {
        match connection.receive(request) {
            Ok(()) => connection.send(request)?,
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error.into()),
        }
    }
}

/// A socket that is read and written in steps.
struct Connection {
    socket: TcpStream,
    step_len: usize,
}

impl Connection {
    fn send(&mut self, bytes: &[u8]) -> std::io::Result<()> {
        for step in bytes.chunks(self.step_len) {
            self.socket.write_all(step)?;
        }
        Ok(())
    }

    /// Fills the whole of `target`.
    fn receive(&mut self, target: &mut [u8]) -> std::io::Result<()> {
        for step in target.chunks_mut(self.step_len) {
            self.socket.read_exact(step)?;
        }
        Ok(())
    }
}
