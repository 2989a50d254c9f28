//! Encodes as the output is taken, and cuts it to size.

use std::collections::VecDeque;

use varwire_core::memory::check_headroom;
use varwire_core::{Buffer, Bytes, Encoder, ErrorKind, Message, Outline, Pieces, Result};

use crate::turn::TURN_LEN;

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
    /// The values that are left to encode. None is empty.
    values: VecDeque<Buffer>,
    out: Pieces,
    /// While a message that the caller has started is unfinished: how many bytes each of its
    /// variables still lacks, leaving out those that lack none.
    missing_lens: Option<VecDeque<u64>>,
    /// The output ends inside a message that will never be completed.
    is_broken: bool,
}

impl<E: Encoder> Splitter<E> {
    /// Gives pieces of 1 to `max_len` bytes. Subtract from that whatever the transport wraps them in.
    pub fn new(encoder: E, max_len: usize) -> Result<Self> {
        if max_len == 0 {
            return Err(ErrorKind::Misuse("a piece must have room for one byte").into());
        }
        Ok(Self {
            max_len,
            ..Self::unbounded(encoder)
        })
    }

    pub(crate) fn unbounded(encoder: E) -> Self {
        Self {
            encoder,
            max_len: usize::MAX,
            values: VecDeque::new(),
            out: Pieces::new(),
            missing_lens: None,
            is_broken: false,
        }
    }

    /// Queues a whole message. If the encoder refuses it, nothing is queued. Whatever is left of the
    /// message before it is encoded now, so take the pieces in between.
    pub fn push(&mut self, message: &Message) -> Result<()> {
        let values = message
            .variables()
            .iter()
            .map(|(_, variable)| variable.storage());
        if values
            .clone()
            .map(|values| values.len())
            .fold(0, usize::saturating_add)
            <= self.encoder.step_len()
        {
            self.close_earlier()?;
            return self.encoder.encode_into(message, &mut self.out);
        }
        self.close_earlier()?;
        check_headroom((values.len() * size_of::<Buffer>()) as u64)?;
        self.encoder.start(message.outline(), &mut self.out)?;
        self.values
            .extend(values.filter(|values| !values.is_empty()).cloned());
        Ok(())
    }

    /// Begins a message whose values come piece by piece: see [`Encoder::start`]. No other message is
    /// taken until it is finished.
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.close_earlier()?;
        self.encoder.start(outline, &mut self.out)?;
        let lens = outline
            .variables()
            .map(|(_, description)| description.byte_len());
        self.missing_lens = Some(lens.filter(|&len| len > 0).collect());
        Ok(())
    }

    /// Queues the next values of the message that was started: see [`Encoder::write`].
    pub fn push_values(&mut self, values: &Buffer) -> Result<()> {
        self.encode(u64::MAX)?;
        let len = values.len() as u64;
        let Some(missing_lens) = self.missing_lens.as_mut() else {
            // No message is open, and the encoder says so.
            return self.encoder.write(values, &mut self.out);
        };
        let is_due = missing_lens
            .front()
            .is_some_and(|&missing_len| len <= missing_len);
        if is_due && values.len() > self.encoder.step_len() {
            self.values.push_back(values.clone());
        } else {
            // It is little work, or the encoder refuses it before it appends anything.
            self.encoder.write(values, &mut self.out)?;
        }
        if let Some(missing_len) = missing_lens.front_mut() {
            *missing_len = missing_len.saturating_sub(len);
            if *missing_len == 0 {
                missing_lens.pop_front();
            }
        }
        Ok(())
    }

    /// Ends the message that was started.
    pub fn finish(&mut self) -> Result<()> {
        self.encode(u64::MAX)?;
        self.encoder.finish(&mut self.out)?;
        self.missing_lens = None;
        Ok(())
    }

    /// Encodes up to 2 MiB of values, and returns whether the next piece can now be taken without
    /// more work. One piece can stand for gigabytes of compressed values, so an async transport
    /// calls this, and yields to other tasks for as long as it returns false.
    pub fn prepare(&mut self) -> Result<bool> {
        let mut work_len = TURN_LEN;
        self.encode_within(self.max_len as u64, &mut work_len)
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
        if self.missing_lens.is_some() {
            return Err(ErrorKind::Misuse(
                "the last message is unfinished; finish it, or close the connection",
            )
            .into());
        }
        self.encode(u64::MAX).map(drop)
    }

    /// The output, with at least `len` bytes in it if so many are queued.
    fn encode(&mut self, len: u64) -> Result<&mut Pieces> {
        let mut work_len = u64::MAX;
        self.encode_within(len, &mut work_len)?;
        Ok(&mut self.out)
    }

    /// Encodes until the output has `len` bytes or nothing is left to encode, and counts the values
    /// against `work_len`. Returns false if that ran out first.
    pub(crate) fn encode_within(&mut self, len: u64, work_len: &mut u64) -> Result<bool> {
        if self.is_broken {
            return Err(ErrorKind::Misuse("an earlier message failed halfway").into());
        }
        while self.out.byte_len() < len && !self.values.is_empty() {
            if *work_len == 0 {
                return Ok(false);
            }
            let step_len = self.step().inspect_err(|_| self.is_broken = true)?;
            *work_len = work_len.saturating_sub(step_len as u64);
        }
        Ok(true)
    }

    pub(crate) fn output(&mut self) -> &mut Pieces {
        &mut self.out
    }

    /// Encodes the next values, and returns how many bytes those were.
    fn step(&mut self) -> Result<usize> {
        let Some(values) = self.values.pop_front() else {
            return Ok(0);
        };
        let step_len = values.len().min(self.encoder.step_len());
        if step_len < values.len() {
            self.values.push_front(values.slice(step_len..values.len()));
        }
        self.encoder
            .write(&values.slice(0..step_len), &mut self.out)?;
        // A message that was pushed whole ends with its last values.
        if self.values.is_empty() && self.missing_lens.is_none() {
            self.encoder.finish(&mut self.out)?;
        }
        Ok(step_len)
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
