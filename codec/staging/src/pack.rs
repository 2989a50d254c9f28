//! Copies values from wherever they are into one new buffer, on the host or on a device. An upload,
//! a download, each copy of a broadcast and the fusing of variables are all cases of this.

use std::task::Poll;

use varwire_core::copy::copy_values;
use varwire_core::{Buffer, Result, Storage, Variable};

use crate::device::BLOCK;
use crate::downloads::Downloads;
use crate::uploads::Uploads;
use crate::values::Repr;
use crate::{Device, Place, Span, Staging, Values};

/// Values to pack, and the offset in the new buffer at which they go.
pub(crate) struct Part<'a, D: Device> {
    pub(crate) offset: u64,
    pub(crate) values: &'a Values<D>,
}

impl<'a, D: Device> Part<'a, D> {
    /// Values that fill the new buffer alone.
    pub(crate) fn whole(values: &'a Values<D>) -> Self {
        Self { offset: 0, values }
    }

    fn end(&self) -> u64 {
        self.offset + self.values.byte_len()
    }
}

impl<D: Device> Staging<D> {
    /// Starts to copy a host variable to `place`. If that is the host, the result shares the
    /// variable's values.
    ///
    /// # Errors
    /// Fails if there is no such device, if the device is out of memory or fails, or if no slot
    /// comes free in time.
    pub fn upload(&self, variable: &Variable, place: Place) -> Result<Variable<Values<D>>> {
        let on_host = Values::from(variable.storage().clone());
        let values = self.pack(&[Part::whole(&on_host)], place)?;
        Variable::new(variable.description().clone(), values)
    }

    /// Waits until a variable's values are ready, and returns it as an ordinary host variable.
    ///
    /// # Errors
    /// Fails if the values are on a device that this staging does not have, if the host is out of
    /// memory, if the device fails, or if no slot comes free in time.
    pub fn download(&self, variable: &Variable<Values<D>>) -> Result<Variable> {
        let buffer = self.pack_on_host(&[Part::whole(variable.storage())])?;
        Variable::new(variable.description().clone(), buffer)
    }

    /// Starts to copy `parts` into one buffer at `place`. They must be in order and not overlap.
    pub(crate) fn pack(&self, parts: &[Part<'_, D>], place: Place) -> Result<Values<D>> {
        debug_assert!(parts.is_sorted_by(|part, next| part.end() <= next.offset));
        let repr = match place {
            Place::Host => Repr::Host(self.pack_on_host(parts)?),
            Place::Device(ordinal) => Repr::Device {
                ordinal,
                span: self.pack_on_device(parts, self.device(ordinal)?)?,
            },
        };
        Ok(Values(repr))
    }

    fn pack_on_device(&self, parts: &[Part<'_, D>], device: &D) -> Result<Span<D>> {
        let mut packed = self.allocate(device, packed_len(parts))?;
        packed.ready = self.upload_host_parts(parts, device, &packed)?;

        // These slices of `packed` carry the event of the uploads, so the copies wait for that,
        // and the event of the copies then stands for both.
        let mut pairs = Vec::new();
        for part in parts {
            if let Repr::Device { span, .. } = &part.values.0
                && span.len > 0
            {
                pairs.push([span.clone(), packed.slice(part.offset, span.len)]);
            }
        }
        if !pairs.is_empty() {
            packed.ready = Some(device.copy(&pairs)?);
        }
        Ok(packed)
    }

    /// Starts to upload those of `parts` that are on the host. Returns the end of that work, if
    /// there is any.
    fn upload_host_parts(
        &self,
        parts: &[Part<'_, D>],
        device: &D,
        packed: &Span<D>,
    ) -> Result<Option<D::Event>> {
        let mut uploads = Uploads::new(self, device);
        // Where the previous part ended, if it was on the host too.
        let mut previous_end = None;
        for part in parts {
            let Some(buffer) = part.values.host() else {
                previous_end = None;
                continue;
            };
            // With the gaps filled, all the neighbours in a slot reach the device in one copy.
            if let Some(gap_start) = previous_end {
                let gap = vec![0; (part.offset - gap_start) as usize];
                uploads.write(&gap, packed, gap_start)?;
            }
            uploads.write(buffer, packed, part.offset)?;
            previous_end = Some(part.end());
        }
        uploads.flush()?;
        Ok(uploads.underway.latest().cloned())
    }

    /// Unlike packing on a device, this waits until the bytes have arrived.
    fn pack_on_host(&self, parts: &[Part<'_, D>]) -> Result<Buffer> {
        if let [only] = parts
            && only.offset == 0
            && let Some(buffer) = only.values.host()
        {
            return Ok(buffer.clone());
        }

        let mut packed = Buffer::zeroed(packed_len(parts))?;
        let mut downloads = Downloads::new(self, parts.iter().map(|part| part.values))?;
        for part in parts {
            let mut unfilled = &mut packed.make_mut()?[part.offset as usize..part.end() as usize];
            while !unfilled.is_empty()
                && let Poll::Ready(Some(piece)) = downloads.next_piece(BLOCK)?
            {
                let (filled, rest) = unfilled.split_at_mut(piece.bytes.len());
                copy_values(filled, &piece.bytes, part.values.byte_len());
                unfilled = rest;
            }
        }
        Ok(packed)
    }
}

fn packed_len<D: Device>(parts: &[Part<'_, D>]) -> u64 {
    match parts.last() {
        Some(last) => last.end(),
        None => 0,
    }
}
