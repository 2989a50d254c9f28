//! [`Staging`] itself: the devices, and the pool that they share.
//!
//! Each of its operations is in a module of its own. `pack` copies variables to and from a device,
//! `encoding` and `collector` send and receive messages, `broadcast` copies one variable to many
//! places, and `fused` does that for many variables in one buffer.

use std::sync::Arc;
use std::time::Duration;

use varwire_core::{ErrorKind, Result};

use crate::ring::Rings;
use crate::unpacker::Unpackers;
use crate::workbench::Workbenches;
use crate::{Device, Place, Pool, Slot, Span};

/// Devices, and the pool through which everything passes between them and the host. The pool is a
/// few *slots*: buffers of *pinned* (page-locked) host memory, which a device copies at full speed.
///
/// A clone shares both, and any number of threads can use it.
#[derive(Clone, Debug)]
pub struct Staging<D: Device> {
    devices: Arc<[D]>,
    pool: Pool<D>,
    /// How long to wait for a free slot.
    timeout: Duration,
    pub(crate) workbenches: Workbenches<D>,
    pub(crate) unpackers: Unpackers<D>,
    /// It is `None` unless the options ask for NCCL.
    pub(crate) rings: Option<Rings<D>>,
    pub(crate) compression_on_device: bool,
}

impl<D: Device> Staging<D> {
    /// Staging for one or more devices, with 32 MiB of pinned memory.
    ///
    /// # Errors
    /// Fails if `devices` is empty, or if the memory cannot be pinned.
    pub fn new(devices: Vec<D>) -> Result<Self> {
        Self::with_options(devices, Options::default())
    }

    /// Staging with these settings.
    ///
    /// # Errors
    /// Fails as [`new`](Self::new) does, and if the number of slots or their size is zero.
    pub fn with_options(devices: Vec<D>, options: Options) -> Result<Self> {
        let Some(first) = devices.first() else {
            return Err(ErrorKind::Misuse("staging needs at least one device").into());
        };
        // Memory that one device has pinned serves the others too.
        let pool = Pool::new(first, options.slot_count, options.slot_len)?;
        Ok(Self {
            devices: devices.into(),
            pool,
            timeout: options.timeout,
            workbenches: Workbenches::new(),
            unpackers: Unpackers::new(options.slot_len),
            rings: options.nccl.then(Rings::new),
            compression_on_device: options.compression_on_device,
        })
    }

    /// The device with this ordinal.
    ///
    /// # Errors
    /// Fails with [`ErrorKind::UnknownDevice`] if this staging has no such device.
    pub fn device(&self, ordinal: u32) -> Result<&D> {
        for device in self.devices.iter() {
            if device.ordinal() == ordinal {
                return Ok(device);
            }
        }
        Err(ErrorKind::UnknownDevice(ordinal).into())
    }

    /// The pinned slots.
    pub fn pool(&self) -> &Pool<D> {
        &self.pool
    }

    /// Fails if `place` is a device that this staging does not have.
    pub(crate) fn check_place(&self, place: Place) -> Result<()> {
        if let Place::Device(ordinal) = place {
            self.device(ordinal)?;
        }
        Ok(())
    }

    /// Takes a slot, and waits for one as long as the options allow.
    pub(crate) fn wait_for_slot(&self) -> Result<Slot<D>> {
        self.pool.take(self.timeout)
    }

    /// Allocates `len` bytes on `device`, as a span that covers the whole allocation.
    pub(crate) fn allocate(&self, device: &D, len: u64) -> Result<Span<D>> {
        // A slot keeps the device memory of its last copy alive. If that tensor has been dropped
        // since, its room is needed now.
        self.pool.release_finished_copies()?;
        Ok(Span::whole(device.allocate(len)?, len))
    }
}

/// Settings of a [`Staging`].
///
/// ```
/// use varwire_staging::{Host, Options, Staging};
///
/// let options = Options::default().with_slot_count(4).with_slot_len(1 << 20);
/// // `Host` is a device in ordinary memory, so this runs without a GPU.
/// let staging = Staging::with_options(vec![Host::new(0)], options)?;
/// assert_eq!(staging.pool().try_take()?.unwrap().as_ref().len(), 1 << 20);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// How many pinned slots there are. The default is 8. One transfer keeps up to half of them in
    /// flight.
    pub slot_count: usize,
    /// The size of each slot in bytes. The default is 4 MiB, at which starting a copy takes only a
    /// few percent of the copy's time.
    pub slot_len: usize,
    /// How long to wait for a free slot. The default is 30 seconds.
    pub timeout: Duration,
    /// Whether a GPU compresses floats itself, for a frame's encoder that has `Compression::Auto`.
    /// Any decoder reads the result, but its bytes are not those that the host would make. The
    /// default is false.
    pub compression_on_device: bool,
    /// Whether [`Staging::broadcast_fused`] goes through NCCL, where that is installed. The default
    /// is false, since NCCL can hang if the application runs collectives of its own at the same time.
    pub nccl: bool,
}

impl Options {
    /// Sets [`slot_count`](Self::slot_count).
    pub fn with_slot_count(mut self, slot_count: usize) -> Self {
        self.slot_count = slot_count;
        self
    }

    /// Sets [`slot_len`](Self::slot_len).
    pub fn with_slot_len(mut self, slot_len: usize) -> Self {
        self.slot_len = slot_len;
        self
    }

    /// Sets [`timeout`](Self::timeout).
    pub fn with_timeout(mut self, timeout: Duration) -> Self {
        self.timeout = timeout;
        self
    }

    /// Sets [`compression_on_device`](Self::compression_on_device).
    pub fn with_compression_on_device(mut self, compression_on_device: bool) -> Self {
        self.compression_on_device = compression_on_device;
        self
    }

    /// Sets [`nccl`](Self::nccl).
    pub fn with_nccl(mut self, nccl: bool) -> Self {
        self.nccl = nccl;
        self
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            slot_count: 8,
            slot_len: 4 << 20,
            timeout: Duration::from_secs(30),
            compression_on_device: false,
            nccl: false,
        }
    }
}
