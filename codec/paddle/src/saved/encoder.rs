//! Writes saved tensors.

use varwire_core::format::{Schedule, check_indexed_outline};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_with_capacity};
use varwire_core::{Buffer, Description, Error, Kind, Message, Outline, Pieces, Result};

use super::{front, is_ordered};
use crate::EncodeOptions;
use crate::header::{check_layout, check_rank};

/// Encodes a message as the records of one file.
///
/// Names and the call id are not stored, so the variables must be [in order](is_ordered). They must
/// also be all dense or all selected rows. Paddle loads every dtype that it has a code for.
#[derive(Debug, Default)]
pub struct Encoder {
    options: EncodeOptions,
    /// Each variable has its front with it.
    schedule: Schedule<Pieces>,
}

impl Encoder {
    /// An encoder with the default limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// An encoder with these settings.
    pub fn with_options(options: EncodeOptions) -> Self {
        Self {
            options,
            ..Self::default()
        }
    }

    fn check(&self, outline: Outline<'_>) -> Result<()> {
        check_indexed_outline(outline, &self.options.limits)?;
        let (envelope, variables) = (outline.envelope(), outline.variables());
        let sparse_count = variables
            .clone()
            .filter(|(_, found)| found.rows().is_some())
            .count();
        let has_more =
            !envelope.recv.is_empty() || !envelope.metadata.is_empty() || envelope.error.is_some();
        let reason = match variables.len() {
            0 => "a file of saved tensors needs at least one variable",
            count if (1..count).contains(&sparse_count) => {
                "a file of saved tensors cannot mix selected rows with dense tensors"
            }
            _ if self.options.lossy => return Ok(()),
            _ if has_more => {
                "saved tensors have no place for names asked for, metadata or an error"
            }
            _ if is_ordered(variables.map(|(name, _)| name)) => return Ok(()),
            _ => "saved tensors have no names, so the variables must be ordered by name",
        };
        Err(Error::unrepresentable(reason))
    }

    fn front(&self, description: &Description) -> Result<Pieces> {
        check_layout(description, &self.options)?;
        check_rank(description, &self.options)?;
        if !matches!(description.kind(), Kind::Dense(_) | Kind::SelectedRows(_))
            && !self.options.lossy
        {
            return Err(Error::unrepresentable(
                "saved tensors have no place for a distribution",
            ));
        }
        // The front copies LoD offsets, into pieces that grow by doubling.
        check_headroom(2 * (ITEM_LEN + description.index_len()))?;
        let mut front = Pieces::new();
        front::write(description, &mut front).map(|()| front)
    }

    fn write_fronts(&mut self, out: &mut Pieces) {
        while let Some((_, front)) = self.schedule.open_next() {
            out.extend(front.clone());
        }
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        self.schedule.reset();
        self.check(outline)?;
        let mut entries = try_with_capacity(outline.variables().len())?;
        for (name, description) in outline.variables() {
            let front = self
                .front(description)
                .map_err(|error| error.in_variable(name))?;
            entries.push((name.clone(), description.byte_len(), front));
        }
        // The schedule has a list of its own.
        check_headroom(2 * size_of_val(&entries[..]) as u64)?;
        self.schedule.start(entries.into_iter());
        self.write_fronts(out);
        Ok(())
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.schedule.take(values.len())?;
        out.push(values);
        self.write_fronts(out);
        Ok(())
    }

    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        let mut copied_len = 0;
        for (_, variable) in message.variables() {
            copied_len +=
                2 * ITEM_LEN + variable.index_len() + Pieces::merged_len(variable.byte_len());
        }
        Pieces::check_headroom(copied_len)?;
        self.start(message.outline(), out)?;
        for (_, variable) in message.variables() {
            self.write(variable.storage(), out)?;
        }
        self.finish(out)
    }

    fn finish(&mut self, _: &mut Pieces) -> Result<()> {
        self.schedule.finish()
    }
}
