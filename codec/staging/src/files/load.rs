//! Reads a checkpoint to devices. Several threads read straight into slots. The blocks of a frame
//! stay as they are stored, if the device can check and decode them.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};

use varwire_core::{Description, Error, ErrorKind, Message, Result, Scope, Variable};
use varwire_files::internal::Portion;
use varwire_files::{Checkpoint, Tensor};
use varwire_patch::internal::changes_index;

use crate::device::{BLOCK, POLL};
use crate::unpacker::{Block, can_unpack};
use crate::uploads::{Underway, Uploads};
use crate::values::Repr;
use crate::workbench::MAX_PIECE_COUNT;
use crate::{Device, Span, Staging, Values, Work};

/// A tensor, and the memory that it is read into.
struct Transfer<'a, D: Device> {
    tensor: &'a Tensor,
    device: &'a D,
    target: &'a Span<D>,
    /// It is set once a block has been fetched in vain, since the device cannot decode it.
    is_left_to_host: AtomicBool,
}

/// What the threads have started.
struct Started<D: Device> {
    uploads: Vec<Underway<D>>,
    work: Work,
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

        self.load_into(checkpoint, &message.clone().into())?;
        Ok(message)
    }

    /// [`Checkpoint::load_into`] for memory on devices, such as that of a live model. The targets may
    /// be on several, and nothing may be reading them. Returns who did the work.
    ///
    /// # Errors
    /// Fails before it writes anything where that function does, and if a target is not on one of the
    /// devices or would get new LoD or row ids. Otherwise it fails as [`load`](Self::load) does. The
    /// targets then hold unspecified bytes, and nothing is written later.
    pub fn load_into(&self, checkpoint: &Checkpoint, targets: &Scope<Values<D>>) -> Result<Work> {
        let sources = checkpoint.sources_for(targets)?;
        let mut transfers = Vec::new();
        // A file is read fastest from its start to its end.
        for tensor in checkpoint.tensors() {
            let name = tensor.name();
            if let Ok(owner) = targets.owner(name)
                && let (source, description) = &sources[owner]
                && source.name() == name
            {
                let transfer = self.transfer(tensor, description, targets.get(name)?);
                transfers.push(transfer.map_err(|error| error.in_variable(name))?);
            }
        }
        for transfer in &transfers {
            transfer.target.is_ready(BLOCK)?;
        }

        let started = Mutex::new(Started {
            uploads: Vec::new(),
            work: Work::default(),
        });
        let read_batch = |portions: &[Portion]| {
            let ordinal_of = |portion: &Portion| transfers[portion.position].device.ordinal();
            for portions in portions.chunk_by(|a, b| ordinal_of(a) == ordinal_of(b)) {
                let device = transfers[portions[0].position].device;
                let mut uploads = Uploads::with_kernels(self, device);
                let outcome = upload_portions(&mut uploads, &transfers, portions);

                let mut started = started.lock().unwrap_or_else(PoisonError::into_inner);
                started.uploads.push(uploads.underway);
                started.work += outcome?;
                started.check(POLL)?;
            }
            Ok(())
        };

        // Each thread fills one slot while the device empties another.
        let max_thread_count = self.pool().slot_count().div_ceil(2);
        let tensors: Vec<&Tensor> = transfers.iter().map(|transfer| transfer.tensor).collect();
        let outcome = checkpoint.share_out(&tensors, max_thread_count, &read_batch);

        // This comes even after an error, so that nothing is written once the call has returned.
        let mut started = started.into_inner().unwrap_or_else(PoisonError::into_inner);
        for underway in &started.uploads {
            underway.wait()?;
        }
        self.pool().release_finished_copies()?;

        // A refusal stays among the uploads, so it is found again here.
        started
            .check(BLOCK)
            .map_err(|error| name_the_file(checkpoint, error))?;
        outcome.map(|()| started.work)
    }

    fn transfer<'a>(
        &'a self,
        tensor: &'a Tensor,
        description: &Description,
        target: &'a Variable<Values<D>>,
    ) -> Result<Transfer<'a, D>> {
        if changes_index(target, description) {
            return Err(Error::unsupported(
                "giving a tensor on a device new LoD or row ids",
            ));
        }
        let Repr::Device { ordinal, span } = &target.storage().0 else {
            return Err(ErrorKind::Misuse("a target must be on a device").into());
        };
        Ok(Transfer {
            tensor,
            device: self.device(*ordinal)?,
            target: span,
            is_left_to_host: AtomicBool::new(false),
        })
    }
}

impl<D: Device> Started<D> {
    fn check(&mut self, block: bool) -> Result<()> {
        for underway in &mut self.uploads {
            underway.check(block)?;
        }
        self.uploads.retain(|underway| !underway.is_empty());
        Ok(())
    }
}

fn name_the_file(checkpoint: &Checkpoint, error: Error) -> Error {
    let tensor = error.variable().and_then(|name| checkpoint.get(name).ok());
    match tensor.and_then(Tensor::blocks) {
        Some(blocks) => blocks.locate(error),
        None => error,
    }
}

/// Reads the portions into slots, and starts their copies.
fn upload_portions<D: Device>(
    uploads: &mut Uploads<D>,
    transfers: &[Transfer<'_, D>],
    portions: &[Portion],
) -> Result<Work> {
    let mut work = Work::default();
    for Portion { position, range } in portions {
        let transfer = &transfers[*position];
        let as_blocks = transfer.upload_blocks(uploads, range);
        match as_blocks.map_err(|error| error.in_variable(transfer.tensor.name()))? {
            Some(on_device) => work += on_device,
            None => {
                transfer.upload_values(uploads, range)?;
                work.left_to_host += range.end - range.start;
            }
        }
    }
    uploads.flush()?;
    Ok(work)
}

impl<D: Device> Transfer<'_, D> {
    /// Sends a portion as it is stored. Returns `None` if the device cannot take it so.
    fn upload_blocks(&self, uploads: &mut Uploads<D>, range: &Range<u64>) -> Result<Option<Work>> {
        let Some(blocks) = self.tensor.blocks() else {
            return Ok(None);
        };
        if self.is_left_to_host.load(Ordering::Relaxed) || !uploads.can_unpack()? {
            return Ok(None);
        }
        let stored_len = blocks.stored_len(range)?;
        if stored_len > uploads.staging.pool().slot_len() as u64 {
            return Ok(None);
        }

        uploads.make_room(stored_len)?;
        let claims = blocks.fetch(range, uploads.window(stored_len)?)?;
        if claims.len() > MAX_PIECE_COUNT || !claims.iter().all(|(_, claim)| can_unpack(claim)) {
            self.is_left_to_host.store(true, Ordering::Relaxed);
            return Ok(None);
        }

        let mut work = Work::default();
        // Only a chunk has a header before its payload.
        let (first_payload_offset, _) = claims[0];
        if first_payload_offset > 0 {
            work.decompressed_on_device = range.end - range.start;
        } else {
            work.checksummed_on_device = range.end - range.start;
        }
        let blocks = claims.into_iter().map(|(offset, claim)| {
            let variable = self.tensor.name().clone();
            (offset, Block { claim, variable })
        });
        uploads.advance_blocks(stored_len as usize, blocks, self.target, range.start)?;
        Ok(Some(work))
    }

    /// Sends a portion once this thread has verified and decompressed it.
    fn upload_values(&self, uploads: &mut Uploads<D>, range: &Range<u64>) -> Result<()> {
        // A portion that was cut across two slots would have the block at the cut read twice.
        uploads.make_room(range.end - range.start)?;

        let mut offset = range.start;
        while offset < range.end {
            let window = uploads.window(range.end - offset)?;
            let len = window.len();
            self.tensor.read_at(offset, window)?;
            uploads.advance(len, self.target, offset)?;
            offset += len as u64;
        }
        Ok(())
    }
}
