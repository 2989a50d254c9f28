//! The attachment: the part of a message that follows its header and holds the values.
//!
//! For each variable of the header, in order and without padding, it has a *prefix* and then the
//! values. The prefix is the length of the values, as a little-endian `u64`.

use bytes::Buf;
use varwire_core::format::{Cursor, Gather, Schedule};
use varwire_core::{
    Buffer, Description, Error, ErrorKind, Event, Message, Name, Outline, Pieces, Result, Variable,
};

/// The length of the prefix before each variable's values.
pub(crate) const PREFIX_LEN: u64 = size_of::<u64>() as u64;

/// Reads the prefixes, and checks them against the variables that a header announced.
#[derive(Debug, Default)]
pub(crate) struct AttachmentReader {
    /// The variables that have yet to start.
    upcoming: std::vec::IntoIter<(Name, Description)>,
    /// The position in the stream where the attachment ends, if a frame around it has said so.
    end: Option<u64>,
    /// Holds the start of a prefix that is cut across two pieces of input.
    prefix: Gather,
}

impl AttachmentReader {
    #[inline]
    pub(crate) fn new(variables: Vec<(Name, Description)>, end: Option<u64>) -> Self {
        Self {
            upcoming: variables.into_iter(),
            end,
            prefix: Gather::default(),
        }
    }

    /// The variables that have yet to start.
    #[inline]
    pub(crate) fn upcoming(&self) -> &[(Name, Description)] {
        self.upcoming.as_slice()
    }

    /// The next variable's start, once its prefix has arrived. The caller then reads the values.
    #[inline]
    pub(crate) fn next_variable(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        let Some((name, description)) = self.upcoming.as_slice().first() else {
            return Ok(None);
        };
        let expected = description.byte_len();
        let prefix_offset = input.position() - self.prefix.held().len() as u64;
        let values_offset = prefix_offset + PREFIX_LEN;
        let values_end = values_offset.saturating_add(expected);

        let end = self.end.unwrap_or(u64::MAX);
        let truncated = || {
            let missing = values_end - end;
            let error = Error::from(ErrorKind::Truncated { missing });
            error.in_variable(name).at(end)
        };

        // A prefix that does not fit must not be read, since those bytes belong to the next frame.
        if values_offset > end {
            return Err(truncated());
        }
        let Some(prefix) = self.prefix.take_array(input)? else {
            return Ok(None);
        };
        let found = u64::from_le_bytes(prefix);
        if found != expected {
            let error = Error::from(ErrorKind::LengthMismatch { expected, found });
            return Err(error.in_variable(name).at(prefix_offset));
        }
        if values_end > end {
            return Err(truncated());
        }

        let started = self.upcoming.next();
        Ok(started.map(|(name, description)| Event::VariableStart(name, description)))
    }

    /// Takes the variables that lie whole in `input`, as slices of it. It stops before one that is
    /// cut short or at fault, and leaves that to [`next_variable`](Self::next_variable).
    #[inline]
    pub(crate) fn take_whole(&mut self, input: &mut Cursor, out: &mut Vec<(Name, Variable)>) {
        if !self.prefix.held().is_empty() {
            return;
        }

        // The input can go on past the attachment, into the next frame.
        let mut available_len = input.len() as u64;
        if let Some(end) = self.end {
            available_len = available_len.min(end.saturating_sub(input.position()));
        }

        while let Some((_, description)) = self.upcoming().first() {
            let values_len = description.byte_len();
            let is_whole = PREFIX_LEN + values_len <= available_len;
            if !is_whole || !input.starts_with(&values_len.to_le_bytes()) {
                return;
            }
            available_len -= PREFIX_LEN + values_len;

            if let Some((name, description)) = self.upcoming.next() {
                input.advance(PREFIX_LEN as usize);
                out.push((name, Variable::split_from(description, input, 0)));
            }
        }
    }

    /// Fails if a variable has yet to start.
    #[inline]
    pub(crate) fn finish(&self) -> Result<()> {
        let Some((name, description)) = self.upcoming().first() else {
            return Ok(());
        };
        let arrived_len = self.prefix.held().len() as u64;
        debug_assert!(arrived_len < PREFIX_LEN);
        let missing = PREFIX_LEN - arrived_len + description.byte_len();
        Err(Error::from(ErrorKind::Truncated { missing }).in_variable(name))
    }
}

/// Puts the prefixes between the values that an encoder is given piece by piece.
#[derive(Debug, Default)]
pub(crate) struct AttachmentWriter {
    schedule: Schedule,
}

impl AttachmentWriter {
    /// Abandons the message in progress.
    #[inline]
    pub(crate) fn reset(&mut self) {
        self.schedule.reset();
    }

    /// Begins the attachment of the variables in `outline`.
    #[inline]
    pub(crate) fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) {
        let entries = outline
            .variables()
            .map(|(name, description)| (name.clone(), description.byte_len(), ()));
        self.schedule.start(entries);
        self.write_due_prefixes(out);
    }

    /// Appends a piece of the current variable's values. Fails if it is more than they lack.
    #[inline]
    pub(crate) fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.schedule.take(values.len())?;
        out.push(values);
        self.write_due_prefixes(out);
        Ok(())
    }

    /// Fails if values are missing.
    #[inline]
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.schedule.finish()
    }

    /// Writes the next variable's prefix if the current one is complete. A variable without values
    /// is complete at once, so several prefixes can be due.
    #[inline]
    fn write_due_prefixes(&mut self, out: &mut Pieces) {
        while let Some((values_len, ())) = self.schedule.open_next() {
            out.push_copy(&values_len.to_le_bytes());
        }
    }
}

/// Writes the attachment of a whole message, which needs none of the writer's bookkeeping.
#[inline]
pub(crate) fn write_whole(message: &Message, out: &mut Pieces) {
    for (_, variable) in message.variables() {
        out.push_copy(&variable.byte_len().to_le_bytes());
        out.push(variable.storage());
    }
}
