//! Devices, and the pool that they share.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use varwire_core::copy::copy_values;
use varwire_core::{Buffer, ErrorKind, Result, Storage, Variable};

use crate::downloads::Downloads;
use crate::uploads::Uploads;
use crate::values::Repr;
use crate::{Device, Place, Pool, Span, Values};

/// Settings of a [`Staging`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// How many pinned slots there are: 8. One transfer keeps up to half of them in flight.
    pub slot_count: usize,
    /// The size of each: 4 MiB, at which the start of a copy takes a few percent of its time.
    pub slot_len: usize,
    /// How long to wait for a free slot: 30 seconds.
    pub timeout: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            slot_count: 8,
            slot_len: 4 << 20,
            timeout: Duration::from_secs(30),
        }
    }
}

/// Devices, and the pool through which everything passes between them and the host. A clone shares
/// both, and any number of threads can use it.
#[derive(Clone, Debug)]
pub struct Staging<D: Device> {
    devices: Arc<[D]>,
    pool: Pool<D>,
    pub(crate) timeout: Duration,
}

/// Values, each with the offset where it goes. Offsets rise, and leave room for the values.
pub(crate) type Parts<'a, D> = [(u64, &'a Values<D>)];

impl<D: Device> Staging<D> {
    /// Staging for one or more devices, with 32 MiB of pinned memory.
    pub fn new(devices: Vec<D>) -> Result<Self> {
        Self::with_options(devices, Options::default())
    }

    /// Staging with these settings.
    pub fn with_options(devices: Vec<D>, options: Options) -> Result<Self> {
        let first = devices
            .first()
            .ok_or(ErrorKind::Misuse("staging needs at least one device"))?;
        let pool = Pool::new(first, options.slot_count, options.slot_len)?;
        Ok(Self {
            devices: devices.into(),
            pool,
            timeout: options.timeout,
        })
    }

    /// The device with this ordinal.
    pub fn device(&self, ordinal: u32) -> Result<&D> {
        let found = self
            .devices
            .iter()
            .find(|device| device.ordinal() == ordinal);
        found.ok_or_else(|| ErrorKind::UnknownDevice(ordinal).into())
    }

    /// The pinned slots.
    pub fn pool(&self) -> &Pool<D> {
        &self.pool
    }

    /// Starts to copy a host variable to a place. For the host, it shares the values.
    pub fn upload(&self, variable: &Variable, place: Place) -> Result<Variable<Values<D>>> {
        let values = self.pack(&[(0, &variable.storage().clone().into())], place)?;
        Variable::new(variable.description().clone(), values)
    }

    /// A variable as an ordinary one, once its values are ready.
    pub fn download(&self, variable: &Variable<Values<D>>) -> Result<Variable> {
        Variable::new(
            variable.description().clone(),
            self.pack_on_host(&[(0, variable.storage())])?,
        )
    }

    pub(crate) fn check(&self, place: Place) -> Result<()> {
        match place {
            Place::Host => Ok(()),
            Place::Device(ordinal) => self.device(ordinal).map(drop),
        }
    }

    pub(crate) fn allocate(&self, device: &D, len: u64) -> Result<Span<D>> {
        self.pool.sweep()?;
        Ok(Span {
            memory: Arc::new(device.allocate(len)?),
            offset: 0,
            len,
            ready: None,
        })
    }

    /// Starts to copy `parts` into one buffer at `place`.
    pub(crate) fn pack(&self, parts: &Parts<'_, D>, place: Place) -> Result<Values<D>> {
        let Place::Device(ordinal) = place else {
            return self.pack_on_host(parts).map(Into::into);
        };
        let device = self.device(ordinal)?;
        let (mut whole, mut uploads) = (
            self.allocate(device, end_of(parts))?,
            Uploads::new(self, device),
        );
        // Writing the gaps too makes a slot of neighbours one copy.
        let mut host_end = None;
        for &(at, values) in parts {
            if let Some(buffer) = values.host() {
                let start = host_end.unwrap_or(at);
                uploads.write(&vec![0; (at - start) as usize], &whole, start)?;
                uploads.write(buffer, &whole, at)?;
            }
            host_end = values.host().map(|buffer| at + buffer.byte_len());
        }
        whole.ready = uploads.flush()?.cloned();
        let pairs = parts.iter().filter_map(|(at, values)| match &values.0 {
            Repr::Device(_, span) if span.len > 0 => {
                Some([span.clone(), whole.slice(*at, span.len)])
            }
            _ => None,
        });
        let pairs: Vec<_> = pairs.collect();
        if !pairs.is_empty() {
            whole.ready = Some(device.copy(&pairs)?);
        }
        Ok(Values(Repr::Device(ordinal, whole)))
    }

    fn pack_on_host(&self, parts: &Parts<'_, D>) -> Result<Buffer> {
        if let [(0, Values(Repr::Host(only)))] = parts {
            return Ok(only.clone());
        }
        let mut whole = Buffer::zeroed(end_of(parts))?;
        let mut downloads = Downloads::new(self, parts.iter().map(|&(_, values)| values))?;
        for &(start, values) in parts {
            let mut rest = &mut whole.make_mut()?[start as usize..][..values.byte_len() as usize];
            while !rest.is_empty()
                && let Poll::Ready(Some(piece)) = downloads.next(true)?
            {
                let (filled, after) = rest.split_at_mut(piece.len());
                copy_values(filled, &piece, values.byte_len());
                rest = after;
            }
        }
        Ok(whole)
    }
}

fn end_of<D: Device>(parts: &Parts<'_, D>) -> u64 {
    parts
        .last()
        .map_or(0, |(at, values)| at + values.byte_len())
}
