//! Decodes a message into lent memory.

use std::collections::HashMap;

use bytes::Bytes;

use super::Collector;
use super::incoming::out_of_step;
use crate::{Decoder, Description, Envelope, Error, ErrorKind, Event, Lent, Name, Result, Scope};

type Descriptions = [(Name, Description)];

/// How far a message has come.
#[derive(Debug, Default)]
pub(super) struct Filling {
    /// Whether the variables that it announces are known to fit their targets.
    is_checked: bool,
    arriving: Option<Arriving>,
    /// For each memory that has been filled, by its owner's name, the variable that did so.
    fillers: HashMap<Name, Name>,
    /// Why the rest of it is passed over. That is reported at its end, so that the stream stays in step.
    refusal: Option<Error>,
}

#[derive(Debug)]
struct Arriving {
    name: Name,
    description: Description,
    filled_len: usize,
    /// The earlier variable that is tied to the same memory. This one is then only compared with it.
    twin: Option<Name>,
}

impl<D: Decoder> Collector<D> {
    /// Writes each variable of the next message to the lent memory of its name, and returns the
    /// envelope. It is `None` when all of `input` is consumed and more is needed: call again with the
    /// same targets. A target that the message lacks stays as it is.
    ///
    /// # Errors
    /// Fails before it writes anything if a variable has no target, or another dtype or shape, or is
    /// a patch. The message can then still be taken, into other targets or by
    /// [`next_message`](Self::next_message). Saved tensors announce nothing, so there that is found
    /// only when the variable starts.
    ///
    /// An error reply fails once it has ended, and writes nothing. If two tied names get different
    /// values, or if the decoder fails, the targets hold unspecified bytes.
    pub fn next_into(
        &mut self,
        input: &mut Bytes,
        targets: &mut Scope<Lent<'_>>,
    ) -> Result<Option<Envelope>> {
        self.fill_targets(input, targets)
            .map_err(|error| self.forget(error))
    }

    /// Reads up to the start of the next message, unless it has, and gives its envelope and the variables
    /// that are to come. It is `None` when more input is needed.
    #[doc(hidden)]
    pub fn announced(&mut self, input: &mut Bytes) -> Result<Option<(&Envelope, &Descriptions)>> {
        if self.envelope.is_none() {
            match self.decoder.next_event(input)? {
                None => return Ok(None),
                Some(Event::MessageStart(envelope)) => self.envelope = Some(envelope),
                Some(_) => return Err(out_of_step()),
            }
            self.filling = None;
        }
        let variables = self.decoder.upcoming().unwrap_or_default();
        Ok(self.envelope.as_ref().map(|envelope| (envelope, variables)))
    }

    /// The envelope of a message that was [`announced`](Self::announced) and then taken as items.
    #[doc(hidden)]
    pub fn take_envelope(&mut self) -> Result<Envelope> {
        self.envelope.take().ok_or_else(out_of_step)
    }

    /// Where in `targets` the next values belong, if they can be read straight to there.
    #[doc(hidden)]
    pub fn lent_window<'a>(&self, targets: &'a mut Scope<Lent<'_>>) -> Result<&'a mut [u8]> {
        match self
            .filling
            .as_ref()
            .and_then(|filling| filling.arriving.as_ref())
        {
            Some(arriving) if arriving.twin.is_none() => arriving.window(targets),
            _ => Ok(&mut []),
        }
    }

    /// Whether the rest of the message is being passed over, to end in an error.
    #[doc(hidden)]
    pub fn is_refusing(&self) -> bool {
        self.filling
            .as_ref()
            .is_some_and(|filling| filling.refusal.is_some())
    }

    /// Says that `len` bytes were read into that window, and that the decoder has accepted them.
    #[doc(hidden)]
    pub fn advance_lent(&mut self, len: usize) {
        if let Some(arriving) = self
            .filling
            .as_mut()
            .and_then(|filling| filling.arriving.as_mut())
        {
            arriving.filled_len += len;
        }
    }

    fn fill_targets(
        &mut self,
        input: &mut Bytes,
        targets: &mut Scope<Lent<'_>>,
    ) -> Result<Option<Envelope>> {
        let filling = self.filling.get_or_insert_default();
        loop {
            let is_error_reply = self.envelope.as_ref().is_some_and(|it| it.error.is_some());
            if !filling.is_checked && !is_error_reply {
                for (name, description) in self.decoder.upcoming().unwrap_or_default() {
                    let outcome = targets.get(name)?.check_takes(description);
                    outcome.map_err(|error| error.in_variable(name))?;
                }
                filling.is_checked = true;
            }
            if let Some(arriving) = &mut filling.arriving
                && arriving.twin.is_none()
            {
                let window = arriving.window(targets)?;
                let len = self.decoder.fill(input, window)?;
                arriving.filled_len += len;
                if len < window.len() {
                    return Ok(None);
                }
            }

            match self.decoder.next_event(input)? {
                None => return Ok(None),
                Some(Event::MessageStart(envelope)) => {
                    self.envelope = Some(envelope);
                    **filling = Filling::default();
                }
                Some(Event::VariableStart(..) | Event::Data(_) | Event::VariableEnd)
                    if is_error_reply || filling.refusal.is_some() => {}
                Some(Event::VariableStart(name, description)) => {
                    filling.start(name, description, targets)
                }
                Some(Event::Data(values)) => {
                    let arriving = filling.arriving.as_mut().ok_or_else(out_of_step)?;
                    if let Err(refusal) = arriving.compare(&values, targets) {
                        filling.refusal = Some(refusal);
                        filling.arriving = None;
                    }
                }
                Some(Event::VariableEnd) => {
                    let arriving = filling.arriving.take().ok_or_else(out_of_step)?;
                    targets
                        .get_mut(&arriving.name)?
                        .describe_as(&arriving.description);
                }
                Some(Event::MessageEnd) => {
                    let refusal = filling.refusal.take();
                    self.filling = None;
                    let envelope = self.envelope.take().ok_or_else(out_of_step)?;
                    envelope.check_succeeded()?;
                    return refusal.map_or(Ok(Some(envelope)), Err);
                }
            }
        }
    }
}

impl Filling {
    fn start(&mut self, name: Name, description: Description, targets: &Scope<Lent<'_>>) {
        // An unknown name is reported when its window is asked for.
        let owner = targets.owner(&name).unwrap_or(&name);
        self.arriving = Some(Arriving {
            twin: self.fillers.insert(owner.clone(), name.clone()),
            name,
            description,
            filled_len: 0,
        });
    }
}

impl Arriving {
    /// The part of its target that is still to come. The targets may be others at each call.
    fn window<'a>(&self, targets: &'a mut Scope<Lent<'_>>) -> Result<&'a mut [u8]> {
        let target = targets.get_mut(&self.name)?;
        let outcome = target.check_takes(&self.description);
        outcome.map_err(|error| error.in_variable(&self.name))?;
        Ok(&mut target.lent_bytes()[self.filled_len..])
    }

    fn compare(&mut self, values: &[u8], targets: &mut Scope<Lent<'_>>) -> Result<()> {
        let are_equal = self.window(targets)?.starts_with(values);
        self.filled_len += values.len();
        if !are_equal {
            let other = self.twin.as_ref().ok_or_else(out_of_step)?.to_string();
            return Err(Error::from(ErrorKind::TiesDiffer { other }).in_variable(&self.name));
        }
        Ok(())
    }
}
