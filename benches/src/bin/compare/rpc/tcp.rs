//! `rpc.tcp`: 256 MiB one way over tokio, as a frame with checksums and as bare bytes.
//!
//! Both go over the same socket, and into memory that the server has used before. Each transfer
//! starts with a byte of flags, and the server answers it with a `u32`.

use std::cell::RefCell;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use varwire::io::tokio::{Reader, Writer};
use varwire::{Buffer, Message, frame};
use varwire_benches::timing::job;
use varwire_benches::workloads::{HUGE_LEN, Workload, only_variable};

use super::server::{Server, ServerKind};
use super::{Purpose, into_values, new_runtime};
use crate::race::race_settings;
use crate::table::Table;

/// The flag for a transfer that is a frame, and not bare bytes.
const FLAG_FRAME: u8 = 1;
/// The flag that asks the server to answer with the checksum of the values, and not with 0.
const FLAG_CHECK: u8 = 2;

/// How the values travel.
#[derive(Clone, Copy)]
enum Form {
    Frame,
    Bare { write_len: usize },
}

/// The bare side is timed in each of these forms, and its fastest counts.
const BARE_FORMS: [Form; 2] = [
    Form::Bare {
        write_len: usize::MAX,
    },
    Form::Bare {
        write_len: 256 << 10,
    },
];

pub fn run(table: &mut Table) -> Result<()> {
    let server = Server::start(ServerKind::Tcp)?;
    let runtime = new_runtime()?;
    let message = Workload::Huge.message()?;
    let socket = runtime.block_on(TcpStream::connect(&server.address))?;
    socket.set_nodelay(true)?;

    // The jobs take turns with the one socket.
    let writer = RefCell::new(Writer::new(socket, frame::Encoder::new()));
    let transfer = |form: Form, purpose: Purpose| {
        let mut writer = writer.borrow_mut();
        runtime.block_on(send(&mut writer, &message, form, purpose))
    };

    let checksum = crc32fast::hash(only_variable(&message).bytes());
    for form in [BARE_FORMS[0], Form::Frame] {
        let answer = transfer(form, Purpose::Check)?;
        ensure!(answer == checksum, "the values changed");
    }

    let timed = |form: Form| job(move || transfer(form, Purpose::Time));
    let times = race_settings(vec![timed(Form::Frame)], BARE_FORMS.map(timed).into());
    table.add_times("rpc.tcp", times.ours, "bare bytes", times.theirs);
    Ok(())
}

/// Makes one transfer, and returns the server's answer.
async fn send(
    writer: &mut Writer<TcpStream, frame::Encoder>,
    message: &Message,
    form: Form,
    purpose: Purpose,
) -> Result<u32> {
    let check_flag = match purpose {
        Purpose::Check => FLAG_CHECK,
        Purpose::Time => 0,
    };
    match form {
        Form::Frame => {
            writer.get_mut().write_u8(FLAG_FRAME | check_flag).await?;
            writer.write_message(message).await?;
        }
        Form::Bare { write_len } => {
            let socket = writer.get_mut();
            socket.write_u8(check_flag).await?;
            for piece in only_variable(message).bytes().chunks(write_len) {
                socket.write_all(piece).await?;
            }
        }
    }
    Ok(writer.get_mut().read_u32().await?)
}

/// Takes one client's transfers, until it hangs up.
pub async fn serve(listener: TcpListener) -> Result<()> {
    let (socket, _address) = listener.accept().await?;
    socket.set_nodelay(true)?;
    let mut reader = Reader::new(socket, frame::Decoder::new());
    let mut bare_values = Buffer::zeroed(HUGE_LEN)?;

    // The client sends nothing until it has its answer, so the reader never buffers bytes beyond a
    // frame, and the socket can be read directly between frames.
    while let Ok(flags) = reader.get_mut().read_u8().await {
        let answer;
        if flags & FLAG_FRAME != 0 {
            let message = reader.read_message().await?.context("no message")?;
            let values = into_values(message)?;
            answer = answer_for(flags, &values);
            reader.recycle(values);
        } else {
            reader.get_mut().read_exact(bare_values.make_mut()?).await?;
            answer = answer_for(flags, &bare_values);
        }
        reader.get_mut().write_u32(answer).await?;
    }
    Ok(())
}

fn answer_for(flags: u8, values: &[u8]) -> u32 {
    if flags & FLAG_CHECK != 0 {
        crc32fast::hash(values)
    } else {
        0
    }
}
