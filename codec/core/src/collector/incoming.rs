//! The variable whose values are arriving.

use bytes::Bytes;

use super::spares::Spares;
use crate::{Buffer, Decoder, Description, Error, ErrorKind, Event, Name, Result, Variable};

/// A variable between its `VariableStart` and its `VariableEnd`.
#[derive(Debug)]
pub(super) struct Incoming {
    name: Name,
    description: Description,
    /// It is allocated only once the values turn out not to lie in one piece of input.
    values: Option<Buffer>,
    filled_len: u64,
}

impl Incoming {
    #[inline]
    pub(super) fn new(name: Name, description: Description) -> Self {
        Self {
            name,
            description,
            values: None,
            filled_len: 0,
        }
    }

    /// Whether all the values have arrived.
    #[inline]
    pub(super) fn is_full(&self) -> bool {
        self.filled_len == self.description.byte_len()
    }

    /// Takes what `input` has of the values.
    #[inline]
    pub(super) fn take_values(
        &mut self,
        decoder: &mut impl Decoder,
        input: &mut Bytes,
        spares: &mut Spares,
    ) -> Result<()> {
        if self.is_full() || input.is_empty() {
            return Ok(());
        }
        let len = self.description.byte_len();
        let lies_raw_in_input = decoder.raw_len() == len && input.len() as u64 >= len;
        // A slice keeps all of its input alive, which a memory budget would not have counted.
        let has_budget = decoder
            .throttle()
            .is_some_and(|throttle| throttle.is_metering());
        if lies_raw_in_input && !has_budget {
            let Some(Event::Data(values)) = decoder.next_event(input)? else {
                return Err(out_of_step());
            };
            self.values = Some(values.into());
            self.filled_len = len;
        } else {
            self.allocate(decoder, spares)?;
            let written_len = decoder.fill(input, self.window()?)?;
            self.filled_len += written_len as u64;
        }
        Ok(())
    }

    /// Tells the decoder that `len` bytes of input were read straight into the window.
    pub(super) fn advance(&mut self, decoder: &mut impl Decoder, len: usize) -> Result<()> {
        let values = self.window()?.get(..len).ok_or_else(beyond_window)?;
        decoder.accept_raw(values)?;
        self.filled_len += len as u64;
        Ok(())
    }

    /// Gets the memory for the values, unless it is there already.
    pub(super) fn allocate(
        &mut self,
        decoder: &mut impl Decoder,
        spares: &mut Spares,
    ) -> Result<()> {
        if self.values.is_none() {
            match spares.take(self.description.byte_len()) {
                Ok(values) => self.values = Some(values),
                Err(error) => return Err(decoder.refuse(error.in_variable(&self.name))),
            }
        }
        Ok(())
    }

    /// The part of the values that has not arrived yet. It is empty until they are allocated.
    pub(super) fn window(&mut self) -> Result<&mut [u8]> {
        match &mut self.values {
            Some(values) => Ok(&mut values.make_mut()?[self.filled_len as usize..]),
            None => Ok(&mut []),
        }
    }

    #[inline]
    pub(super) fn finish(self) -> Result<(Name, Variable)> {
        // An empty tensor has never needed a buffer.
        let values = self.values.unwrap_or_default();
        Ok((self.name, Variable::new(self.description, values)?))
    }
}

pub(super) fn out_of_step() -> Error {
    ErrorKind::Misuse("events, items and messages were mixed within one variable or message").into()
}

pub(super) fn beyond_window() -> Error {
    ErrorKind::Misuse("advanced beyond the window").into()
}
