//! All that it takes to make the decoder for some input.

use varwire_core::{Decoder, Description, Name, Result};
use varwire_frame as frame;
use varwire_paddle::brpc;
use varwire_paddle::saved::Record;

use crate::formats::saved::{Order, Saved};
use crate::formats::{npy, safetensors};
use crate::{Format, ReadOptions};

/// How to decode some bytes. It makes any number of decoders, so input can be read more than once.
#[derive(Clone)]
#[doc(hidden)]
pub struct Reading {
    pub format: Format,
    pub(crate) options: ReadOptions,
    /// For saved tensors, which do not say it themselves: their kind and their names.
    pub(crate) saved: Saved,
    /// For `.npy`, which has no name for its array.
    pub(crate) array_name: Name,
}

#[doc(hidden)]
impl Reading {
    /// The plain way to read `format`. Saved tensors are taken to be dense, and are numbered.
    pub fn new(format: Format, options: &ReadOptions) -> Self {
        Self {
            format,
            options: options.clone(),
            saved: Saved::numbered(Record::Dense),
            array_name: "0".into(),
        }
    }

    /// The way to read back a message of these variables, once it has been encoded in `format`.
    pub fn of_encoded(
        format: Format,
        variables: &[(Name, Description)],
        options: &ReadOptions,
    ) -> Self {
        let mut reading = Self::new(format, options);
        if let Some((_, first)) = variables.first()
            && first.rows().is_some()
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
            Format::Npy => Box::new(npy::decoder(self.array_name.clone(), options.limits)),
        })
    }

    /// Whether the variables' names were stored, in the file or in its program, and not made up.
    pub fn has_names(&self) -> bool {
        match self.format {
            Format::Pdiparams => self.saved.program_label.is_some(),
            Format::Npy => false,
            _ => true,
        }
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
