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
use socket2::SockRef;
use varwire::{Buffer, Bytes};
use varwire_benches::timing::{Job, job};

/// How both ends of a connection use their socket.
#[derive(Clone, Copy)]
struct Setting {
    /// The most bytes that one read or write is given.
    step_len: usize,
    /// The length to ask for the kernel's send and receive buffers. With `None`, it tunes them.
    socket_buffer_len: Option<usize>,
}

const STEP_LENS: [usize; 4] = [64 << 10, 256 << 10, 1 << 20, usize::MAX];
const SOCKET_BUFFER_LENS: [Option<usize>; 3] = [None, Some(256 << 10), Some(4 << 20)];

/// Every pairing of the two. A client names its setting to the server by its index here.
fn settings() -> Vec<Setting> {
    let mut settings = Vec::new();
    for step_len in STEP_LENS {
        for socket_buffer_len in SOCKET_BUFFER_LENS {
            settings.push(Setting {
                step_len,
                socket_buffer_len,
            });
        }
    }
    settings
}

/// For each setting, a job that sends `request` and reads it back.
pub fn echo_calls(address: &str, request: &Bytes) -> Result<Vec<Job<'static>>> {
    let mut calls = Vec::new();
    for (index, setting) in settings().into_iter().enumerate() {
        // A connection opens with the index of its setting and the length of its requests.
        let mut socket = TcpStream::connect(address)?;
        write_number(&mut socket, index)?;
        write_number(&mut socket, request.len())?;
        calls.push(echo_call(
            Connection::new(socket, setting)?,
            request.clone(),
        )?);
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
    listener.set_nonblocking(false)?;
    loop {
        let (socket, _address) = listener.accept()?;
        thread::spawn(move || echo(socket).expect("the bare server failed"));
    }
}

/// Sends each request back, until the client hangs up.
fn echo(mut socket: TcpStream) -> Result<()> {
    let setting = settings()[read_number(&mut socket)?];
    let request_len = read_number(&mut socket)?;
    let mut connection = Connection::new(socket, setting)?;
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

/// A socket with a setting applied to it.
struct Connection {
    socket: TcpStream,
    step_len: usize,
}

impl Connection {
    fn new(socket: TcpStream, setting: Setting) -> Result<Self> {
        socket.set_nodelay(true)?;
        if let Some(buffer_len) = setting.socket_buffer_len {
            let options = SockRef::from(&socket);
            options.set_send_buffer_size(buffer_len)?;
            options.set_recv_buffer_size(buffer_len)?;
        }
        Ok(Self {
            socket,
            step_len: setting.step_len,
        })
    }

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

/// Both ends are the same program on the same machine, so a number travels as it lies in memory.
fn write_number(socket: &mut TcpStream, number: usize) -> Result<()> {
    Ok(socket.write_all(&number.to_ne_bytes())?)
}

fn read_number(socket: &mut TcpStream) -> Result<usize> {
    let mut bytes = [0; size_of::<usize>()];
    socket.read_exact(&mut bytes)?;
    Ok(usize::from_ne_bytes(bytes))
}
