//! Our side of the `paddle.*` rows.

use std::hint::black_box;

use anyhow::{Result, ensure};
use varwire::paddle::parts;
use varwire::{Buffer, Bytes, Message};

use crate::{Job, cut, decode_into, job, workloads};

/// The rows, without their prefix.
pub const ROWS: [&str; 6] = ["tiny", "many", "lod", "sparse", "large", "large_into"];

/// The job of one of [`ROWS`].
pub fn row(name: &str) -> Result<Job<'static>> {
    match name.strip_suffix("_into") {
        Some(workload) => into_buffer(workloads::message(workload)?),
        None => round_trip(workloads::message(name)?),
    }
}

fn encoded(message: &Message) -> Result<(Bytes, Bytes)> {
    let (header, attachment) = parts::encode(message, &Default::default())?;
    Ok((header.into_bytes()?, attachment.into_bytes()?))
}

/// Encodes to pieces, then decodes one `Bytes` of header and one of attachment.
fn round_trip(message: Message) -> Result<Job<'static>> {
    let (header, attachment) = encoded(&message)?;
    let decode = move || parts::decode(header.clone(), attachment.clone(), &Default::default());
    ensure!(decode()? == message, "the message changed");
    Ok(job(move || {
        black_box(&parts::encode(black_box(&message), &Default::default())?);
        decode()
    }))
}

fn into_buffer(message: Message) -> Result<Job<'static>> {
    let (header, attachment) = encoded(&message)?;
    let (pieces, values) = (
        cut(&attachment, 64 << 10),
        message.variables()[0].1.storage(),
    );
    let mut target = Buffer::zeroed(values.len() as u64)?;
    let decode = move |target: &mut Buffer| {
        decode_into(
            parts::Decoder::new(header.clone())?,
            &pieces,
            target.make_mut()?,
        )
    };
    decode(&mut target)?;
    ensure!(target == *values, "the values changed");
    Ok(job(move || decode(&mut target)))
}
