//! varwire's side of the `frame.*` rows. Checksums and the header's verifier are on.

use std::hint::black_box;

use anyhow::{Context, Result, ensure};
use varwire::io::Reader;
use varwire::{Bytes, Decoder, Encoder, Message, frame};

use crate::pieces::{cut, decode_into_buffer};
use crate::timing::{Job, job};
use crate::workloads::{Workload, only_variable};

/// The frame reaches [`copy`] in pieces of this length.
const PIECE_LEN: usize = 1 << 20;

/// Encodes the workload into contiguous bytes and decodes those, reusing the encoder and decoder.
pub fn round_trip(workload: Workload) -> Result<Job<'static>> {
    let message = workload.message()?;
    let mut encoder = frame::Encoder::new();
    let mut decoder = frame::Decoder::new();

    checked_job(&message.clone(), move || {
        let bytes = encoder.encode(black_box(&message))?.into_bytes()?;
        // `decode` consumes its decoder, so it is given a reference.
        Ok((&mut decoder).decode(bytes)?)
    })
}

/// Decodes 256 MiB in place. Nothing is copied, so the time is that of the checksums.
pub fn verify() -> Result<Job<'static>> {
    let message = Workload::Huge.message()?;
    let bytes = encode(&message)?;

    checked_job(&message, move || {
        Ok(frame::Decoder::new().decode(bytes.clone())?)
    })
}

/// Decodes 256 MiB from pieces into an existing buffer.
pub fn copy() -> Result<Job<'static>> {
    let message = Workload::Huge.message()?;
    let pieces = cut(&encode(&message)?, PIECE_LEN);

    let new_decoder = || Ok(frame::Decoder::new());
    decode_into_buffer(new_decoder, pieces, only_variable(&message).storage())
}

/// Decodes 256 MiB from a reader into a newly allocated tensor.
pub fn fresh() -> Result<Job<'static>> {
    let message = Workload::Huge.message()?;
    let bytes = encode(&message)?;

    checked_job(&message, move || {
        let mut reader = Reader::new(&bytes[..], frame::Decoder::new());
        reader.read_message()?.context("no message")
    })
}

fn encode(message: &Message) -> Result<Bytes> {
    Ok(frame::Encoder::new().encode(message)?.into_bytes()?)
}

/// A job that runs `decode`, once that has been seen to give `expected`.
fn checked_job(
    expected: &Message,
    mut decode: impl FnMut() -> Result<Message> + 'static,
) -> Result<Job<'static>> {
    ensure!(decode()? == *expected, "the message changed");
    Ok(job(decode))
}
