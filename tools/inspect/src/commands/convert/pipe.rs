//! Converts a pipe as it arrives.
//!
//! A stream's values count as verified only at the end of their variable, and a seal comes later
//! still. What has gone into an output pipe cannot be taken back, so the latest piece is always held
//! until more has arrived. The reader of that pipe then never gets the whole of anything damaged.

use anyhow::{Context, Result};
use varwire::files::internal::{Input, Sink, Started};
use varwire::{Bytes, Decoder, Event};

use crate::args::WriteArgs;

/// What has arrived and has not gone to the sink yet.
#[derive(Default)]
struct Held {
    /// The position of the first variable that the sink has not ended.
    position: usize,
    /// The latest piece, which belongs to that variable.
    piece: Bytes,
    /// How many variables have ended since.
    ended_count: usize,
}

/// Returns the size of the values, LoD offsets and row ids.
pub fn copy(input: Input, sink: &mut Sink, args: &WriteArgs) -> Result<u64> {
    let label = input.label.clone();
    let mut reader = input.into_reader()?;
    let mut held = Held::default();
    let mut decoded_len = 0;

    while let Some(event) = reader.read_event().with_context(|| label.clone())? {
        match event {
            Event::MessageStart(mut envelope) => {
                args.set_metadata(&mut envelope);
                let variables = reader.decoder().upcoming().unwrap_or_default();
                if sink.start_message(&envelope, variables)? == Started::NoRoom {
                    break;
                }
                held = Held::default();
            }
            Event::VariableStart(_, description) => {
                decoded_len += description.byte_len() + description.index_len();
            }
            Event::Data(piece) => {
                held.pass_on(sink)?;
                held.piece = piece;
            }
            Event::VariableEnd => held.ended_count += 1,
            Event::MessageEnd => {
                held.pass_on(sink)?;
                sink.end_message()?;
            }
            _ => {}
        }
    }
    Ok(decoded_len)
}

impl Held {
    fn pass_on(&mut self, sink: &mut Sink) -> Result<()> {
        let piece = std::mem::take(&mut self.piece);
        if !piece.is_empty() {
            sink.write_values(self.position, &piece.into())?;
        }
        for _ in 0..std::mem::take(&mut self.ended_count) {
            sink.end_variable(self.position)?;
            self.position += 1;
        }
        Ok(())
    }
}
