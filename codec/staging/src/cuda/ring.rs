//! A broadcast over NCCL among the GPUs of one process, as Paddle's fused broadcast is.
//!
//! Within one process, NCCL may have a GPU read or write another's buffer directly. That faults on
//! memory from a pool, which staging's and many frameworks' is. So the bytes pass through a *relay*
//! on each GPU, which is plainly allocated. A copy within a GPU is many times faster than a link.

use std::ffi::c_int;
use std::sync::Arc;

use varwire_core::Result;

use super::Cuda;
use super::flight::{Cargo, Flight};
use super::memory::{Allocator, Memory};
use super::nccl::{Communicator, Nccl, Part};
use super::stream::Stream;
use crate::{Span, ring};

const RELAY_LEN: u64 = 32 << 20;

#[derive(Debug)]
pub(super) struct Ring {
    nccl: &'static Nccl,
    ranks: Vec<Rank>,
    /// One for each rank, until a broadcast has failed.
    communicators: Vec<Communicator>,
}

#[derive(Debug)]
struct Rank {
    stream: Arc<Stream>,
    relay: Span<Cuda>,
}

impl Ring {
    /// It is `None` if NCCL is not installed.
    pub(super) fn new(devices: &[Cuda]) -> Result<Option<Self>> {
        let Some(nccl) = Nccl::get() else {
            return Ok(None);
        };
        let mut ranks = Vec::new();
        let mut ordinals = Vec::new();
        for Cuda { context, .. } in devices {
            let relay = Memory::allocate(&Arc::new(Allocator::plain(context)), RELAY_LEN)?;
            ranks.push(Rank {
                stream: Arc::new(Stream::new(context)?),
                relay: Span::whole(relay, RELAY_LEN),
            });
            ordinals.push(context.ordinal as c_int);
        }

        // NCCL changes the thread's current context, and leaving this one puts the old one back.
        let _entered = devices[0].context.enter()?;
        Ok(Some(Self {
            nccl,
            ranks,
            communicators: nccl.link(&ordinals)?,
        }))
    }

    /// Queues the whole broadcast. Flights must hold the spans and the relays.
    fn queue(&self, spans: &[Span<Cuda>], root: usize) -> Result<()> {
        let mut parts = Vec::new();
        for (rank, &communicator) in self.ranks.iter().zip(&self.communicators) {
            parts.push(Part {
                communicator,
                address: rank.relay.address(),
                stream: rank.stream.handle,
            });
        }

        let total_len = spans[root].len;
        for offset in (0..total_len).step_by(RELAY_LEN as usize) {
            let len = RELAY_LEN.min(total_len - offset);
            let sender = &self.ranks[root];
            sender.copy(&spans[root].slice(offset, len), &sender.relay.slice(0, len))?;

            let entered = sender.stream.context.enter()?;
            // SAFETY: the flights keep the relays and the streams alive.
            unsafe { self.nccl.broadcast(&parts, len as usize, root) }?;
            drop(entered);

            for (index, rank) in self.ranks.iter().enumerate() {
                if index != root {
                    rank.copy(&rank.relay.slice(0, len), &spans[index].slice(offset, len))?;
                }
            }
        }
        Ok(())
    }

    fn flight(&self, rank: usize, mut spans: Vec<Span<Cuda>>) -> Flight {
        spans.extend(self.ranks.iter().map(|rank| rank.relay.clone()));
        let cargo = Cargo {
            spans,
            ..Cargo::default()
        };
        Flight::new(&self.ranks[rank].stream, cargo)
    }

    /// Frees each communicator with `release`.
    fn unlink(&mut self, release: unsafe fn(&Nccl, Communicator)) {
        let _entered = self.ranks[0].stream.context.enter();
        for communicator in self.communicators.drain(..) {
            // SAFETY: it came from `link`, and has just been taken out of the ring.
            unsafe { release(self.nccl, communicator) };
        }
    }
}

impl Rank {
    fn copy(&self, from: &Span<Cuda>, to: &Span<Cuda>) -> Result<()> {
        let driver = self.stream.context.enter()?;
        let len = from.len.min(to.len) as usize;
        // SAFETY: both ranges are within their allocations, which this rank's flight keeps alive.
        unsafe {
            driver.cuMemcpyDtoDAsync_v2(to.address(), from.address(), len, self.stream.handle)
        }?;
        Ok(())
    }
}

impl ring::Ring<Cuda> for Ring {
    fn broadcast(&mut self, spans: &[Span<Cuda>], root: usize) -> Result<Vec<Flight>> {
        // Dropping a flight waits for it. So the receivers hold the sender's, and end after it.
        let sending = self.flight(root, vec![spans[root].clone()]);
        let mut sent = spans[root].clone();
        sent.ready = Some(sending.clone());
        let mut receivings = Vec::new();
        for rank in (0..spans.len()).filter(|&rank| rank != root) {
            receivings.push(self.flight(rank, vec![spans[rank].clone(), sent.clone()]));
        }

        sending.follow_predecessors()?;
        if let Err(error) = self.queue(spans, root) {
            // Some GPUs may be waiting for others that will never come.
            self.unlink(Nccl::abort);
            return Err(error);
        }
        sending.launch(|_| Ok(()))?;
        receivings
            .into_iter()
            .map(|flight| flight.launch(|_| Ok(())))
            .collect()
    }
}

impl Drop for Ring {
    fn drop(&mut self) {
        self.unlink(Nccl::destroy);
    }
}
