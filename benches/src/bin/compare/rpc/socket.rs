//! The socket options of an echo call, which varwire and the bare peer get alike.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use anyhow::Result;
use socket2::SockRef;

/// The lengths to ask for the kernel's send and receive buffers. Which is fastest depends on the
/// machine.
pub const BUFFER_LENS: [usize; 3] = [KERNELS_CHOICE, 256 << 10, 4 << 20];

/// Leaves the kernel to tune its buffers.
pub const KERNELS_CHOICE: usize = 0;

/// Connects, and tells the server which length of buffers to take in [`accept`].
pub fn connect(address: &str, buffer_len: usize) -> Result<TcpStream> {
    let mut socket = TcpStream::connect(address)?;
    configure(&socket, buffer_len)?;
    write_number(&mut socket, buffer_len)?;
    Ok(socket)
}

/// The next connection, with the options of its client.
pub fn accept(listener: &TcpListener) -> Result<TcpStream> {
    listener.set_nonblocking(false)?;
    let (mut socket, _address) = listener.accept()?;
    let buffer_len = read_number(&mut socket)?;
    configure(&socket, buffer_len)?;
    Ok(socket)
}

fn configure(socket: &TcpStream, buffer_len: usize) -> Result<()> {
    socket.set_nodelay(true)?;
    if buffer_len != KERNELS_CHOICE {
        let options = SockRef::from(socket);
        options.set_send_buffer_size(buffer_len)?;
        options.set_recv_buffer_size(buffer_len)?;
    }
    Ok(())
}

/// Both ends are the same program on the same machine, so a number travels as it lies in memory.
pub fn write_number(socket: &mut TcpStream, number: usize) -> Result<()> {
    Ok(socket.write_all(&number.to_ne_bytes())?)
}

pub fn read_number(socket: &mut TcpStream) -> Result<usize> {
    let mut bytes = [0; size_of::<usize>()];
    socket.read_exact(&mut bytes)?;
    Ok(usize::from_ne_bytes(bytes))
}
