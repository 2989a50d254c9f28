//! Makes and applies updates of checkpoints, in little memory.

mod make;
mod patched;

use varwire_core::{Envelope, Error, ErrorKind, Name, Patch, Result};
use varwire_patch::Outcome;
use varwire_patch::internal::{
    BASE_KEY_PREFIX, State, check_fits, check_is_no_patch, forget_marks, removal,
};

use crate::{Checkpoint, Tensor};
use make::Spool;
use patched::Patched;
pub(crate) use patched::check_coding;

/// What stands for the checksum of a tensor that the base lacks.
const NO_BASE: &str = "none";

impl Checkpoint {
    /// The update that turns this checkpoint into `new`, as `varwire::patch::diff` makes it, and with
    /// the envelope of `new`. Save it as a frame.
    ///
    /// Its patches are in a temporary file, and its whole tensors are still read from `new`.
    ///
    /// # Errors
    /// Fails if a tensor cannot be read, is damaged or is a patch, or if the temporary file fails.
    pub fn diff(&self, new: &Self) -> Result<Self> {
        let progress = new.observer.begin(Some(new.byte_len()));
        let mut update = Self::new(new.envelope().clone());
        if let (Some(earlier), Some(later)) = (&self.companions, &new.companions) {
            later.tell_changes_since(earlier, &*new.observer);
        }
        let mut spool = Spool::new()?;
        for tensor in new.tensors() {
            let patch = spool.make_patch(self.get(tensor.name()).ok(), tensor);
            let patch = patch.map_err(|error| error.in_variable(tensor.name()))?;
            update.push(patch.unwrap_or_else(|| tensor.clone()))?;
            progress(tensor.byte_len())?;
        }
        for tensor in self.tensors() {
            if !new.contains(tensor.name()) {
                update.push(Tensor::new(tensor.name(), removal()))?;
            }
        }

        // Without these, an update that has no changes in it would be taken in any order.
        let mut bases = Vec::new();
        for tensor in update.tensors() {
            if !matches!(tensor.patch(), Some(Patch::Changes(_))) {
                let stamp = match self.get(tensor.name()) {
                    Ok(base) => format!("{:08x}", base.crc()?),
                    Err(_) => NO_BASE.into(),
                };
                bases.push((base_key(tensor.name()), stamp));
            }
        }
        update.envelope_mut().metadata.extend(bases);
        Ok(update)
    }

    /// Applies all of `update` or none of it, takes on its envelope, and tells what that did to each
    /// tensor. Every base and every result is verified now. The new values are worked out again
    /// whenever they are read, so no file changes until the checkpoint is [saved](Self::save).
    ///
    /// # Errors
    /// Fails as `varwire::patch::apply` does, or if a tensor cannot be read or is damaged. It also
    /// fails if [`diff`](Self::diff) made the update to replace other values than these.
    pub fn apply(&mut self, update: &Self) -> Result<Vec<(Name, Outcome)>> {
        update.envelope().check_succeeded()?;
        for tensor in self.tensors() {
            let outcome = check_is_no_patch(&tensor.description()?);
            outcome.map_err(|error| error.in_variable(tensor.name()))?;
        }

        let progress = self.observer.begin(Some(update.byte_len()));
        let mut result = self.clone();
        let mut outcomes = Vec::new();
        for incoming in update.tensors() {
            let name = incoming.name();
            let outcome = result
                .take_in(incoming)
                .and_then(|outcome| self.check_base(name, outcome, update.envelope()))
                .map_err(|error| error.in_variable(name))?;
            outcomes.push((name.clone(), outcome));
            progress(incoming.byte_len())?;
        }

        *result.envelope_mut() = update.envelope().clone();
        forget_marks(result.envelope_mut());
        result.retain(|tensor| !update.get(tensor.name()).is_ok_and(Tensor::is_removal));
        *self = result;
        Ok(outcomes)
    }

    /// Applies one variable of an update, unless it is a removal.
    fn take_in(&mut self, incoming: &Tensor) -> Result<Outcome> {
        let description = incoming.description()?;
        if description.patch().is_none() {
            // Damage must be found now, and not when half of the result has been written.
            incoming.windows().try_for_each(|window| window.map(drop))?;
        }
        let base = self.get(incoming.name()).cloned();
        match (description.patch(), base) {
            (Some(Patch::Changes(changes)), base) => {
                let base = base.map_err(|error| error.in_context("in the base"))?;
                check_fits(&base.description()?, &description)?;
                let (state, patched) = Patched::check(&base, incoming, changes)?;
                if state == State::Due {
                    self.replace(base.derive(base.description()?, patched))?;
                }
                Ok(state.into())
            }
            (Some(_), Ok(_)) => Ok(Outcome::Removed),
            (Some(_), Err(_)) => Ok(Outcome::AlreadyNew),
            (None, Ok(base)) => {
                let is_new = base.description()? == description && base.has_values_of(incoming)?;
                self.replace(incoming.clone())?;
                Ok(if is_new {
                    Outcome::AlreadyNew
                } else {
                    Outcome::Changed
                })
            }
            (None, Err(_)) => self.push(incoming.clone()).map(|()| Outcome::Added),
        }
    }

    /// Passes `outcome` on, unless `update` says that it was made for another tensor than this `name`.
    fn check_base(&self, name: &str, outcome: Outcome, update: &Envelope) -> Result<Outcome> {
        let stamp = update.metadata.get(&base_key(name));
        let Some(stamp) = stamp.filter(|_| outcome != Outcome::AlreadyNew) else {
            return Ok(outcome);
        };
        if stamp == NO_BASE {
            if self.contains(name) {
                return Err(ErrorKind::Misuse(
                    "the update adds it, but it is there with other values",
                )
                .into());
            }
            return Ok(outcome);
        }

        let expected = u32::from_str_radix(stamp, 16)
            .map_err(|_| Error::malformed("its base is named by no checksum"))?;
        let found = self.get(name)?.crc()?;
        if found != expected {
            return Err(ErrorKind::WrongBase { expected, found }.into());
        }
        Ok(outcome)
    }
}

impl Tensor {
    fn crc(&self) -> Result<u32> {
        let mut crc = crc32fast::Hasher::new();
        for window in self.windows() {
            crc.update(&window?.values);
        }
        Ok(crc.finalize())
    }

    fn is_removal(&self) -> bool {
        self.patch() == Some(&Patch::Removal)
    }
}

fn base_key(name: &str) -> String {
    format!("{BASE_KEY_PREFIX}{name}")
}
