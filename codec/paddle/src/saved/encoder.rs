//! Writes a file of saved tensors. Each variable is a *record*: a front that describes it, and then
//! its values.

use varwire_core::format::{Schedule, check_indexed_outline};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_with_capacity};
use varwire_core::{Buffer, Description, Error, Kind, Message, Name, Outline, Pieces, Result};

use super::front;
use crate::EncodeOptions;
use crate::rules::{check_layout, check_rank};

/// Encodes a message as the records of one file.
///
/// Names and the call id are not stored, so the variables must be in the order of a file: by name,
/// bytewise, or numbered from 0 as a [`Decoder`](super::Decoder) numbers them. They must also be
/// all dense or all selected rows. Paddle loads every dtype that it has a code for.
#[derive(Debug, Default)]
pub struct Encoder {
    options: EncodeOptions,
    /// The variables of the message in progress, each with its encoded front.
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

    /// The front of each record. They are all encoded before any is written, so that a message is
    /// refused before its first byte.
    fn encode_fronts(&self, outline: Outline<'_>) -> Result<Vec<Pieces>> {
        self.check_message(outline)?;
        let mut fronts = try_with_capacity(outline.variables().len())?;
        for (name, description) in outline.variables() {
            let in_variable = |error: Error| error.in_variable(name);
            self.check_variable(description).map_err(in_variable)?;
            fronts.push(front::encode(description).map_err(in_variable)?);
        }
        Ok(fronts)
    }

    /// Fails if a reader could not get the message as a whole back from a file.
    fn check_message(&self, outline: Outline<'_>) -> Result<()> {
        let refuse = |reason: &str| Err(Error::unrepresentable(reason));
        check_indexed_outline(outline, &self.options.limits)?;

        let variable_count = outline.variables().len();
        let selected_rows_count = outline
            .variables()
            .filter(|(_, description)| description.rows().is_some())
            .count();
        if variable_count == 0 {
            return refuse("a file of saved tensors needs at least one variable");
        }
        if selected_rows_count > 0 && selected_rows_count < variable_count {
            return refuse("a file of saved tensors cannot mix selected rows with dense tensors");
        }
        if self.options.lossy {
            return Ok(());
        }

        let envelope = outline.envelope();
        if !envelope.recv.is_empty() || !envelope.metadata.is_empty() || envelope.error.is_some() {
            return refuse("saved tensors have no place for names asked for, metadata or an error");
        }
        let names = outline.variables().map(|(name, _)| name);
        if !is_ordered(names) {
            return refuse("saved tensors have no names, so the variables must be ordered by name");
        }
        Ok(())
    }

    /// Fails if a record has no place for something in the description.
    fn check_variable(&self, description: &Description) -> Result<()> {
        check_layout(description, &self.options)?;
        check_rank(description, &self.options)?;

        if description.patch().is_some() {
            return Err(Error::unrepresentable(
                "saved tensors cannot hold a patch; write a frame",
            ));
        }
        let has_record = matches!(description.kind(), Kind::Dense(_) | Kind::SelectedRows(_));
        if !has_record && !self.options.lossy {
            let reason = "saved tensors have no place for a distribution";
            return Err(Error::unrepresentable(reason));
        }
        Ok(())
    }

    /// Writes the next variable's front if the current one is complete. A variable without values
    /// is complete at once, so several fronts can be due.
    fn write_due_fronts(&mut self, out: &mut Pieces) {
        while let Some((_, front)) = self.schedule.open_next() {
            out.extend(front.clone());
        }
    }
}

impl varwire_core::Encoder for Encoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        self.schedule.reset();
        let fronts = self.encode_fronts(outline)?;

        // The schedule moves them into a list of its own, whose capacity can be twice its length.
        let entry_len = size_of::<(Name, u64, Pieces)>();
        check_headroom((2 * entry_len * fronts.len()) as u64)?;
        let entries = outline
            .variables()
            .zip(fronts)
            .map(|((name, description), front)| (name.clone(), description.byte_len(), front));
        self.schedule.start(entries);

        self.write_due_fronts(out);
        Ok(())
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.schedule.take(values.len())?;
        out.push(values);
        self.write_due_fronts(out);
        Ok(())
    }

    fn finish(&mut self, _out: &mut Pieces) -> Result<()> {
        self.schedule.finish()
    }

    // A whole message needs no schedule. But nobody drains the output on the way, so there must be
    // memory for everything that is copied into it: the fronts, and the values that are small.
    fn encode_into(&mut self, message: &Message, out: &mut Pieces) -> Result<()> {
        self.schedule.reset();
        let fronts = self.encode_fronts(message.outline())?;

        let mut copied_len = 0;
        for (_, variable) in message.variables() {
            let front_len = 2 * ITEM_LEN + variable.index_len();
            copied_len += front_len + Pieces::merged_len(variable.byte_len());
        }
        Pieces::check_headroom(copied_len)?;

        for ((_, variable), front) in message.variables().iter().zip(fronts) {
            out.extend(front);
            out.push(variable.storage());
        }
        Ok(())
    }
}

/// Whether `names` are in the order of a file: sorted bytewise, or `0`, `1` and so on. The second
/// does not imply the first, since `10` sorts before `2`.
pub fn is_ordered<'a>(names: impl Iterator<Item = &'a Name> + Clone) -> bool {
    if names.clone().is_sorted() {
        return true;
    }
    names
        .enumerate()
        .all(|(index, name)| name.as_str() == index.to_string())
}
