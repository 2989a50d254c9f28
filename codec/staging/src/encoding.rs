//! Encodes from devices.

use std::task::Poll;

use varwire_core::{Bytes, Encoder, ErrorKind, Message, Outline, Pieces, Result};

use crate::downloads::Downloads;
use crate::{Device, Staging, Values};

/// The pieces of a message whose values are on devices: see [`Staging::encode`].
///
/// A piece can hold a pinned slot, so drop it once it is sent. If no slot comes free in time, the
/// iterator yields [`ErrorKind::PoolExhausted`] and can be asked again. Nothing follows another error.
#[derive(Debug)]
pub struct Encoding<D: Device, E> {
    encoder: E,
    /// Absent once the message has ended or failed.
    downloads: Option<Downloads<D>>,
    out: Pieces,
}

impl<D: Device> Staging<D> {
    /// Encodes a message to the same bytes as if all its values were on the host. Whatever `encoder`
    /// refuses is refused here, before anything is copied.
    pub fn encode<E: Encoder>(
        &self,
        message: &Message<Values<D>>,
        mut encoder: E,
    ) -> Result<Encoding<D, E>> {
        let (variables, mut out) = (message.variables().iter(), Pieces::new());
        let downloads = Downloads::new(
            self,
            variables.clone().map(|(_, variable)| variable.storage()),
        )?;
        let described: Vec<_> = variables
            .map(|(name, variable)| (name.clone(), variable.description().clone()))
            .collect();
        encoder.start(Outline::new(message.envelope(), &described)?, &mut out)?;
        Ok(Encoding {
            encoder,
            downloads: Some(downloads),
            out,
        })
    }
}

impl<D: Device, E: Encoder> Encoding<D, E> {
    /// [`next`](Iterator::next) without blocking: it is pending while it would wait for a slot or a
    /// copy. No task is woken, so ask again later.
    pub fn try_next(&mut self) -> Poll<Option<Result<Bytes>>> {
        self.poll(false)
    }

    /// The encoder, for what it has besides its output, such as a separate header.
    pub fn encoder_mut(&mut self) -> &mut E {
        &mut self.encoder
    }

    fn poll(&mut self, block: bool) -> Poll<Option<Result<Bytes>>> {
        match self.fill(block) {
            Ok(()) if self.out.byte_len() == 0 && self.downloads.is_some() => Poll::Pending,
            Ok(()) => Poll::Ready(self.out.next().map(Ok)),
            Err(error) => {
                if !matches!(error.kind(), ErrorKind::PoolExhausted { .. }) {
                    (self.downloads, self.out) = (None, Pieces::new());
                }
                Poll::Ready(Some(Err(error)))
            }
        }
    }

    /// Waits only if there is no output, and gathers small values that have arrived into one piece.
    fn fill(&mut self, block: bool) -> Result<()> {
        const GATHERED_LEN: u64 = 64 << 10;
        while self.out.byte_len() < GATHERED_LEN
            && let Some(downloads) = &mut self.downloads
        {
            match downloads.next(block && self.out.byte_len() == 0)? {
                Poll::Pending => break,
                Poll::Ready(Some(values)) => self.encoder.write(&values, &mut self.out)?,
                Poll::Ready(None) => {
                    self.encoder.finish(&mut self.out)?;
                    self.downloads = None;
                }
            }
        }
        Ok(())
    }
}

impl<D: Device, E: Encoder> Iterator for Encoding<D, E> {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        loop {
            if let Poll::Ready(next) = self.poll(true) {
                return next;
            }
        }
    }
}
