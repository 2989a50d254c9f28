//! Input that arrives in pieces, as it does from a socket.

use anyhow::{Result, bail, ensure};
use varwire::{Buffer, Bytes, Decoder, Event};

use crate::timing::{Job, job};

/// Cuts `bytes` into pieces of `piece_len`, without copying. The last piece may be shorter.
pub fn cut(bytes: &Bytes, piece_len: usize) -> Vec<Bytes> {
    bytes
        .chunks(piece_len)
        .map(|piece| bytes.slice_ref(piece))
        .collect()
}

/// A job that decodes a message of one variable from `pieces`, into a buffer that it reuses.
///
/// Each run gets a new decoder. The variable's values must be `expected`.
pub fn decode_into_buffer<D: Decoder>(
    new_decoder: impl Fn() -> varwire::Result<D> + 'static,
    pieces: Vec<Bytes>,
    expected: &Buffer,
) -> Result<Job<'static>> {
    let decode = move |target: &mut Buffer| fill(new_decoder()?, &pieces, target.make_mut()?);

    let mut target = Buffer::zeroed(expected.len() as u64)?;
    decode(&mut target)?;
    ensure!(target == *expected, "the values changed");

    Ok(job(move || decode(&mut target)))
}

/// Decodes a message from `pieces`, with all of its values going to `target`.
fn fill(mut decoder: impl Decoder, pieces: &[Bytes], target: &mut [u8]) -> Result<()> {
    let mut filled_len = 0;
    for piece in pieces {
        let mut input = piece.clone();
        loop {
            filled_len += decoder.fill(&mut input, &mut target[filled_len..])?;
            match decoder.next_event(&mut input)? {
                // Values come as an event only if `fill` had no room for them.
                Some(Event::Data(_)) => bail!("the target is too short"),
                Some(_) => {}
                None => break,
            }
        }
    }
    decoder.finish()?;
    Ok(())
}
