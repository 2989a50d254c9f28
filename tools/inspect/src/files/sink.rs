//! Writes messages to a file of any format, in bounded memory.

use std::collections::{HashSet, VecDeque};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use varwire::io::Writer;
use varwire::{Buffer, Bytes, Description, Encoder, Envelope, Message, Name, Outline};

use super::backlog::Backlog;
use super::fit::{Fit, descriptions};
use super::format::Format;
use super::on_loss::OnLoss;
use super::output::{Output, cannot_write};
use super::saved::{Order, SavedOutput};
use super::write_options::WriteOptions;

/// Takes messages as a decoder gives them, and writes what its format can hold of them.
///
/// For each message, call [`start_message`](Self::start_message). For each variable, call
/// [`write_values`](Self::write_values) any number of times and then
/// [`end_variable`](Self::end_variable). Last, call [`end_message`](Self::end_message).
///
/// The format may want the variables in another order. Those that come before their turn wait in a
/// backlog.
pub struct Sink {
    format: Format,
    options: WriteOptions,
    writer: Writer<Output, Box<dyn Encoder>>,
    /// What to call the output in errors and notices.
    label: String,
    /// `None` if the output is a stream.
    file_path: Option<PathBuf>,
    /// What the user has been told is dropped. Each thing is mentioned once.
    mentioned: HashSet<&'static str>,

    /// How many messages have been ended.
    message_count: usize,
    is_in_message: bool,
    /// The input positions of the variables that are still to be written, in the output's order.
    due_positions: VecDeque<usize>,
    /// The input position of the variable that is arriving.
    arriving_position: usize,
    /// The latest piece of that variable, which is held back until it is known to be good. So if
    /// the variable is damaged, the reader of a pipe never gets the whole of it.
    held_piece: Bytes,
    backlog: Backlog,
}

/// Whether a sink has begun a message.
#[must_use]
#[derive(PartialEq, Eq)]
pub enum Started {
    Yes,
    /// The format holds only one message, so this one and any later ones are dropped.
    NoRoom,
}

impl Sink {
    pub fn new(output: Output, format: Format, options: WriteOptions) -> Self {
        Self {
            format,
            label: output.label().into(),
            file_path: output.file_path().map(PathBuf::from),
            writer: Writer::new(output, options.encoder(format)),
            options,
            mentioned: HashSet::new(),
            message_count: 0,
            is_in_message: false,
            due_positions: VecDeque::new(),
            arriving_position: 0,
            held_piece: Bytes::new(),
            backlog: Backlog::new(),
        }
    }

    /// Writes a message that is in memory.
    pub fn write_message(&mut self, message: &Message) -> Result<()> {
        if self.start_message(message.envelope(), &descriptions(message))? == Started::NoRoom {
            return Ok(());
        }
        for (_, variable) in message.variables() {
            self.write_values(variable.storage().to_bytes())?;
            self.end_variable()?;
        }
        self.end_message()
    }

    /// Begins a message whose variables will come in the order of `variables`.
    pub fn start_message(
        &mut self,
        envelope: &Envelope,
        variables: &[(Name, Description)],
    ) -> Result<Started> {
        if self.message_count > 0 && !self.format.is_wire() {
            self.accept_loss("further messages", None)?;
            return Ok(Started::NoRoom);
        }

        let record_order = self.record_order(variables)?;
        let fit = Fit::new(self.format, record_order, envelope, variables);
        for loss in &fit.losses {
            self.accept_loss(loss.what, Some(&loss.variable))?;
        }

        Outline::new(&fit.envelope, &fit.variables)
            .and_then(|outline| self.writer.start(outline))
            .with_context(|| cannot_write(&self.label))?;
        self.mention_dropped(&fit.dropped);

        self.is_in_message = true;
        self.due_positions = fit.input_positions.into();
        self.arriving_position = 0;
        Ok(Started::Yes)
    }

    /// Takes the next piece of the arriving variable's values, which need not be verified yet.
    pub fn write_values(&mut self, piece: Bytes) -> Result<()> {
        let previous_piece = std::mem::replace(&mut self.held_piece, piece);
        self.pass_on(previous_piece)
    }

    /// Says that the arriving variable's values are complete and verified.
    pub fn end_variable(&mut self) -> Result<()> {
        // Even an empty piece is passed on, so that the backlog knows of an empty variable.
        let last_piece = std::mem::take(&mut self.held_piece);
        self.pass_on(last_piece)?;
        if self.is_arriving_due() {
            self.due_positions.pop_front();
        }
        self.arriving_position += 1;

        // Variables that came early may have their turn now.
        while let Some(&position) = self.due_positions.front()
            && let Some(mut extent) = self.backlog.take(position)
        {
            while let Some(piece) = self.backlog.next_piece(&mut extent)? {
                self.encode(piece.into())?;
            }
            self.due_positions.pop_front();
        }
        Ok(())
    }

    pub fn end_message(&mut self) -> Result<()> {
        self.writer
            .finish()
            .with_context(|| cannot_write(&self.label))?;
        self.is_in_message = false;
        self.message_count += 1;
        Ok(())
    }

    /// How many messages the output holds, or `None` if it ends inside one.
    pub fn whole_message_count(&self) -> Option<usize> {
        if self.is_in_message {
            return None;
        }
        Some(self.message_count)
    }

    /// The output, which has yet to be committed.
    pub fn into_output(self) -> Output {
        self.writer.into_inner()
    }

    /// The order for saved tensors. Other formats ignore it.
    fn record_order(&self, variables: &[(Name, Description)]) -> Result<Order> {
        if self.format != Format::Pdiparams {
            return Ok(Order::Unnamed);
        }
        let output = SavedOutput {
            path: self.file_path.as_deref(),
            label: &self.label,
            variables,
            observer: self.options.observer.as_ref(),
        };
        output
            .order(&self.options.program, &self.options.limits)
            .with_context(|| cannot_write(&self.label))
    }

    fn is_arriving_due(&self) -> bool {
        self.due_positions.front() == Some(&self.arriving_position)
    }

    /// Encodes a piece of the arriving variable if it is that variable's turn, or else keeps it.
    fn pass_on(&mut self, piece: Bytes) -> Result<()> {
        if self.is_arriving_due() {
            self.encode(piece.into())
        } else {
            self.backlog.append(self.arriving_position, &piece)
        }
    }

    fn encode(&mut self, piece: Buffer) -> Result<()> {
        self.writer
            .write_values(&piece)
            .with_context(|| cannot_write(&self.label))
    }

    /// Fails unless losses are allowed, and otherwise tells the user that `what` is lost.
    fn accept_loss(&mut self, what: &'static str, variable: Option<&Name>) -> Result<()> {
        let example = match variable {
            Some(name) => format!(", as in {name:?}"),
            None => String::new(),
        };
        if self.options.on_loss == OnLoss::Refuse {
            bail!(
                "{} cannot hold {what}{example}; write a frame, or convert with --lossy to drop \
                 that",
                self.format
            );
        }
        if self.mentioned.insert(what) {
            self.options
                .observer
                .notice(format_args!("dropped {what}{example}"));
        }
        Ok(())
    }

    /// Tells the user of the dropped details that no earlier message had.
    fn mention_dropped(&mut self, details: &[&'static str]) {
        let mut new_details = Vec::new();
        for &detail in details {
            if self.mentioned.insert(detail) {
                new_details.push(detail);
            }
        }
        if !new_details.is_empty() {
            let details = new_details.join(" and ");
            let format = self.format;
            self.options.observer.notice(format_args!(
                "dropped {details}, which {format} cannot hold"
            ));
        }
    }
}
