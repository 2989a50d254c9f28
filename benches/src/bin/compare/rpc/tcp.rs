//! `rpc.tcp`: 256 MiB one way on one socket, as a checked frame and as bare bytes in whichever
//! size of write is faster. Both end up in memory that has been used before.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use varwire::io::tokio::{Reader, Writer};
use varwire::{Buffer, frame};
use varwire_benches::{job, workloads};

use super::{Server, buffers, runtime};
use crate::table::{Table, race};

/// Each transfer starts with a byte of these flags, and is answered with a CRC or with 0.
const FRAMED: u8 = 1;
const CHECKED: u8 = 2;

pub fn run(table: &mut Table) -> Result<()> {
    let (server, runtime, message) = (
        Server::ours("tcp")?,
        runtime()?,
        workloads::message("huge")?,
    );
    let (socket, values) = (
        runtime.block_on(TcpStream::connect(&server.address))?,
        message.variables()[0].1.bytes(),
    );
    socket.set_nodelay(true)?;
    let writer = RefCell::new(Writer::new(socket, frame::Encoder::new()));
    let send = |flags: u8, write_len: usize| {
        let mut writer = writer.borrow_mut();
        runtime.block_on(async {
            writer.get_mut().write_u8(flags).await?;
            match flags & FRAMED {
                0 => {
                    for part in values.chunks(write_len) {
                        writer.get_mut().write_all(part).await?
                    }
                }
                _ => writer.write_message(&message).await?,
            }
            anyhow::Ok(writer.get_mut().read_u32().await?)
        })
    };
    ensure!(
        [send(CHECKED, usize::MAX)?, send(CHECKED | FRAMED, 0)?] == [crc32fast::hash(values); 2],
        "the values changed"
    );
    let [ours, whole, in_steps] = race([
        job(|| send(FRAMED, 0)),
        job(|| send(0, usize::MAX)),
        job(|| send(0, 256 << 10)),
    ]);
    table.add_times("rpc.tcp", ours, "bare bytes", whole.min(in_steps));
    Ok(())
}

pub async fn serve(listener: TcpListener) -> Result<()> {
    let (mut reader, mut bare) = (
        Reader::new(listener.accept().await?.0, frame::Decoder::new()),
        Buffer::zeroed(256 << 20)?,
    );
    reader.get_mut().set_nodelay(true)?;
    while let Ok(flags) = reader.get_mut().read_u8().await {
        let answer = |values: &[u8]| {
            if flags & CHECKED == 0 {
                0
            } else {
                crc32fast::hash(values)
            }
        };
        let crc = if flags & FRAMED == 0 {
            reader.get_mut().read_exact(bare.make_mut()?).await?;
            answer(&bare)
        } else {
            let values = reader
                .read_message()
                .await?
                .and_then(|message| buffers(message).next())
                .context("no values")?;
            let crc = answer(&values);
            reader.recycle(values);
            crc
        };
        reader.get_mut().write_u32(crc).await?;
    }
    Ok(())
}
