//! Fills a slot through the kernels, in up to two *stages*.
//!
//! The first compresses chunks into scratch memory, and checksums their values. The host then reads
//! how long the payloads are. The second stage checksums what will be sent, gathers it if it lies in
//! many places, and copies it to the slot. Without chunks there is only the second.

use std::ops::Range;
use std::sync::Arc;

use crc32fast::Hasher;
use varwire_core::{ErrorKind, Result};

use super::Cuda;
use super::driver::Driver;
use super::flight::{Cargo, Flight};
use super::kernels::{CopyJob, CrcJob, EncodeJob, Job, Kernels};
use super::pinned::Pinned;
use super::stream::Stream;
use super::table::{Jobs, Table};
use crate::device::BLOCK;
use crate::workbench::{self, MAX_COPY_COUNT, MAX_PIECE_COUNT, Made, PIECE_ALIGNMENT, Task};
use crate::{Device, Pinned as _, Span};

/// A longer piece is checksummed or gathered in *parts*, so that several blocks of threads share it.
const PART_LEN: u64 = 256 << 10;

/// The kernels are fastest on ranges that start at a multiple of this.
const VECTOR_LEN: u64 = 16;

#[derive(Debug)]
pub(super) struct Workbench {
    kernels: Arc<Kernels>,
    /// With a stream each, the kernels of one slot overlap the copy of another.
    stream: Arc<Stream>,
    table: Table,
    /// The slot's twin on the GPU, in which pieces are gathered.
    gathered: Span<Cuda>,
    /// Where chunks are compressed to.
    payloads: Span<Cuda>,
    pieces: Vec<Piece>,
    stage: Stage,
}

#[derive(Debug)]
struct Piece {
    /// What will be sent: the values, or their payload once that has turned out shorter.
    source: Span<Cuda>,
    task: Task,
    decoded_len: usize,
    /// It is known after the first stage.
    decoded_crc: u32,
    /// Where it lies in the slot. That is known from the second stage on.
    place: Range<usize>,
}

#[derive(Clone, Copy, Debug)]
enum Stage {
    Idle,
    /// Both arrays have a job for each chunk.
    Compressing {
        encodings: Jobs<EncodeJob>,
        checksums: Jobs<CrcJob>,
    },
    /// There is a job for each part of each piece that needs a checksum.
    Sending {
        checksums: Jobs<CrcJob>,
    },
}

impl Workbench {
    pub(super) fn new(device: &Cuda, kernels: &Arc<Kernels>, slot_len: usize) -> Result<Self> {
        let slot_len = slot_len as u64;
        let allocate = |len| device.allocate(len).map(|memory| Span::whole(memory, len));
        // A payload's room is at most twice its chunk and a byte, before it is aligned.
        let payloads_len = 2 * slot_len + MAX_PIECE_COUNT as u64 * VECTOR_LEN;
        let max_part_count = MAX_PIECE_COUNT + (slot_len / PART_LEN) as usize;
        let table_len = max_part_count * (size_of::<CrcJob>() + size_of::<EncodeJob>());
        Ok(Self {
            kernels: kernels.clone(),
            stream: Arc::new(Stream::new(&device.context)?),
            table: Table::new(&device.context, table_len)?,
            gathered: allocate(slot_len)?,
            payloads: allocate(payloads_len)?,
            pieces: Vec::new(),
            stage: Stage::Idle,
        })
    }

    fn compress(&mut self) -> Result<()> {
        let mut encodings = Vec::new();
        let mut checksums = Vec::new();
        let mut offset = 0;
        for Piece { source, task, .. } in &self.pieces {
            let Task::Compress { layout } = *task else {
                continue;
            };
            let room = self
                .payloads
                .slice(offset, EncodeJob::payload_room(source.len));
            offset += room.len.next_multiple_of(VECTOR_LEN);
            checksums.push(crc_job(source));
            encodings.push(EncodeJob {
                data: source.address(),
                payload: room.address(),
                data_len: source.len as u32,
                payload_len: 0,
                layout,
                unused: 0,
            });
        }

        self.table.clear();
        let encodings = self.table.push(&encodings)?;
        let checksums = self.table.push(&checksums)?;
        self.prepare_flight(None).launch(|driver| {
            // SAFETY: each job names slices of spans. The flight keeps those, the table and the
            // kernels alive, and the host away from the table.
            unsafe {
                self.launch(driver, encodings)?;
                self.launch(driver, checksums)
            }
        })?;
        self.stage = Stage::Compressing {
            encodings,
            checksums,
        };
        Ok(())
    }

    /// Notes the results of the first stage.
    fn take_payloads(&mut self, encodings: Jobs<EncodeJob>, checksums: Jobs<CrcJob>) {
        let results = self
            .table
            .read(encodings)
            .into_iter()
            .zip(self.table.read(checksums));
        let chunks = self.pieces.iter_mut().filter(|piece| piece.is_chunk());
        for (piece, (encoding, checksum)) in chunks.zip(results) {
            piece.decoded_crc = checksum.crc;
            if (1..encoding.data_len).contains(&encoding.payload_len) {
                let offset = encoding.payload - self.payloads.address();
                piece.source = self.payloads.slice(offset, encoding.payload_len.into());
            }
        }
    }

    fn send(&mut self, slot: &mut Pinned) -> Result<()> {
        let mut copies = self.place_pieces();
        let sent_len = self.pieces.last().map_or(0, |piece| piece.place.end);
        if sent_len > slot.as_ref().len() {
            return Err(ErrorKind::Misuse("the pinned memory is busy or too short").into());
        }

        let mut gatherings = Vec::new();
        if copies.len() > MAX_COPY_COUNT {
            for (offset, source) in &copies {
                let target = self.gathered.slice(*offset as u64, source.len);
                gatherings.extend(parts(source).zip(parts(&target)).map(|(from, to)| CopyJob {
                    to: to.address(),
                    from: from.address(),
                    len: from.len,
                }));
            }
            copies = vec![(0, self.gathered.slice(0, sent_len as u64))];
        }
        let mut checksums = Vec::new();
        for piece in self.pieces.iter().filter(|piece| piece.task != Task::Copy) {
            checksums.extend(parts(&piece.source).map(|part| crc_job(&part)));
        }

        self.table.clear();
        let gatherings = self.table.push(&gatherings)?;
        let checksums = self.table.push(&checksums)?;
        self.prepare_flight(Some(slot)).launch(|driver| {
            let stream = self.stream.handle;
            // SAFETY: as in `compress`. The copies end within the slot, which the flight holds too.
            unsafe {
                self.launch(driver, checksums)?;
                self.launch(driver, gatherings)?;
                for (offset, source) in &copies {
                    let target = slot.block().start().wrapping_add(*offset);
                    driver.cuMemcpyDtoHAsync_v2(
                        target,
                        source.address(),
                        source.len as usize,
                        stream,
                    )?;
                }
            }
            Ok(())
        })?;
        self.stage = Stage::Sending { checksums };
        Ok(())
    }

    /// Checksums each of `parts`, and waits for the finished jobs.
    fn checksum_parts(&mut self, parts: &[Span<Cuda>]) -> Result<Vec<CrcJob>> {
        let as_piece = |part: &Span<Cuda>| Piece::new(part.clone(), Task::Checksum);
        self.pieces = parts.iter().map(as_piece).collect();
        let jobs: Vec<CrcJob> = parts.iter().map(crc_job).collect();

        self.table.clear();
        let jobs = self.table.push(&jobs)?;
        self.prepare_flight(None).launch(|driver| {
            // SAFETY: as in `compress`.
            unsafe { self.launch(driver, jobs) }
        })?;
        self.table.pinned.is_idle(BLOCK)?;
        Ok(self.table.read(jobs))
    }

    /// # Safety
    /// A flight must hold the table, the kernels and all the memory that the jobs name.
    unsafe fn launch<J: Job>(&self, driver: &Driver, jobs: Jobs<J>) -> Result<()> {
        let address = self.table.address(jobs);
        // SAFETY: the table is pinned, and the caller vouches for the rest.
        unsafe {
            self.kernels
                .launch(driver, address, jobs.count, self.stream.handle)
        }
    }

    /// Gives each piece its place in the slot. Returns the fewest copies that take them all there.
    fn place_pieces(&mut self) -> Vec<(usize, Span<Cuda>)> {
        let mut copies: Vec<(usize, Span<Cuda>)> = Vec::new();
        let mut offset = 0;
        for piece in &mut self.pieces {
            piece.place = offset..offset + piece.source.len as usize;
            match copies.last_mut() {
                Some((start, last))
                    if *start + last.len as usize == offset
                        && last.is_followed_by(&piece.source) =>
                {
                    last.len += piece.source.len;
                }
                _ => copies.push((offset, piece.source.clone())),
            }
            offset = piece.place.end.next_multiple_of(PIECE_ALIGNMENT);
        }
        copies
    }

    /// A flight that holds all that a stage can touch. The table and the slot are busy from now on.
    fn prepare_flight(&mut self, slot: Option<&mut Pinned>) -> Flight {
        let mut pinned: Vec<&mut Pinned> = vec![&mut self.table.pinned];
        pinned.extend(slot);
        let mut spans = vec![self.gathered.clone(), self.payloads.clone()];
        spans.extend(self.pieces.iter().map(|piece| piece.source.clone()));
        let cargo = Cargo {
            spans,
            pinned: pinned.iter().map(|pinned| pinned.block().clone()).collect(),
            _kernels: Some(self.kernels.clone()),
        };

        let flight = Flight::new(&self.stream, cargo);
        for pinned in pinned {
            pinned.occupy(&flight);
        }
        flight
    }
}

impl workbench::Workbench<Cuda> for Workbench {
    fn start(&mut self, pieces: Vec<(Span<Cuda>, Task)>, slot: &mut Pinned) -> Result<()> {
        debug_assert!(self.pieces.is_empty());
        for (source, task) in pieces {
            self.pieces.push(Piece::new(source, task));
        }
        if self.pieces.iter().any(Piece::is_chunk) {
            self.compress()
        } else {
            self.send(slot)
        }
    }

    fn go_on(&mut self, slot: &mut Pinned, block: bool) -> Result<()> {
        if let Stage::Compressing {
            encodings,
            checksums,
        } = self.stage
            && self.table.pinned.is_idle(block)?
        {
            self.take_payloads(encodings, checksums);
            self.send(slot)?;
        }
        Ok(())
    }

    fn finish(
        &mut self,
        slot: &mut Pinned,
        block: bool,
    ) -> Result<Option<Vec<(Range<usize>, Made)>>> {
        self.go_on(slot, block)?;
        let Stage::Sending { checksums } = self.stage else {
            return Ok(None);
        };
        if !self.table.pinned.is_idle(block)? {
            return Ok(None);
        }

        let mut checksums = self.table.read(checksums).into_iter();
        let mut places = Vec::new();
        for piece in &self.pieces {
            let mut take_crc = || join_crcs(checksums.by_ref().take(part_count(&piece.source)));
            let made = match piece.task {
                Task::Copy => Made::Values,
                Task::Checksum => Made::CheckedValues { crc: take_crc() },
                Task::Compress { .. } => Made::Chunk {
                    decoded_len: piece.decoded_len,
                    decoded_crc: piece.decoded_crc,
                    payload_crc: take_crc(),
                },
            };
            places.push((piece.place.clone(), made));
        }
        Ok(Some(places))
    }

    fn checksums(&mut self, spans: &[Span<Cuda>]) -> Result<Vec<u32>> {
        let all_parts: Vec<_> = spans.iter().flat_map(parts).collect();
        let mut results = Vec::new();
        for some_parts in all_parts.chunks(MAX_PIECE_COUNT) {
            results.extend(self.checksum_parts(some_parts)?);
        }

        let mut results = results.into_iter();
        let crc_of = |span: &Span<Cuda>| join_crcs(results.by_ref().take(part_count(span)));
        Ok(spans.iter().map(crc_of).collect())
    }

    fn clear(&mut self) -> Result<()> {
        self.table.pinned.is_idle(BLOCK)?;
        self.pieces.clear();
        self.stage = Stage::Idle;
        Ok(())
    }
}

impl Piece {
    fn new(mut source: Span<Cuda>, task: Task) -> Self {
        // It is ready, so the stream need not be told to wait for it.
        source.ready = None;
        Self {
            decoded_len: source.len as usize,
            source,
            task,
            decoded_crc: 0,
            place: 0..0,
        }
    }

    fn is_chunk(&self) -> bool {
        matches!(self.task, Task::Compress { .. })
    }
}

fn part_count(span: &Span<Cuda>) -> usize {
    span.len.div_ceil(PART_LEN) as usize
}

fn parts(span: &Span<Cuda>) -> impl Iterator<Item = Span<Cuda>> {
    let starts = (0..span.len).step_by(PART_LEN as usize);
    starts.map(|start| span.slice(start, PART_LEN.min(span.len - start)))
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
