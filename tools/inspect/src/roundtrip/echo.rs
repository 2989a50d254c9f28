//! Decodes a message while it is being encoded, and checks that it comes back as it went.

use std::slice;

use anyhow::{Result, ensure};
use varwire::files::internal::{Fit, Reading};
use varwire::{Buffer, Decoder, Description, Envelope, Event, Name, Pieces};

const CHANGED: &str = "it changed the meaning";

pub struct Echo<'a> {
    decoder: Box<dyn Decoder>,
    has_names: bool,
    envelope: &'a Envelope,
    /// The variables that have not come back yet.
    awaited_variables: slice::Iter<'a, (Name, Description)>,
    /// The values that have gone to the encoder, and have not come back yet.
    awaited_values: Pieces,
    has_ended: bool,
}

impl<'a> Echo<'a> {
    /// `sent` is the message, and `reading` the way to decode it.
    pub fn new(sent: &'a Fit, reading: &Reading) -> Result<Self> {
        Ok(Self {
            decoder: reading.decoder()?,
            has_names: reading.has_names(),
            envelope: &sent.envelope,
            awaited_variables: sent.variables.iter(),
            awaited_values: Pieces::new(),
            has_ended: false,
        })
    }

    /// Notes that `values` have gone to the encoder, and decodes all that has come out of it.
    pub fn take(&mut self, values: &Buffer, encoded: &mut Pieces) -> Result<()> {
        self.awaited_values.push(values);
        for mut piece in encoded {
            while let Some(event) = self.decoder.next_event(&mut piece)? {
                self.check(event)?;
            }
        }
        Ok(())
    }

    /// Fails unless all of the message has come back.
    pub fn finish(mut self) -> Result<()> {
        // In saved tensors and safetensors, only the end of the input ends the message.
        if let Some(event) = self.decoder.finish()? {
            self.check(event)?;
        }
        let is_all_back = self.awaited_variables.len() == 0 && self.awaited_values.byte_len() == 0;
        ensure!(self.has_ended && is_all_back, CHANGED);
        Ok(())
    }

    fn check(&mut self, event: Event) -> Result<()> {
        let is_as_sent = match event {
            Event::MessageStart(envelope) => envelope == *self.envelope,
            Event::VariableStart(name, description) => {
                let sent = self.awaited_variables.next();
                sent.is_some_and(|(sent_name, sent)| {
                    *sent == description && (*sent_name == name || !self.has_names)
                })
            }
            Event::Data(values) => {
                self.awaited_values.split_to(values.len()).into_bytes()? == values
            }
            Event::MessageEnd => !std::mem::replace(&mut self.has_ended, true),
            _ => true,
        };
        ensure!(is_as_sent, CHANGED);
        Ok(())
    }
}
