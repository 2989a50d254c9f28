//! Empties a slot through the kernels: one copy to scratch memory, and one launch that checks each
//! parcel there and then copies or decodes it to its place. The host looks at the verdicts later.

use std::sync::{Arc, OnceLock};

use bytemuck::{Zeroable, pod_read_unaligned};
use varwire_core::{ErrorKind, Result};
use varwire_frame::Codec;
use varwire_frame::handover::{Claim, Fault};

use super::Cuda;
use super::block::Block;
use super::flight::Flight;
use super::kernels::{Kernels, UnpackJob};
use super::pinned::Pinned;
use super::runner::{PART_LEN, Runner, parts};
use crate::device::{BLOCK, POLL};
use crate::unpacker::{self, Parcel, Receipt as _};
use crate::workbench::MAX_PIECE_COUNT;
use crate::{Device, Event, Pinned as _, Span};

// The bits of a job's steps, and its verdicts, as `unpack.cuh` has them.
const CHECK_PAYLOAD: u32 = 1;
const DECODE_FIELDS: u32 = 2;
const CHECK_DATA: u32 = 4;

const DONE: u32 = 1;
const WRONG_PAYLOAD_CRC: u32 = 2;
const INVALID_PAYLOAD: u32 = 3;
const WRONG_DATA_CRC: u32 = 4;

#[derive(Debug)]
pub(super) struct Unpacker {
    runner: Runner,
    /// A copy of the slot.
    scratch: Span<Cuda>,
    /// The receipt whose verdicts may still be in the table.
    last: Option<Arc<Receipt>>,
}

impl Unpacker {
    pub(super) fn new(device: &Cuda, kernels: &Arc<Kernels>, slot_len: usize) -> Result<Self> {
        let scratch = Span::whole(device.allocate(slot_len as u64)?, slot_len as u64);
        // A slot is flushed once it has the most parcels, and one read can add as many.
        let max_job_count = 2 * MAX_PIECE_COUNT + slot_len / PART_LEN as usize;
        let table_len = max_job_count * size_of::<UnpackJob>();
        Ok(Self {
            runner: Runner::new(&device.context, kernels, table_len)?,
            scratch,
            last: None,
        })
    }

    /// Waits for the last slot, and takes its verdicts out of the table.
    fn clear(&mut self) -> Result<()> {
        self.runner.table.pinned.is_idle(BLOCK)?;
        if let Some(last) = &self.last {
            last.verdicts()?;
        }
        self.last = None;
        self.runner.table.clear();
        Ok(())
    }
}

impl unpacker::Unpacker<Cuda> for Unpacker {
    fn is_idle(&mut self) -> Result<bool> {
        self.runner.table.pinned.is_idle(POLL)
    }

    fn start(
        &mut self,
        slot: &mut Pinned,
        parcels: &[Parcel<Cuda>],
    ) -> Result<Arc<dyn unpacker::Receipt>> {
        self.clear()?;
        let mut jobs = Vec::new();
        let mut parcel_indices = Vec::new();
        let mut spans = vec![self.scratch.clone()];
        let mut filled_len = 0;
        for (
            index,
            Parcel {
                offset,
                target,
                block,
            },
        ) in parcels.iter().enumerate()
        {
            let stored_len = block
                .as_ref()
                .map_or(target.len, |block| block.claim.stored_len as u64);
            let payload = self.scratch.slice(*offset as u64, stored_len);
            match block {
                Some(block) => jobs.push(block_job(&payload, target, &block.claim)),
                None => jobs.extend(
                    parts(&payload)
                        .zip(parts(target))
                        .map(|(from, to)| copy_job(&from, &to)),
                ),
            }
            parcel_indices.resize(jobs.len(), index);
            spans.push(target.clone());
            filled_len = payload.range().end as usize;
        }
        if filled_len > slot.as_ref().len() {
            return Err(ErrorKind::Misuse("the pinned memory is busy or too short").into());
        }

        let jobs = self.runner.table.push(&jobs)?;
        let flight = self
            .runner
            .prepare_flight(spans, Some(slot))
            .launch(|driver| {
                let from = slot.block().start();
                let stream = self.runner.stream.handle;
                // SAFETY: the copy ends within the slot and the scratch memory, and each job names a
                // slice of that and one of a target. The flight holds them all. Whatever a payload says,
                // the kernel stays within those two slices.
                unsafe {
                    driver.cuMemcpyHtoDAsync_v2(
                        self.scratch.address(),
                        from,
                        filled_len,
                        stream,
                    )?;
                    self.runner
                        .launch(driver, self.runner.kernels.unpack_blocks, jobs)
                }
            })?;

        let receipt = Arc::new(Receipt {
            flight,
            table: self.runner.table.pinned.block().clone(),
            parcel_indices,
            verdicts: OnceLock::new(),
        });
        self.last = Some(receipt.clone());
        Ok(receipt)
    }
}

fn copy_job(payload: &Span<Cuda>, target: &Span<Cuda>) -> UnpackJob {
    UnpackJob {
        data: target.address(),
        payload: payload.address(),
        data_len: target.len as u32,
        payload_len: payload.len as u32,
        ..UnpackJob::zeroed()
    }
}

fn block_job(payload: &Span<Cuda>, target: &Span<Cuda>, claim: &Claim) -> UnpackJob {
    // A copy of a shorter payload would read past it.
    assert!(unpacker::can_unpack(claim));
    let mut job = copy_job(payload, target);
    if let Some(crc) = claim.payload_crc {
        job.steps |= CHECK_PAYLOAD;
        job.payload_crc = crc;
    }
    if claim.codec_id == Codec::Fields.id() {
        job.steps |= DECODE_FIELDS;
    }
    if let Some(crc) = claim.decoded_crc {
        job.steps |= CHECK_DATA;
        job.data_crc = crc;
    }
    job
}

#[derive(Debug)]
struct Receipt {
    flight: Flight,
    /// It starts with the jobs, until `verdicts` is set.
    table: Arc<Block>,
    /// For each job, the parcel that it is for.
    parcel_indices: Vec<usize>,
    verdicts: OnceLock<Vec<u32>>,
}

impl Receipt {
    /// Waits for the verdict on each job.
    fn verdicts(&self) -> Result<&[u32]> {
        self.is_done(BLOCK)?;
        Ok(self.verdicts.get_or_init(|| {
            let len = self.parcel_indices.len() * size_of::<UnpackJob>();
            // SAFETY: the table starts with these jobs. The kernel has finished, and the unpacker
            // writes to the table again only once this closure has returned.
            let bytes = unsafe { std::slice::from_raw_parts(self.table.start(), len) };
            let jobs = bytes.chunks_exact(size_of::<UnpackJob>());
            jobs.map(|job| pod_read_unaligned::<UnpackJob>(job).verdict)
                .collect()
        }))
    }
}

impl unpacker::Receipt for Receipt {
    fn is_done(&self, block: bool) -> Result<bool> {
        self.flight.is_done(block)
    }

    fn first_fault(&self) -> Result<Option<(usize, Fault)>> {
        for (&verdict, &index) in self.verdicts()?.iter().zip(&self.parcel_indices) {
            let fault = match verdict {
                DONE => continue,
                WRONG_PAYLOAD_CRC => Fault::PayloadCrc,
                INVALID_PAYLOAD => Fault::Payload,
                WRONG_DATA_CRC => Fault::DecodedCrc,
                _ => return Err(ErrorKind::Device("a kernel gave no verdict".into()).into()),
            };
            return Ok(Some((index, fault)));
        }
        Ok(None)
    }
}
