//! Runs kernels on a stream of their own, with a table for their jobs.

use std::sync::Arc;

use bytemuck::Pod;
use varwire_core::Result;

use super::Cuda;
use super::context::Context;
use super::driver::Driver;
use super::flight::{Cargo, Flight};
use super::kernels::{Kernel, Kernels};
use super::pinned::Pinned;
use super::stream::Stream;
use super::table::{Jobs, Table};
use crate::device::BLOCK;
use crate::{Pinned as _, Span};

/// A longer range is checksummed or copied in *parts*, so that several blocks of threads share it.
pub(super) const PART_LEN: u64 = 256 << 10;

#[derive(Debug)]
pub(super) struct Runner {
    pub(super) kernels: Arc<Kernels>,
    /// With a stream each, the kernels of one slot overlap the copy of another.
    pub(super) stream: Arc<Stream>,
    pub(super) table: Table,
}

impl Runner {
    pub(super) fn new(
        context: &Arc<Context>,
        kernels: &Arc<Kernels>,
        table_len: usize,
    ) -> Result<Self> {
        Ok(Self {
            kernels: kernels.clone(),
            stream: Arc::new(Stream::urgent(context)?),
            table: Table::new(context, table_len)?,
        })
    }

    /// A flight that holds `spans`, which are ready, and all else that a kernel can touch. The table
    /// and the slot are busy from now on.
    pub(super) fn prepare_flight(
        &mut self,
        mut spans: Vec<Span<Cuda>>,
        slot: Option<&mut Pinned>,
    ) -> Flight {
        // The stream need not be told to wait for each.
        for span in &mut spans {
            span.ready = None;
        }
        let mut pinned = vec![&mut self.table.pinned];
        pinned.extend(slot);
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

    /// Runs a kernel on `jobs`, and waits for their results.
    ///
    /// # Safety
    /// The jobs must name only memory of `spans`, and `kernel` must be one of this runner's.
    pub(super) unsafe fn run<J: Pod>(
        &mut self,
        kernel: Kernel<J>,
        jobs: &[J],
        spans: Vec<Span<Cuda>>,
    ) -> Result<Vec<J>> {
        self.table.clear();
        let jobs = self.table.push(jobs)?;
        self.prepare_flight(spans, None).launch(|driver| {
            // SAFETY: the flight holds the spans.
            unsafe { self.launch(driver, kernel, jobs) }
        })?;
        self.table.pinned.is_idle(BLOCK)?;
        Ok(self.table.read(jobs))
    }

    /// # Safety
    /// A flight from `prepare_flight` must hold all the memory that the jobs name, and
    /// `kernel` must be one of this runner's.
    pub(super) unsafe fn launch<J: Pod>(
        &self,
        driver: &Driver,
        kernel: Kernel<J>,
        jobs: Jobs<J>,
    ) -> Result<()> {
        let address = self.table.address(jobs);
        let stream = self.stream.handle;
        // SAFETY: the table is pinned. The flight keeps it and the kernels alive, and the host away.
        unsafe { kernel.launch(driver, address, jobs.count, stream) }
    }
}

pub(super) fn part_count(span: &Span<Cuda>) -> usize {
    span.len.div_ceil(PART_LEN) as usize
}

pub(super) fn parts(span: &Span<Cuda>) -> impl Iterator<Item = Span<Cuda>> {
    let starts = (0..span.len).step_by(PART_LEN as usize);
    starts.map(|start| span.slice(start, PART_LEN.min(span.len - start)))
}
