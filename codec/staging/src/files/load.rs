//! Reads a checkpoint to devices. Several threads read, verify and decompress straight into slots.

use std::sync::{Mutex, PoisonError};

use varwire_core::{Error, ErrorKind, Message, Result, Variable};
use varwire_files::internal::Portion;
use varwire_files::{Checkpoint, Tensor};

use crate::device::BLOCK;
use crate::uploads::Uploads;
use crate::values::Repr;
use crate::{Device, Event, Span, Staging, Values};

/// A tensor, and the memory that it is read into.
struct Transfer<'a, D: Device> {
    tensor: &'a Tensor,
    device: &'a D,
    target: &'a Span<D>,
}

impl<D: Device> Staging<D> {
    /// Reads every tensor of a checkpoint into new memory on the device with this ordinal. All is
    /// verified, and the copies have finished, when this returns.
    ///
    /// # Errors
    /// Fails if a tensor cannot be read or is damaged, if there is no such device, if the device is
    /// out of memory or fails, or if no slot comes free in time.
    pub fn load(&self, checkpoint: &Checkpoint, ordinal: u32) -> Result<Message<Values<D>>> {
        let device = self.device(ordinal)?;
        let mut message = Message::from(checkpoint.envelope().clone());
        for (name, description) in checkpoint.descriptions()? {
            let span = self
                .allocate(device, description.byte_len())
                .map_err(|error| error.in_variable(&name))?;
            let values = Values(Repr::Device { ordinal, span });
            message.push(name, Variable::new(description, values)?)?;
        }

        let variables = message.variables().iter();
        let targets = variables.map(|(name, variable)| (name.as_str(), variable.storage()));
        self.load_into(checkpoint, targets)?;
        Ok(message)
    }

    /// Reads the named tensors into memory that exists, such as that of a live model. The targets
    /// may be on several devices, and nothing may be reading them.
    ///
    /// # Errors
    /// Fails before it writes anything if a name is unknown, or if a target is not on one of the
    /// devices or does not have the size of its tensor. Otherwise it fails as [`load`](Self::load)
    /// does. The targets then hold some new values and some old ones, but no damaged value, and
    /// nothing is written later.
    pub fn load_into<'a>(
        &self,
        checkpoint: &Checkpoint,
        targets: impl IntoIterator<Item = (&'a str, &'a Values<D>)>,
    ) -> Result<()> {
        let mut transfers = Vec::new();
        for (name, values) in targets {
            let transfer = self.transfer(checkpoint.get(name)?, values);
            transfers.push(transfer.map_err(|error| error.in_variable(name))?);
        }
        for transfer in &transfers {
            transfer.target.is_ready(BLOCK)?;
        }

        let started = Mutex::new(Vec::new());
        let read_batch = |portions: &[Portion]| {
            let ordinal_of = |portion: &Portion| transfers[portion.position].device.ordinal();
            for portions in portions.chunk_by(|a, b| ordinal_of(a) == ordinal_of(b)) {
                let mut uploads = Uploads::new(self, transfers[portions[0].position].device);
                let outcome = upload_portions(&mut uploads, &transfers, portions);
                let mut started = started.lock().unwrap_or_else(PoisonError::into_inner);
                started.extend(uploads.latest().cloned());
                outcome?;
            }
            Ok(())
        };

        // Each thread fills one slot while the device empties another.
        let max_thread_count = self.pool().slot_count().div_ceil(2);
        let tensors: Vec<&Tensor> = transfers.iter().map(|transfer| transfer.tensor).collect();
        let outcome = checkpoint.share_out(&tensors, max_thread_count, &read_batch);

        // This comes even after an error, so that nothing is written once the call has returned.
        for upload in started.into_inner().unwrap_or_else(PoisonError::into_inner) {
            upload.is_done(BLOCK)?;
        }
        self.pool().release_finished_copies()?;
        outcome
    }

    fn transfer<'a>(
        &'a self,
        tensor: &'a Tensor,
        values: &'a Values<D>,
    ) -> Result<Transfer<'a, D>> {
        let Repr::Device { ordinal, span } = &values.0 else {
            return Err(ErrorKind::Misuse("a target must be on a device").into());
        };
        if span.len != tensor.byte_len() {
            return Err(Error::from(ErrorKind::LengthMismatch {
                expected: tensor.byte_len(),
                found: span.len,
            }));
        }
        Ok(Transfer {
            tensor,
            device: self.device(*ordinal)?,
            target: span,
        })
    }
}

/// Reads the portions into slots, and starts their copies.
fn upload_portions<D: Device>(
    uploads: &mut Uploads<D>,
    transfers: &[Transfer<'_, D>],
    portions: &[Portion],
) -> Result<()> {
    for Portion { position, range } in portions {
        let Transfer { tensor, target, .. } = transfers[*position];
        // A portion that was cut across two slots would have the block at the cut read twice.
        uploads.make_room(range.end - range.start)?;

        let mut offset = range.start;
        while offset < range.end {
            let window = uploads.window(range.end - offset)?;
            let len = window.len();
            tensor.read_at(offset, window)?;
            uploads.advance(len, target, offset)?;
            offset += len as u64;
        }
    }
    uploads.flush()
}
