//! The attachment: for each variable, a little-endian `u64` length and then the values.

use bytes::{Buf, Bytes};
use varwire_core::format::{Gather, Schedule};
use varwire_core::{
    Buffer, Description, Error, ErrorKind, Event, Message, Name, Outline, Pieces, Result, Variable,
};

const PREFIX_LEN: u64 = 8;

/// Reads the length prefixes of the variables that a header announced.
#[derive(Debug, Default)]
pub(crate) struct AttachmentReader {
    upcoming: std::vec::IntoIter<(Name, Description)>,
    /// Where the attachment ends, if the framing says.
    end: Option<u64>,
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

    #[inline]
    pub(crate) fn upcoming(&self) -> &[(Name, Description)] {
        self.upcoming.as_slice()
    }

    /// The next variable's start, once its prefix has arrived.
    #[inline]
    pub(crate) fn next_variable(
        &mut self,
        input: &mut Bytes,
        input_end: u64,
    ) -> Result<Option<Event>> {
        let Some((name, description)) = self.upcoming.as_slice().first() else {
            return Ok(None);
        };
        let offset = input_end - (input.len() + self.prefix.held().len()) as u64;
        let fault = |kind, offset| Err(Error::from(kind).in_variable(name).at(offset));
        let (end, expected) = (self.end.unwrap_or(u64::MAX), description.byte_len());
        let missing = (offset + PREFIX_LEN)
            .saturating_add(expected)
            .saturating_sub(end);
        if missing > expected {
            return fault(ErrorKind::Truncated { missing }, end);
        }
        match self.prefix.take_array(input)?.map(u64::from_le_bytes) {
            None => Ok(None),
            Some(found) if found != expected => {
                fault(ErrorKind::LengthMismatch { expected, found }, offset)
            }
            Some(_) if missing > 0 => fault(ErrorKind::Truncated { missing }, end),
            Some(_) => Ok(self
                .upcoming
                .next()
                .map(|(name, found)| Event::VariableStart(name, found))),
        }
    }

    /// Takes the variables that lie whole in `input`, up to the first that is at fault.
    #[inline]
    pub(crate) fn take_whole(
        &mut self,
        input: &mut Bytes,
        input_end: u64,
        out: &mut Vec<(Name, Variable)>,
    ) {
        let beyond_len = self.end.map_or(0, |end| input_end.saturating_sub(end));
        while let [(_, description), ..] = self.upcoming.as_slice()
            && self.prefix.held().is_empty()
            && input.len() as u64 >= beyond_len + PREFIX_LEN + description.byte_len()
            && input.starts_with(&description.byte_len().to_le_bytes())
            && let Some((name, description)) = self.upcoming.next()
        {
            input.advance(PREFIX_LEN as usize);
            out.push((name, Variable::split_from(description, input, 0)));
        }
    }

    /// Fails if a variable has yet to start.
    #[inline]
    pub(crate) fn finish(&self) -> Result<()> {
        let Some((name, description)) = self.upcoming().first() else {
            return Ok(());
        };
        let missing = PREFIX_LEN - self.prefix.held().len() as u64 + description.byte_len();
        Err(Error::from(ErrorKind::Truncated { missing }).in_variable(name))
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

/// Puts the length prefixes between the values that an encoder is given.
#[derive(Debug, Default)]
pub(crate) struct AttachmentWriter(Schedule);

impl AttachmentWriter {
    #[inline]
    pub(crate) fn reset(&mut self) {
        self.0.reset();
    }

    #[inline]
    pub(crate) fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) {
        let lens = outline
            .variables()
            .map(|(name, found)| (name.clone(), found.byte_len(), ()));
        self.0.start(lens);
        self.write_prefixes(out);
    }

    #[inline]
    pub(crate) fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.0.take(values.len())?;
        out.push(values);
        self.write_prefixes(out);
        Ok(())
    }

    #[inline]
    pub(crate) fn finish(&mut self) -> Result<()> {
        self.0.finish()
    }

    #[inline]
    fn write_prefixes(&mut self, out: &mut Pieces) {
        while let Some((len, ())) = self.0.open_next() {
            out.push_copy(&len.to_le_bytes());
        }
    }
}
