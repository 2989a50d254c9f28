//! Encodes as the output is taken, and cuts it to size.

use std::collections::VecDeque;

use varwire_core::support::slice;
use varwire_core::{Buffer, Bytes, Encoder, ErrorKind, Message, Outline, Pieces, Result};

/// Cuts encoded messages into pieces of at most a given size, for a transport that carries messages:
/// gRPC, a queue, a WebSocket. The receiver pushes the pieces into a decoder, in order.
///
/// The cap holds whatever the size of a tensor, and counts every byte of the format; the splitter
/// adds none. Values are checksummed or compressed only as pieces are taken, so memory stays bounded.
///
/// ```
/// use varwire_core::{Collector, Message, Variable};
/// use varwire_io::Splitter;
/// use varwire_paddle::brpc;
///
/// let message = Message::new("push").with("w", Variable::dense(&[1000], vec![0f32; 1000])?)?;
/// let mut splitter = Splitter::new(brpc::Encoder::new(), 1024)?;
/// splitter.push(&message)?;
///
/// let (mut collector, mut received) = (Collector::new(brpc::Decoder::new()), None);
/// for piece in splitter {
///     let mut piece = piece?;
///     assert!(piece.len() <= 1024);
///     received = collector.next_message(&mut piece)?;
/// }
/// assert_eq!(received, Some(message));
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Debug)]
pub struct Splitter<E> {
    encoder: E,
    max_len: usize,
    /// What is left to encode of a whole message. None is empty.
    values: VecDeque<Buffer>,
    out: Pieces,
    /// The caller has started a message, and has yet to finish it.
    is_open: bool,
    /// The output ends inside a message that will never be completed.
    is_broken: bool,
}

impl<E: Encoder> Splitter<E> {
    /// Gives pieces of 1 to `max_len` bytes. Subtract from that whatever the transport wraps them in.
    pub fn new(encoder: E, max_len: usize) -> Result<Self> {
        if max_len == 0 {
            return Err(ErrorKind::Misuse("a piece must have room for one byte").into());
        }
        Ok(Self { max_len, ..Self::unbounded(encoder) })
    }

    pub(crate) fn unbounded(encoder: E) -> Self {
        Self {
            encoder,
            max_len: usize::MAX,
            values: VecDeque::new(),
            out: Pieces::new(),
            is_open: false,
            is_broken: false,
        }
    }

    /// Queues a whole message. If the encoder refuses it, nothing is queued. Whatever is left of the
    /// message before it is encoded now, so take the pieces in between.
    pub fn push(&mut self, message: &Message) -> Result<()> {
        let values = message.variables().iter().map(|(_, variable)| variable.storage());
        if values.clone().map(|values| values.len()).fold(0, usize::saturating_add)
            <= self.encoder.step_len()
        {
            self.close_earlier()?;
            return self.encoder.encode_into(message, &mut self.out);
        }
        self.close_earlier()?;
        self.encoder.start(message.outline(), &mut self.out)?;
        self.values.extend(values.filter(|values| !values.is_empty()).cloned());
        Ok(())
    }

    /// Begins a message whose values come piece by piece: see [`Encoder::start`]. No other message is
    /// taken until it is finished.
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.close_earlier()?;
        self.encoder.start(outline, &mut self.out).inspect(|()| self.is_open = true)
    }

    /// Queues the next values of the message that was started: see [`Encoder::write`].
    pub fn push_values(&mut self, values: &Buffer) -> Result<()> {
        self.encode(u64::MAX)?;
        self.encoder.write(values, &mut self.out)
    }

    /// Ends the message that was started.
    pub fn finish(&mut self) -> Result<()> {
        self.encode(u64::MAX)?;
        self.encoder.finish(&mut self.out).inspect(|()| self.is_open = false)
    }

    /// The next piece, still in parts, for a transport that takes a [`Buf`](bytes::Buf). The iterator
    /// joins those parts, which is a copy unless the piece lies within one tensor.
    pub fn next_parts(&mut self) -> Result<Option<Pieces>> {
        let max_len = self.max_len;
        Ok(Some(self.encode(max_len as u64)?.split_to(max_len))
            .filter(|piece| piece.byte_len() > 0))
    }

    /// A peer would take a new message for the rest of an unfinished one's values.
    fn close_earlier(&mut self) -> Result<()> {
        if self.is_open {
            return Err(ErrorKind::Misuse(
                "the last message is unfinished; finish it, or close the connection",
            )
            .into());
        }
        self.encode(u64::MAX).map(drop)
    }

    /// The output, with at least `len` bytes in it if so many are queued.
    pub(crate) fn encode(&mut self, len: u64) -> Result<&mut Pieces> {
        if self.is_broken {
            return Err(ErrorKind::Misuse("an earlier message failed halfway").into());
        }
        while self.out.byte_len() < len
            && let Some(values) = self.values.pop_front()
        {
            let step_len = values.len().min(self.encoder.step_len());
            if step_len < values.len() {
                self.values.push_front(slice(&values, step_len..values.len()));
            }
            let mut step = self.encoder.write(&slice(&values, 0..step_len), &mut self.out);
            if self.values.is_empty() {
                step = step.and_then(|()| self.encoder.finish(&mut self.out));
            }
            step.inspect_err(|_| self.is_broken = true)?;
        }
        Ok(&mut self.out)
    }
}

/// Yields all that is queued, or up to the first error. More can be queued afterwards.
impl<E: Encoder> Iterator for Splitter<E> {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        if self.is_broken {
            return None;
        }
        let piece = self.next_parts().transpose()?.and_then(Pieces::into_bytes);
        self.is_broken = piece.is_err();
        Some(piece)
    }
}
