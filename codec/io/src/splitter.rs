//! Encodes messages bit by bit as their output is taken, and cuts that output to size.

use std::collections::VecDeque;

use varwire_core::format::Schedule;
use varwire_core::memory::check_headroom;
use varwire_core::{Buffer, Bytes, Encoder, ErrorKind, Message, Name, Outline, Pieces, Result};

use crate::turn::TURN_LEN;

/// Cuts encoded messages into pieces of at most a given size.
///
/// It is for a transport that caps what it carries at once, such as gRPC, a queue or a WebSocket.
/// The receiver pushes the pieces into a decoder, in order.
///
/// The cap holds whatever the size of a tensor, and counts every byte of the format. The splitter
/// adds no bytes of its own. Values are checksummed or compressed only as pieces are taken, so
/// memory stays bounded.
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
/// let mut collector = Collector::new(brpc::Decoder::new());
/// let mut received = None;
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
    /// The size of the largest piece.
    max_len: usize,
    /// The values that the encoder has not been given yet. No buffer in here is empty.
    unencoded: VecDeque<Buffer>,
    /// The bytes that are encoded, but have not been taken yet.
    output: Pieces,
    /// Between `start` and `finish`, how far the caller's values have come. The encoder has a
    /// schedule too, but that one lags behind by whatever is in `unencoded`.
    schedule: Option<Schedule>,
    /// Whether the output ends inside a message that will never be completed.
    is_broken: bool,
}

impl<E: Encoder> Splitter<E> {
    /// A splitter that gives pieces of 1 to `max_len` bytes. Subtract from the transport's cap
    /// whatever it wraps a piece in.
    ///
    /// # Errors
    /// Fails if `max_len` is 0.
    pub fn new(encoder: E, max_len: usize) -> Result<Self> {
        if max_len == 0 {
            return Err(ErrorKind::Misuse("a piece must have room for one byte").into());
        }
        Ok(Self {
            max_len,
            ..Self::unbounded(encoder)
        })
    }

    /// A splitter without a cap, which a writer uses as its queue.
    pub(crate) fn unbounded(encoder: E) -> Self {
        Self {
            encoder,
            max_len: usize::MAX,
            unencoded: VecDeque::new(),
            output: Pieces::new(),
            schedule: None,
            is_broken: false,
        }
    }

    /// Queues a whole message.
    ///
    /// Whatever is left of the previous message is encoded now, all at once. To keep memory
    /// bounded, take that message's pieces first.
    ///
    /// # Errors
    /// Fails as [`start`](Self::start) does. Nothing of the message is queued then.
    pub fn push(&mut self, message: &Message) -> Result<()> {
        self.complete_previous_message()?;

        // A small message is no more work than one step, and is faster to encode in one call.
        if values_len(message) <= self.encoder.step_len() {
            return self.encoder.encode_into(message, &mut self.output);
        }

        let variables = message.variables();
        check_headroom((variables.len() * size_of::<Buffer>()) as u64)?;
        self.encoder.start(message.outline(), &mut self.output)?;
        for (_, variable) in variables {
            let values = variable.storage();
            if !values.is_empty() {
                self.unencoded.push_back(values.clone());
            }
        }
        Ok(())
    }

    /// Begins a message whose values will come piece by piece. See [`Encoder::start`]. No other
    /// message is taken until this one is finished.
    ///
    /// # Errors
    /// Fails if the format or the encoder's limits cannot hold the message, if memory runs out, or
    /// if an earlier message is unfinished or has failed halfway.
    pub fn start(&mut self, outline: Outline<'_>) -> Result<()> {
        self.complete_previous_message()?;

        let entries = outline
            .variables()
            .map(|(name, description)| (name.clone(), description.byte_len(), ()));
        check_headroom((entries.len() * size_of::<(Name, u64)>()) as u64)?;
        self.encoder.start(outline, &mut self.output)?;

        let schedule = self.schedule.insert(Schedule::default());
        schedule.start(entries);
        open_next_incomplete(schedule);
        Ok(())
    }

    /// Queues the next values of the message that was started. See [`Encoder::write`].
    ///
    /// # Errors
    /// Fails if no message has been started, if the values go past the end of the current
    /// variable, or if the encoder fails.
    pub fn push_values(&mut self, values: &Buffer) -> Result<()> {
        self.encode_all()?;
        let Some(schedule) = &mut self.schedule else {
            // No message has been started, which the encoder has an error for.
            return self.encoder.write(values, &mut self.output);
        };

        if values.len() <= self.encoder.step_len() {
            self.encoder.write(values, &mut self.output)?;
            schedule.take(values.len())?;
        } else {
            // The encoder will see these only step by step. If they are too many they must be
            // refused now, before any of them is in the output.
            schedule.take(values.len())?;
            self.unencoded.push_back(values.clone());
        }
        open_next_incomplete(schedule);
        Ok(())
    }

    /// Ends the message that was started.
    ///
    /// # Errors
    /// Fails if no message has been started, if values are missing, or if the encoder fails.
    pub fn finish(&mut self) -> Result<()> {
        self.encode_all()?;
        self.encoder.finish(&mut self.output)?;
        self.schedule = None;
        Ok(())
    }

    /// Encodes up to 2 MiB of values, and returns whether the next piece can now be taken without
    /// more work.
    ///
    /// One piece can stand for gigabytes of compressed values. So an async transport calls this
    /// before each piece, and yields to other tasks for as long as it returns false.
    ///
    /// # Errors
    /// Fails if the encoder fails halfway through a message, or has done so before.
    pub fn prepare(&mut self) -> Result<bool> {
        let mut work_len = TURN_LEN;
        self.encode_within(self.max_len as u64, &mut work_len)
    }

    /// The next piece, still in parts, for a transport that takes a [`Buf`](bytes::Buf). It is
    /// `None` if nothing is queued.
    ///
    /// The iterator joins those parts, which takes a copy unless the piece lies within one tensor.
    ///
    /// # Errors
    /// Fails as [`prepare`](Self::prepare) does.
    pub fn next_parts(&mut self) -> Result<Option<Pieces>> {
        self.encode_until(self.max_len as u64)?;
        if self.output.byte_len() == 0 {
            return Ok(None);
        }
        Ok(Some(self.output.split_to(self.max_len)))
    }

    /// The encoded bytes, for a writer to take from.
    pub(crate) fn output(&mut self) -> &mut Pieces {
        &mut self.output
    }

    /// Encodes until the output has `output_len` bytes, or nothing is left to encode. The values
    /// are subtracted from `work_len`, and the result is false if that runs out first.
    pub(crate) fn encode_within(&mut self, output_len: u64, work_len: &mut u64) -> Result<bool> {
        if self.is_broken {
            return Err(ErrorKind::Misuse("an earlier message failed halfway").into());
        }
        while self.output.byte_len() < output_len && !self.unencoded.is_empty() {
            if *work_len == 0 {
                return Ok(false);
            }
            match self.encode_step() {
                Ok(step_len) => *work_len = work_len.saturating_sub(step_len as u64),
                Err(error) => {
                    self.is_broken = true;
                    return Err(error);
                }
            }
        }
        Ok(true)
    }

    /// [`encode_within`](Self::encode_within), with no bound on the work.
    fn encode_until(&mut self, output_len: u64) -> Result<()> {
        let mut work_len = u64::MAX;
        self.encode_within(output_len, &mut work_len)?;
        Ok(())
    }

    fn encode_all(&mut self) -> Result<()> {
        self.encode_until(u64::MAX)
    }

    /// Gives the encoder as many values as it likes to take at a time, and returns how many bytes
    /// those were.
    fn encode_step(&mut self) -> Result<usize> {
        let Some(values) = self.unencoded.pop_front() else {
            return Ok(0);
        };
        let step_len = values.len().min(self.encoder.step_len());
        if step_len < values.len() {
            self.unencoded.push_front(values.slice(step_len..));
        }
        let step = values.slice(..step_len);
        self.encoder.write(&step, &mut self.output)?;

        // A message that was pushed whole gets no call to `finish`, so it ends here.
        let was_pushed_whole = self.schedule.is_none();
        if was_pushed_whole && self.unencoded.is_empty() {
            self.encoder.finish(&mut self.output)?;
        }
        Ok(step_len)
    }

    /// Makes the output end between two messages. If a new message began inside an unfinished one,
    /// the peer would take its bytes for the missing values.
    fn complete_previous_message(&mut self) -> Result<()> {
        if self.schedule.is_some() {
            let advice = "the last message is unfinished; finish it, or close the connection";
            return Err(ErrorKind::Misuse(advice).into());
        }
        self.encode_all()
    }
}

/// Yields all that is queued, or up to the first error. More can be queued afterwards.
impl<E: Encoder> Iterator for Splitter<E> {
    type Item = Result<Bytes>;

    fn next(&mut self) -> Option<Result<Bytes>> {
        if self.is_broken {
            return None;
        }
        let piece = match self.next_parts() {
            Ok(Some(parts)) => parts.into_bytes(),
            Ok(None) => return None,
            Err(error) => Err(error),
        };
        self.is_broken = piece.is_err();
        Some(piece)
    }
}

/// The size of all the values of a message.
fn values_len(message: &Message) -> usize {
    let mut len: usize = 0;
    for (_, variable) in message.variables() {
        len = len.saturating_add(variable.storage().len());
    }
    len
}

/// Moves the schedule past complete and empty variables, to the first that lacks values.
fn open_next_incomplete(schedule: &mut Schedule) {
    while schedule.open_next().is_some() {}
}
