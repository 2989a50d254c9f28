//! Writes tensors that are on devices to a file or a model folder.

use std::io;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::task::Poll;

use varwire_core::{Buffer, ErrorKind, Message, Result, Storage, Variable};
use varwire_files::{Checkpoint, ReadAt, Tensor, WriteOptions};

use crate::device::BLOCK;
use crate::downloads::Downloads;
use crate::{Device, Staging, Values};

impl<D: Device> Staging<D> {
    /// Writes the file or the folder that [`varwire_files::save`] would if all values were on the
    /// host. They pass through the slots, so no tensor is ever whole on the host.
    ///
    /// # Errors
    /// Fails as that does. It also fails if values are on a device that this staging does not have,
    /// if a device fails, or if no slot comes free in time. Nothing has appeared at `path` then.
    pub fn save(
        &self,
        path: impl AsRef<Path>,
        message: &Message<Values<D>>,
        options: &WriteOptions,
    ) -> Result<()> {
        let mut checkpoint = Checkpoint::new(message.envelope().clone());
        for (name, variable) in message.variables() {
            let description = variable.description().clone();
            let values = variable.storage();
            let tensor = match values.host() {
                Some(buffer) => Tensor::new(name, Variable::new(description, buffer.clone())?),
                None => Tensor::from_source(name, description, OnDevice::new(self, values)?)?,
            };
            checkpoint.push(tensor)?;
        }
        checkpoint.save(path, options)
    }
}

/// Values on a device, as a source of ranged reads. It expects each read to continue the last, and
/// has the device copy ahead while the file is written.
struct OnDevice<D: Device> {
    staging: Staging<D>,
    values: Values<D>,
    /// This is `None` before the first read and after the last, and then holds no slot.
    stream: Mutex<Option<Stream<D>>>,
}

/// The values from some offset on.
struct Stream<D: Device> {
    offset: u64,
    /// Their start, which is on the host already.
    arrived: Buffer,
    rest: Downloads<D>,
}

impl<D: Device> OnDevice<D> {
    fn new(staging: &Staging<D>, values: &Values<D>) -> Result<Self> {
        staging.check_place(values.place())?;
        Ok(Self {
            staging: staging.clone(),
            values: values.clone(),
            stream: Mutex::new(None),
        })
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        let mut kept = self.stream.lock().unwrap_or_else(PoisonError::into_inner);
        let mut stream = match kept.take().filter(|stream| stream.offset == offset) {
            Some(stream) => stream,
            None => self.stream_from(offset)?,
        };
        stream.fill(out)?;
        if stream.offset < self.values.byte_len() {
            *kept = Some(stream);
        }
        Ok(())
    }

    fn stream_from(&self, offset: u64) -> Result<Stream<D>> {
        let rest = self.values.slice(offset, self.values.byte_len() - offset);
        Ok(Stream {
            offset,
            arrived: Buffer::default(),
            rest: Downloads::new(&self.staging, [&rest].into_iter())?,
        })
    }
}

impl<D: Device> ReadAt for OnDevice<D> {
    fn byte_len(&self) -> io::Result<u64> {
        Ok(self.values.byte_len())
    }

    fn read_at(&self, offset: u64, out: &mut [u8]) -> io::Result<()> {
        Ok(self.read(offset, out)?)
    }
}

impl<D: Device> Stream<D> {
    fn fill(&mut self, mut out: &mut [u8]) -> Result<()> {
        while !out.is_empty() {
            if self.arrived.is_empty() {
                // Even an empty slice can hold its slot, which the next piece may need.
                self.arrived = Buffer::default();
                self.arrived = self.next_piece()?;
            }
            let len = out.len().min(self.arrived.len());
            let filled;
            (filled, out) = out.split_at_mut(len);
            filled.copy_from_slice(&self.arrived[..len]);
            self.arrived = self.arrived.slice(len..);
            self.offset += len as u64;
        }
        Ok(())
    }

    fn next_piece(&mut self) -> Result<Buffer> {
        loop {
            match self.rest.next_piece(BLOCK)? {
                Poll::Ready(Some(piece)) => return Ok(piece.bytes),
                Poll::Ready(None) => {
                    return Err(ErrorKind::Misuse("a read passes the values' end").into());
                }
                Poll::Pending => {}
            }
        }
    }
}
