//! Fills a slot through the kernels, in up to two *stages*.
//!
//! The first compresses chunks into scratch memory, and checksums their values. The host then reads
//! how long the payloads are. The second checksums what will be sent, and copies it to the slot.
//! Without chunks there is only the second.
//!
//! Each stage first gathers its pieces in scratch memory. Many small ones then cross in one copy.
//! And a tensor is read only once, so a checksum fits its bytes even if the application is writing
//! to that tensor.

use std::ops::Range;
use std::sync::Arc;

use crc32fast::Hasher;
use varwire_core::{ErrorKind, Result};

use super::Cuda;
use super::flight::Flight;
use super::kernels::{ChangesJob, CopyJob, CrcJob, EncodeJob, Kernels};
use super::pinned::Pinned;
use super::runner::{PART_LEN, Runner, part_count, parts};
use super::table::Jobs;
use crate::device::BLOCK;
use crate::workbench::{
    self, CHANGE_LEN, ChangeTask, ChangedBlock, MAX_PIECE_COUNT, Made, PIECE_ALIGNMENT, Placed,
    Task,
};
use crate::{Device, Pinned as _, Span};

/// The kernels are fastest on ranges that start at a multiple of this.
const VECTOR_LEN: u64 = 16;

#[derive(Debug)]
pub(super) struct Workbench {
    device: Cuda,
    runner: Runner,
    slot_len: u64,
    /// Room for what will be sent, then for the chunks' values, then for their payloads. It has only
    /// as many of those as have been needed.
    scratch: Span<Cuda>,
    pieces: Vec<Piece>,
    stage: Stage,
}

#[derive(Debug)]
struct Piece {
    /// Where it is now: in its tensor, or in scratch memory as values or as a payload.
    bytes: Span<Cuda>,
    task: Task,
    decoded_len: usize,
    /// It is known after the first stage.
    decoded_crc: u32,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Idle,
    Compressing(Compressing),
    /// There is a job for each part of each piece that needs a checksum.
    Sending(Jobs<CrcJob>),
}

/// Both arrays have a job for each chunk.
#[derive(Clone, Copy, Debug)]
struct Compressing {
    encodings: Jobs<EncodeJob>,
    checksums: Jobs<CrcJob>,
}

impl Workbench {
    pub(super) fn new(device: &Cuda, kernels: &Arc<Kernels>, slot_len: usize) -> Result<Self> {
        let max_part_count = MAX_PIECE_COUNT + slot_len / PART_LEN as usize;
        let len_per_part = size_of::<CopyJob>() + size_of::<EncodeJob>() + size_of::<CrcJob>();
        Ok(Self {
            device: device.clone(),
            runner: Runner::new(&device.context, kernels, max_part_count * len_per_part)?,
            slot_len: slot_len.next_multiple_of(PIECE_ALIGNMENT) as u64,
            scratch: Span::whole(device.allocate(0)?, 0),
            pieces: Vec::new(),
            stage: Stage::Idle,
        })
    }

    fn compress(&mut self) -> Result<()> {
        let sources = self.sources();
        let gatherings = self.gather(self.slot_len);
        let mut encodings = Vec::new();
        let mut checksums = Vec::new();
        let mut offset = 2 * self.slot_len;
        for Piece { bytes, task, .. } in &self.pieces {
            let Task::Compress { layout } = *task else {
                continue;
            };
            let room = self
                .scratch
                .slice(offset, EncodeJob::payload_room(bytes.len));
            offset += room.len.next_multiple_of(VECTOR_LEN);
            checksums.push(crc_job(bytes));
            encodings.push(EncodeJob {
                data: bytes.address(),
                payload: room.address(),
                data_len: bytes.len as u32,
                payload_len: 0,
                layout,
                unused: 0,
            });
        }

        self.runner.table.clear();
        let gatherings = self.runner.table.push(&gatherings)?;
        let encodings = self.runner.table.push(&encodings)?;
        let checksums = self.runner.table.push(&checksums)?;
        self.prepare_flight(sources, None).launch(|driver| {
            // SAFETY: each job names slices of the sources or of the scratch memory.
            unsafe {
                self.runner
                    .launch(driver, self.runner.kernels.copy_ranges, gatherings)?;
                self.runner
                    .launch(driver, self.runner.kernels.encode_fields, encodings)?;
                self.runner
                    .launch(driver, self.runner.kernels.crc32, checksums)
            }
        })?;
        self.stage = Stage::Compressing(Compressing {
            encodings,
            checksums,
        });
        Ok(())
    }

    /// Notes the results of the first stage.
    fn take_payloads(&mut self, jobs: Compressing) {
        let encodings = self.runner.table.read(jobs.encodings);
        let checksums = self.runner.table.read(jobs.checksums);
        let chunks = self
            .pieces
            .iter_mut()
            .filter(|piece| piece.task.is_compression());
        for (index, piece) in chunks.enumerate() {
            let encoding = encodings[index];
            piece.decoded_crc = checksums[index].crc;
            if (1..encoding.data_len).contains(&encoding.payload_len) {
                let offset = encoding.payload - self.scratch.address();
                piece.bytes = self.scratch.slice(offset, encoding.payload_len.into());
            }
        }
    }

    fn send(&mut self, slot: &mut Pinned) -> Result<()> {
        let sources = self.sources();
        let gatherings = self.gather(0);
        let sent_len = self.pieces.last().map_or(0, |piece| piece.place().end);
        if sent_len > slot.as_ref().len() {
            return Err(ErrorKind::Misuse("the pinned memory is busy or too short").into());
        }
        let mut checksums = Vec::new();
        for piece in self.pieces.iter().filter(|piece| piece.task != Task::Copy) {
            checksums.extend(parts(&piece.bytes).map(|part| crc_job(&part)));
        }

        self.runner.table.clear();
        let gatherings = self.runner.table.push(&gatherings)?;
        let checksums = self.runner.table.push(&checksums)?;
        self.prepare_flight(sources, Some(slot)).launch(|driver| {
            let to = slot.block().start();
            let from = self.scratch.address();
            // SAFETY: as in `compress`. The copy ends within the scratch memory and the slot, which
            // the flight holds too.
            unsafe {
                self.runner
                    .launch(driver, self.runner.kernels.copy_ranges, gatherings)?;
                driver.cuMemcpyDtoHAsync_v2(to, from, sent_len, self.runner.stream.handle)?;
                self.runner
                    .launch(driver, self.runner.kernels.crc32, checksums)
            }
        })?;
        self.stage = Stage::Sending(checksums);
        Ok(())
    }

    fn sources(&self) -> Vec<Span<Cuda>> {
        self.pieces
            .iter()
            .map(|piece| piece.bytes.clone())
            .collect()
    }

    /// Moves the pieces to the scratch memory from `offset` on, once the returned jobs have run.
    fn gather(&mut self, mut offset: u64) -> Vec<CopyJob> {
        let mut jobs = Vec::new();
        for piece in &mut self.pieces {
            let target = self.scratch.slice(offset, piece.bytes.len);
            for (from, to) in parts(&piece.bytes).zip(parts(&target)) {
                jobs.push(CopyJob {
                    to: to.address(),
                    from: from.address(),
                    len: from.len,
                });
            }
            offset += target.len.next_multiple_of(PIECE_ALIGNMENT as u64);
            piece.bytes = target;
        }
        jobs
    }

    /// A flight that holds `spans` and the scratch memory.
    fn prepare_flight(&mut self, mut spans: Vec<Span<Cuda>>, slot: Option<&mut Pinned>) -> Flight {
        spans.push(self.scratch.clone());
        self.runner.prepare_flight(spans, slot)
    }
}

impl workbench::Workbench<Cuda> for Workbench {
    fn reserve(&mut self, compresses: bool) -> Result<()> {
        // A payload's room is at most twice its chunk and a byte, before it is aligned.
        let payloads_len = 2 * self.slot_len + MAX_PIECE_COUNT as u64 * VECTOR_LEN;
        let len = if compresses {
            2 * self.slot_len + payloads_len
        } else {
            self.slot_len
        };
        if self.scratch.len < len {
            self.scratch = Span::whole(self.device.allocate(len)?, len);
        }
        Ok(())
    }

    fn start(&mut self, pieces: Vec<(Span<Cuda>, Task)>, slot: &mut Pinned) -> Result<()> {
        debug_assert!(self.pieces.is_empty());
        for (bytes, task) in pieces {
            self.pieces.push(Piece {
                decoded_len: bytes.len as usize,
                bytes,
                task,
                decoded_crc: 0,
            });
        }
        if self.pieces.iter().any(|piece| piece.task.is_compression()) {
            self.compress()
        } else {
            self.send(slot)
        }
    }

    fn go_on(&mut self, slot: &mut Pinned, block: bool) -> Result<()> {
        if let Stage::Compressing(jobs) = self.stage
            && self.runner.table.pinned.is_idle(block)?
        {
            self.take_payloads(jobs);
            self.send(slot)?;
        }
        Ok(())
    }

    fn finish(&mut self, slot: &mut Pinned, block: bool) -> Result<Option<Vec<Placed>>> {
        self.go_on(slot, block)?;
        let Stage::Sending(checksums) = self.stage else {
            return Ok(None);
        };
        if !self.runner.table.pinned.is_idle(block)? {
            return Ok(None);
        }

        let mut checksums = self.runner.table.read(checksums).into_iter();
        let mut places = Vec::new();
        for piece in &self.pieces {
            let mut take_crc = || join_crcs(checksums.by_ref().take(part_count(&piece.bytes)));
            let made = match piece.task {
                Task::Copy => Made::Values,
                Task::Checksum => Made::CheckedValues { crc: take_crc() },
                Task::Compress { .. } => Made::Chunk {
                    decoded_len: piece.decoded_len,
                    decoded_crc: piece.decoded_crc,
                    payload_crc: take_crc(),
                },
            };
            places.push(Placed {
                range: piece.place(),
                made,
            });
        }
        Ok(Some(places))
    }

    fn checksums(&mut self, spans: &[Span<Cuda>]) -> Result<Vec<u32>> {
        let all_parts: Vec<_> = spans.iter().flat_map(parts).collect();
        let mut results = Vec::new();
        for some_parts in all_parts.chunks(MAX_PIECE_COUNT) {
            let jobs: Vec<CrcJob> = some_parts.iter().map(crc_job).collect();
            // SAFETY: each job names one of the parts.
            results.extend(unsafe {
                self.runner
                    .run(self.runner.kernels.crc32, &jobs, some_parts.to_vec())
            }?);
        }

        let mut results = results.into_iter();
        let crc_of = |span: &Span<Cuda>| join_crcs(results.by_ref().take(part_count(span)));
        Ok(spans.iter().map(crc_of).collect())
    }

    fn work_on(&mut self, task: ChangeTask, blocks: &[ChangedBlock<Cuda>]) -> Result<Vec<u32>> {
        let kernel = match task {
            ChangeTask::Find => self.runner.kernels.find_changes,
            ChangeTask::Resolve => self.runner.kernels.resolve_changes,
            ChangeTask::Store => self.runner.kernels.store_changes,
        };
        let mut counts = Vec::new();
        for some_blocks in blocks.chunks(MAX_PIECE_COUNT) {
            let mut jobs = Vec::new();
            let mut spans = Vec::new();
            for ChangedBlock {
                base,
                new,
                list,
                word_len,
            } in some_blocks
            {
                let updated = new.as_ref().unwrap_or(base).slice(0, base.len);
                jobs.push(ChangesJob {
                    base: base.address(),
                    updated: updated.address(),
                    list: list.address(),
                    len: base.len as u32,
                    word_len: *word_len as u32,
                    list_count: (list.len / CHANGE_LEN) as u32,
                    found_count: 0,
                });
                spans.extend([base.clone(), updated, list.clone()]);
            }
            // SAFETY: each job names three of the spans, and the kernels check each position.
            let finished = unsafe { self.runner.run(kernel, &jobs, spans) }?;
            counts.extend(finished.iter().map(|job| job.found_count));
        }
        Ok(counts)
    }

    fn clear(&mut self) -> Result<()> {
        self.runner.table.pinned.is_idle(BLOCK)?;
        self.pieces.clear();
        self.stage = Stage::Idle;
        Ok(())
    }
}

impl Piece {
    /// Where it lies in the slot, which is where the second stage has gathered it.
    fn place(&self) -> Range<usize> {
        let range = self.bytes.range();
        range.start as usize..range.end as usize
    }
}

/// `span` is a part or a chunk, so it has at most 4 MiB.
fn crc_job(span: &Span<Cuda>) -> CrcJob {
    CrcJob {
        data: span.address(),
        len: span.len as u32,
        crc: 0,
    }
}

/// The checksum of the bytes of these finished jobs, one after another.
fn join_crcs(mut jobs: impl Iterator<Item = CrcJob>) -> u32 {
    let hasher_of = |job: CrcJob| Hasher::new_with_initial_len(job.crc, job.len.into());
    let mut joined = jobs.next().map(hasher_of).unwrap_or_default();
    for job in jobs {
        joined.combine(&hasher_of(job));
    }
    joined.finalize()
}
