//! varwire's side of the `paddle.*` rows.
//!
//! On Paddle's wire a message has two parts: a protobuf header, and an attachment that holds the
//! values.

use std::hint::black_box;

use anyhow::{Result, ensure};
use varwire::paddle::parts;
use varwire::{Bytes, Message};

use crate::pieces::{cut, decode_into_buffer};
use crate::timing::{Job, job};
use crate::workloads::{Workload, only_variable};

/// The workloads that have a [`round_trip`] row.
pub const WORKLOADS: [Workload; 5] = [
    Workload::Tiny,
    Workload::Many,
    Workload::Lod,
    Workload::Sparse,
    Workload::Large,
];

/// The attachment reaches [`into_buffer`] in pieces of this length.
const PIECE_LEN: usize = 64 << 10;

/// Encodes the workload to pieces, then decodes it from one `Bytes` for each part.
pub fn round_trip(workload: Workload) -> Result<Job<'static>> {
    let message = workload.message()?;
    let Encoded { header, attachment } = Encoded::new(&message)?;

    let decode = move || parts::decode(header.clone(), attachment.clone(), &Default::default());
    ensure!(decode()? == message, "the message changed");

    Ok(job(move || {
        black_box(&parts::encode(black_box(&message), &Default::default())?);
        decode()
    }))
}

/// Decodes a workload of one variable into an existing buffer. This copies the values, as Paddle
/// always does.
pub fn into_buffer(workload: Workload) -> Result<Job<'static>> {
    let message = workload.message()?;
    let Encoded { header, attachment } = Encoded::new(&message)?;

    let new_decoder = move || parts::Decoder::new(header.clone());
    let pieces = cut(&attachment, PIECE_LEN);
    decode_into_buffer(new_decoder, pieces, only_variable(&message).storage())
}

/// The two parts of a message, each in contiguous memory.
struct Encoded {
    header: Bytes,
    attachment: Bytes,
}

impl Encoded {
    fn new(message: &Message) -> Result<Self> {
        let (header, attachment) = parts::encode(message, &Default::default())?;
        Ok(Self {
            header: header.into_bytes()?,
            attachment: attachment.into_bytes()?,
        })
    }
}
