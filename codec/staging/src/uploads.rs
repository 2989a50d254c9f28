//! Takes values to a device, a slot at a time.

use std::sync::Arc;

use varwire_core::copy::copy_values;
use varwire_core::{ErrorKind, Result};

use crate::{Device, Event, Slot, Span, Staging};

#[derive(Debug)]
pub(crate) struct Uploads<D: Device> {
    pub(crate) staging: Staging<D>,
    pub(crate) device: D,
    slot: Option<Slot<D>>,
    filled_len: usize,
    /// Where each run of the slot goes.
    parts: Vec<(usize, Span<D>)>,
    latest: Option<D::Event>,
}

impl<D: Device> Uploads<D> {
    pub(crate) fn new(staging: &Staging<D>, device: &D) -> Self {
        Self {
            staging: staging.clone(),
            device: device.clone(),
            slot: None,
            filled_len: 0,
            parts: Vec::new(),
            latest: None,
        }
    }

    /// Room for at least one byte and at most `max_len`.
    pub(crate) fn window(&mut self, max_len: u64) -> Result<&mut [u8]> {
        let slot = self
            .slot
            .take()
            .map_or_else(|| self.staging.pool().take(self.staging.timeout), Ok)?;
        let room = &mut self.slot.insert(slot).as_mut()[self.filled_len..];
        if room.is_empty() {
            return Err(ErrorKind::Misuse(
                "the device called pinned memory idle, and then kept it",
            )
            .into());
        }
        let len = max_len.min(room.len() as u64) as usize;
        Ok(&mut room[..len])
    }

    /// Says that the first `len` bytes of the window go to the offset `at` of `to`.
    pub(crate) fn advance(&mut self, len: usize, to: &Span<D>, at: u64) -> Result<()> {
        let part = to.slice(at, len as u64);
        match self.parts.last_mut() {
            _ if len == 0 => {}
            Some((_, last))
                if at > 0
                    && Arc::ptr_eq(&last.memory, &part.memory)
                    && last.range().end == part.offset =>
            {
                last.len += part.len
            }
            _ => self.parts.push((self.filled_len, part)),
        }
        self.filled_len += len;
        if self.filled_len == self.staging.pool().slot_len() {
            self.flush()?;
        }
        Ok(())
    }

    /// Sends `values` to the offset `at` of `to`.
    pub(crate) fn write(&mut self, values: &[u8], to: &Span<D>, at: u64) -> Result<()> {
        let mut done = 0;
        while done < values.len() {
            let window = self.window((values.len() - done) as u64)?;
            let len = window.len();
            copy_values(window, &values[done..][..len], values.len() as u64);
            self.advance(len, to, at + done as u64)?;
            done += len;
        }
        Ok(())
    }

    /// Waits for all that has started.
    pub(crate) fn wait(&mut self) -> Result<()> {
        let Some(latest) = &self.latest else {
            return Ok(());
        };
        latest.is_done(true)?;
        self.latest = None;
        self.staging.pool().sweep()
    }

    /// Drops whatever has not started, and waits for the rest, so that no write comes later.
    pub(crate) fn abandon(&mut self) {
        (self.slot, self.filled_len, self.parts) = (None, 0, Vec::new());
        // A device that fails to say has stopped, and there is nobody to tell.
        let _ = self.wait();
    }

    /// Starts whatever has not started, and returns the end of all uploads so far.
    pub(crate) fn flush(&mut self) -> Result<Option<&D::Event>> {
        let parts = std::mem::take(&mut self.parts);
        self.filled_len = 0;
        if let Some(mut slot) = self.slot.take()
            && !parts.is_empty()
        {
            self.latest = Some(self.device.upload(slot.pinned(), &parts)?);
        }
        Ok(self.latest.as_ref())
    }
}
