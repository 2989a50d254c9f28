//! Makes and applies updates of checkpoints, in little memory.

mod make;
mod patched;

use crc32fast::Hasher;
use varwire_core::{ErrorKind, Name, Patch, Result};
use varwire_patch::Outcome;
use varwire_patch::internal::{REPLACES_KEY, State, check_fits, removal};

use crate::{Checkpoint, Tensor};
use make::Spool;
use patched::Patched;
pub(crate) use patched::check_coding;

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
        let mut spool = Spool::new()?;
        for tensor in new.tensors() {
            let patch = spool.make_patch(self.get(tensor.name()).ok(), tensor);
            let patch = patch.map_err(|error| error.in_variable(tensor.name()))?;
            update.push(patch.unwrap_or_else(|| tensor.clone()))?;
            progress(tensor.byte_len());
        }
        for tensor in self.tensors() {
            if !new.contains(tensor.name()) {
                update.push(Tensor::new(tensor.name(), removal()))?;
            }
        }

        // A whole tensor does not name its base, so without this an update that has no patches would
        // be taken in any order.
        let replaced = self.replaced_by(&update);
        if !replaced.is_empty() {
            let stamp = stamp_of(&replaced)?;
            update
                .envelope_mut()
                .metadata
                .insert(REPLACES_KEY.into(), stamp);
        }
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
        let progress = self.observer.begin(Some(update.byte_len()));
        let mut result = self.clone();
        let mut outcomes = Vec::new();
        for incoming in update.tensors() {
            let name = incoming.name();
            let outcome = result
                .take_in(incoming)
                .map_err(|error| error.in_variable(name))?;
            outcomes.push((name.clone(), outcome));
            progress(incoming.byte_len());
        }

        *result.envelope_mut() = update.envelope().clone();
        let replaces_values = |(name, outcome): &(Name, Outcome)| {
            *outcome == Outcome::Changed && update.has_whole(name)
        };
        if let Some(stamp) = result.envelope_mut().metadata.remove(REPLACES_KEY)
            && outcomes.iter().any(replaces_values)
            && stamp != stamp_of(&self.replaced_by(update))?
        {
            let what = "the tensors that the update replaces";
            return Err(ErrorKind::Checksum { what }.into());
        }

        result.retain(|tensor| !update.get(tensor.name()).is_ok_and(Tensor::is_removal));
        *self = result;
        Ok(outcomes)
    }

    /// Applies one variable of an update, unless it is a removal.
    fn take_in(&mut self, incoming: &Tensor) -> Result<Outcome> {
        let description = incoming.description()?;
        let base = self.get(incoming.name()).cloned();
        match (description.patch(), base) {
            (Some(Patch::Changes(changes)), base) => {
                let base = base?;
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

    fn has_whole(&self, name: &str) -> bool {
        self.get(name).is_ok_and(|tensor| tensor.patch().is_none())
    }

    /// Its tensors that `update` has whole, ordered by name.
    fn replaced_by(&self, update: &Self) -> Vec<&Tensor> {
        let mut replaced: Vec<&Tensor> = self.tensors().iter().collect();
        replaced.retain(|tensor| update.has_whole(tensor.name()));
        replaced.sort_by_key(|tensor| tensor.name());
        replaced
    }
}

impl Tensor {
    fn is_removal(&self) -> bool {
        self.patch() == Some(&Patch::Removal)
    }
}

/// The CRC-32 of the values of these tensors, one after another.
fn stamp_of(tensors: &[&Tensor]) -> Result<String> {
    let mut crc = Hasher::new();
    for tensor in tensors {
        for window in tensor.windows() {
            crc.update(&window?.values);
        }
    }
    Ok(format!("{:08x}", crc.finalize()))
}
