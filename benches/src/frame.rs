//! Our side of the `frame.*` rows. Checksums and the verifier are on.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use varwire::io::Reader;
use varwire::{Buffer, Bytes, Decoder, Encoder, Message, frame};

use crate::{Job, cut, decode_into, job, workloads};

/// The rows, without their prefix.
pub const ROWS: [&str; 5] = ["tiny", "many", "verify", "copy", "fresh"];

/// The job of one of [`ROWS`].
pub fn row(name: &str) -> Result<Job<'static>> {
    if let "tiny" | "many" = name {
        return round_trip(workloads::message(name)?);
    }
    let message = workloads::message("huge")?;
    let bytes = frame::Encoder::new().encode(&message)?.into_bytes()?;
    match name {
        "verify" => checked(&message, move || {
            Ok(frame::Decoder::new().decode(bytes.clone())?)
        }),
        "copy" => into_buffer(cut(&bytes, 1 << 20), message.variables()[0].1.storage()),
        _ => checked(&message, move || {
            Reader::new(&bytes[..], frame::Decoder::new())
                .read_message()?
                .context("no message")
        }),
    }
}

fn round_trip(message: Message) -> Result<Job<'static>> {
    let (mut encoder, mut decoder, sent) = (
        frame::Encoder::new(),
        frame::Decoder::new(),
        message.clone(),
    );
    checked(&message, move || {
        Ok((&mut decoder).decode(encoder.encode(black_box(&sent))?.into_bytes()?)?)
    })
}

fn checked(
    expected: &Message,
    mut decode: impl FnMut() -> Result<Message> + 'static,
) -> Result<Job<'static>> {
    ensure!(decode()? == *expected, "the message changed");
    Ok(job(decode))
}

/// Decodes a frame of one variable into a buffer that is used again.
pub fn into_buffer(pieces: Vec<Bytes>, expected: &Buffer) -> Result<Job<'static>> {
    let mut target = Buffer::zeroed(expected.len() as u64)?;
    let decode =
        move |target: &mut Buffer| decode_into(frame::Decoder::new(), &pieces, target.make_mut()?);
    decode(&mut target)?;
    ensure!(target == *expected, "the values changed");
    Ok(job(move || decode(&mut target)))
}
