//! Applies an update to tensors on a device, in two steps.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use varwire_core::{Changes, Error, ErrorKind, Message, Name, Patch, Result, Scope, Variable};
use varwire_patch::Outcome;
use varwire_patch::internal::{
    CrcChange, State, apply_to_one, changes_index, check_result, find_blocks, pair_up, state_of,
};

use super::{as_bytes, block_at, blocks_to_compare, cut_list, encode_list};
use crate::device::BLOCK;
use crate::values::Repr;
use crate::workbench::{ChangeTask, ChangedBlock, Lease, Workbench};
use crate::{Device, Event, Place, Span, Staging, Values};

/// An update that is known to fit a model on devices, ready to be stored. [`Staging::check`] makes one.
///
/// The new words and any whole tensors are on the devices already, in memory of their own.
#[derive(Debug)]
#[must_use = "nothing changes until it is committed"]
pub struct Checked<D: Device> {
    /// By ordinal.
    writes: BTreeMap<u32, Writes<D>>,
    outcomes: Vec<(Name, Outcome)>,
}

/// What one device has to store.
#[derive(Debug)]
struct Writes<D: Device> {
    staging: Staging<D>,
    device: D,
    /// It is `None` if the device has no kernels.
    lease: Option<Lease<D>>,
    blocks: Vec<ChangedBlock<D>>,
    /// Whole tensors, each with the memory that it overwrites.
    copies: Vec<[Span<D>; 2]>,
}

impl<D: Device> Staging<D> {
    /// `varwire::patch::check` for a model on devices: verifies all of `update`, and writes nothing to
    /// the model. Tensors that have the same memory count as tied. No others may overlap.
    ///
    /// # Errors
    /// Fails as that function does, or if a tensor is on the host or would get new LoD or row ids. It
    /// also fails if a device is missing, out of memory or fails, or if no slot comes free in time.
    pub fn check(&self, model: &Scope<Values<D>>, update: &Message) -> Result<Checked<D>> {
        let memory_of = |name: &Name, tensor: &Variable<Values<D>>| {
            let (ordinal, span) = span_of(tensor).map_err(|error| error.in_variable(name))?;
            // Empty tensors can have any address.
            Ok((
                ordinal,
                span.address(),
                span.len,
                (span.len == 0).then(|| name.clone()),
            ))
        };
        let mut checked = Checked {
            writes: BTreeMap::new(),
            outcomes: Vec::new(),
        };
        for pair in pair_up(model, update, memory_of)? {
            let outcome = pair
                .fitting_base()
                .and_then(|base| match (base, pair.twin) {
                    (None, _) => Ok(Outcome::AlreadyNew),
                    (Some(_), Some(twin)) => Ok(checked.outcomes[twin].1),
                    (Some(base), None) => {
                        checked.writes_for(self, base)?.prepare(base, pair.incoming)
                    }
                });
            let outcome = outcome.map_err(|error| error.in_variable(pair.name))?;
            checked.outcomes.push((pair.name.clone(), outcome));
        }
        Ok(checked)
    }
}

impl<D: Device> Checked<D> {
    /// What it does to each tensor, in the order of the update.
    pub fn outcomes(&self) -> &[(Name, Outcome)] {
        &self.outcomes
    }

    /// Stores the new values, and waits for that. Nothing may be reading the model meanwhile, nor have
    /// written to it since the check. It allocates nothing on a device, and needs no slot.
    ///
    /// # Errors
    /// Fails only if a device does.
    pub fn commit(self) -> Result<()> {
        for mut writes in self.writes.into_values() {
            if let Some(lease) = &mut writes.lease {
                lease
                    .workbench()
                    .work_on(ChangeTask::Store, &writes.blocks)?;
            }
            if !writes.copies.is_empty() {
                writes.device.copy(&writes.copies)?.is_done(BLOCK)?;
            }
        }
        Ok(())
    }

    fn writes_for(
        &mut self,
        staging: &Staging<D>,
        base: &Variable<Values<D>>,
    ) -> Result<&mut Writes<D>> {
        let (ordinal, _) = span_of(base)?;
        Ok(match self.writes.entry(ordinal) {
            Entry::Occupied(writes) => writes.into_mut(),
            Entry::Vacant(room) => room.insert(Writes {
                staging: staging.clone(),
                device: staging.device(ordinal)?.clone(),
                lease: staging.workbench_of(ordinal)?,
                blocks: Vec::new(),
                copies: Vec::new(),
            }),
        })
    }
}

impl<D: Device> Writes<D> {
    /// Readies all that `incoming` stores in `base`, which it fits.
    fn prepare(&mut self, base: &Variable<Values<D>>, incoming: &Variable) -> Result<Outcome> {
        if changes_index(base, incoming) {
            return Err(Error::unsupported(
                "changing the LoD or row ids of a tensor on a device",
            ));
        }
        let (_, span) = span_of(base)?;
        span.is_ready(BLOCK)?;
        let Some(lease) = &mut self.lease else {
            return self.prepare_on_host(base, incoming);
        };
        let workbench = lease.workbench();

        let Some(Patch::Changes(changes)) = incoming.patch() else {
            let new = upload(&self.staging, &self.device, incoming)?;
            let counts = workbench.work_on(ChangeTask::Find, &blocks_to_compare(span, &new, 1))?;
            if counts.iter().all(|&count| count == 0) {
                return Ok(Outcome::AlreadyNew);
            }
            self.copies.push([new, span.clone()]);
            return Ok(Outcome::Changed);
        };

        let state = state_of(workbench.checksums(std::slice::from_ref(span))?[0], changes)?;
        if state == State::Due {
            let blocks = resolve(
                &self.staging,
                &self.device,
                workbench,
                span,
                changes,
                incoming.bytes(),
            )?;
            self.blocks.extend(blocks);
        }
        Ok(state.into())
    }

    /// Brings the whole tensor to the host, and sends its new values back to memory of their own.
    fn prepare_on_host(
        &mut self,
        base: &Variable<Values<D>>,
        incoming: &Variable,
    ) -> Result<Outcome> {
        let mut tensor = self.staging.download(base)?;
        let outcome = apply_to_one(&mut tensor, incoming)?;
        if outcome == Outcome::Changed && tensor.byte_len() > 0 {
            let (_, span) = span_of(base)?;
            self.copies
                .push([upload(&self.staging, &self.device, &tensor)?, span.clone()]);
        }
        Ok(outcome)
    }
}

/// Has the device work out the new words of a patch that is due, and checks the result that they give.
fn resolve<D: Device>(
    staging: &Staging<D>,
    device: &D,
    workbench: &mut dyn Workbench<D>,
    base: &Span<D>,
    changes: &Changes,
    coded: &[u8],
) -> Result<Vec<ChangedBlock<D>>> {
    let word_len = changes.tensor().dtype().word_len();
    let listed = find_blocks(changes, coded)?;
    let mut differences = Vec::new();
    let mut of_block = Vec::new();
    for block in &listed {
        block.decode_from(coded, &mut of_block)?;
        differences.extend_from_slice(&of_block);
    }

    let list = upload(staging, device, &as_bytes(encode_list(&differences))?)?;
    let counts = listed.iter().map(|block| block.change_count as u64);
    let mut blocks = Vec::new();
    for (block, list) in listed.iter().zip(cut_list(&list, counts)) {
        blocks.push(ChangedBlock {
            base: block_at(base, block.range.start),
            new: None,
            list,
            word_len,
        });
    }
    workbench.work_on(ChangeTask::Resolve, &blocks)?;

    let mut resolved = differences
        .iter()
        .zip(staging.download_list(device.ordinal(), &list)?);
    let mut crc_change = CrcChange::new(base.len);
    for block in &listed {
        for (change, word) in resolved.by_ref().take(block.change_count) {
            let new = word.difference;
            let offset = block.range.start + word.offset(word_len) as u64;
            crc_change.flip(offset, change.undone_from(new, word_len) ^ new);
        }
    }
    check_result(changes.base_crc() ^ crc_change.value(), changes)?;
    Ok(blocks)
}

/// Copies values to new memory on the device, and waits for them.
fn upload<D: Device>(staging: &Staging<D>, device: &D, variable: &Variable) -> Result<Span<D>> {
    let uploaded = staging.upload(variable, Place::Device(device.ordinal()))?;
    uploaded.storage().wait()?;
    Ok(span_of(&uploaded)?.1.clone())
}

fn span_of<D: Device>(tensor: &Variable<Values<D>>) -> Result<(u32, &Span<D>)> {
    match &tensor.storage().0 {
        Repr::Device { ordinal, span } => Ok((*ordinal, span)),
        _ => Err(ErrorKind::Misuse("a tensor that is updated must be on a device").into()),
    }
}
