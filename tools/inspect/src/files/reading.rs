//! All that it takes to make the decoder for some input.

use anyhow::Result;
use varwire::paddle::brpc;
use varwire::paddle::saved::Record;
use varwire::{Decoder, Message, frame};

use super::format::Format;
use super::read_options::ReadOptions;
use super::safetensors;
use super::saved::{Order, Saved};

/// How to decode some bytes. It makes any number of decoders, so input can be read more than once.
#[derive(Clone)]
pub struct Reading {
    pub format: Format,
    pub(super) options: ReadOptions,
    /// For saved tensors, which do not say it themselves: their kind and their names.
    pub(super) saved: Saved,
}

impl Reading {
    /// The plain way to read `format`. Saved tensors are taken to be dense, and are numbered.
    pub fn new(format: Format, options: &ReadOptions) -> Self {
        Self {
            format,
            options: options.clone(),
            saved: Saved::numbered(Record::Dense),
        }
    }

    /// The way to read back `messages` after the tool itself has encoded them in `format`.
    pub fn of_encoded(format: Format, messages: &[Message], options: &ReadOptions) -> Self {
        let mut reading = Self::new(format, options);
        if let Some(message) = messages.first()
            && let Some((_, first_variable)) = message.variables().first()
            && first_variable.rows().is_some()
        {
            reading.saved = Saved::numbered(Record::SelectedRows);
        }
        reading
    }

    pub fn decoder(&self) -> Result<Box<dyn Decoder>> {
        let options = &self.options;
        Ok(match self.format {
            Format::Brpc => Box::new(brpc::Decoder::with_options(options.paddle_options())),
            Format::Frame => Box::new(frame::Decoder::with_options(options.frame_options())),
            Format::Pdiparams => Box::new(self.saved.decoder(options.paddle_options())?),
            Format::Safetensors => Box::new(safetensors::decoder(options.clone())),
        })
    }

    /// Whether the variables' names were stored, in the file or in its program, and not made up.
    pub fn has_names(&self) -> bool {
        self.format != Format::Pdiparams || self.saved.program_label.is_some()
    }

    /// The order that saved tensors must have to be read in this way.
    pub fn record_order(&self) -> Order {
        if self.saved.program_label.is_some() {
            Order::OfProgram
        } else {
            Order::Unnamed
        }
    }
}
