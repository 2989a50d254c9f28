//! Writes messages to a file or a folder of any format, in bounded memory.

use std::collections::{HashSet, VecDeque};
use std::path::Path;

use varwire_core::{Buffer, Description, Envelope, Error, ErrorKind, Name, Outline, Result};
use varwire_frame::Compression;

use super::backlog::Backlog;
use super::file::{FileWriter, Known};
use super::fit::Fit;
use super::folder::FolderWriter;
use super::output::Output;
use super::read_ahead::{MIN_TOTAL_LEN, Step, read_ahead, steps_of};
use crate::context::Context;
use crate::formats::saved::{Order, SavedOutput};
use crate::{Checkpoint, Format, OnLoss, Progress, Tensor, WriteOptions};

/// Takes messages, and writes what its format can hold of them.
///
/// For each message, call [`start_message`](Self::start_message). For each variable, call
/// [`write_values`](Self::write_values) any number of times and then
/// [`end_variable`](Self::end_variable). Last, call [`end_message`](Self::end_message).
///
/// Variables go by their position in the list that the message started with, and may come in any
/// order. Those that come before the format wants them wait in a backlog.
#[doc(hidden)]
pub struct Sink {
    format: Format,
    options: WriteOptions,
    target: Target,
    /// What the user has been told is dropped. Each thing is mentioned once.
    mentioned: HashSet<&'static str>,

    /// How many messages have been ended.
    message_count: usize,
    is_in_message: bool,
    /// The positions of the variables that are still to be written, in the output's order.
    due_positions: VecDeque<usize>,
    backlog: Backlog,
}

enum Target {
    File(Box<FileWriter>),
    Folder(Box<FolderWriter>),
}

/// Whether a sink has begun a message.
#[must_use]
#[derive(PartialEq, Eq)]
#[doc(hidden)]
pub enum Started {
    Yes,
    /// The output holds only one message, so this one and any later ones are dropped.
    NoRoom,
}

/// Whether `path` asks for a model folder, by ending in a slash.
pub fn is_folder_path(path: &Path) -> bool {
    path.to_string_lossy().ends_with(std::path::is_separator)
}

#[doc(hidden)]
impl Sink {
    /// Begins a file, or a model folder if `path` ends in a slash.
    pub fn create(path: &Path, options: &WriteOptions) -> Result<Self> {
        let format = format_for(path, options).in_writing(path.display())?;
        if !is_folder_path(path) {
            return Self::new(Output::create(path)?, format, options);
        }
        let folder = FolderWriter::new(path, format, options)?;
        Ok(Self::of_target(
            Target::Folder(Box::new(folder)),
            format,
            options,
        ))
    }

    pub fn new(output: Output, format: Format, options: &WriteOptions) -> Result<Self> {
        let file = FileWriter::new(output, format, options)?;
        Ok(Self::of_target(
            Target::File(Box::new(file)),
            format,
            options,
        ))
    }

    fn of_target(target: Target, format: Format, options: &WriteOptions) -> Self {
        Self {
            format,
            options: options.clone(),
            target,
            mentioned: HashSet::new(),
            message_count: 0,
            is_in_message: false,
            due_positions: VecDeque::new(),
            backlog: Backlog::new(),
        }
    }

    /// Writes a whole message. Its tensors are read in the output's order, so none has to wait.
    pub fn write_checkpoint(&mut self, checkpoint: &Checkpoint) -> Result<Started> {
        let companions = checkpoint.companions.as_ref();
        if let (Target::Folder(folder), Some(companions)) = (&mut self.target, companions) {
            folder.name_after(companions);
        }
        if self.start_message(checkpoint.envelope(), &checkpoint.descriptions()?)?
            == Started::NoRoom
        {
            return Ok(Started::NoRoom);
        }
        if let (Target::Folder(folder), Some(companions)) = (&mut self.target, companions) {
            folder.copy(companions)?;
        }

        let progress = self.options.observer.begin(Some(checkpoint.byte_len()));
        if checkpoint.thread_count > 1 && checkpoint.byte_len() >= MIN_TOTAL_LEN {
            self.write_all_ahead(checkpoint.tensors(), &progress)?;
        } else {
            while let Some(&position) = self.due_positions.front() {
                self.write_tensor(position, &checkpoint.tensors()[position], &progress)?;
            }
        }
        self.end_message()?;
        Ok(Started::Yes)
    }

    /// Writes all tensors that are due, while another thread reads them.
    fn write_all_ahead(&mut self, tensors: &[Tensor], progress: &Progress) -> Result<()> {
        let positions = self.due_positions.iter();
        let due: Vec<&Tensor> = positions.map(|&position| &tensors[position]).collect();
        let is_raw_frame =
            self.format == Format::Frame && self.options.compression == Compression::None;
        read_ahead(&due, is_raw_frame, |step| {
            self.write_step(self.due_positions[0], step, progress)
        })
    }

    pub fn start_message(
        &mut self,
        envelope: &Envelope,
        variables: &[(Name, Description)],
    ) -> Result<Started> {
        let holds_several = self.format.is_wire() && matches!(self.target, Target::File(_));
        if self.message_count > 0 && !holds_several {
            self.accept_loss("further messages", None)?;
            return Ok(Started::NoRoom);
        }

        if self.format != Format::Frame
            && let Some((name, _)) = variables
                .iter()
                .find(|(_, variable)| variable.patch().is_some())
        {
            let reason = format!("{} cannot hold a patch; write a frame", self.format);
            return Err(Error::unrepresentable(reason).in_variable(name));
        }

        let fit = match &self.target {
            Target::File(file) => {
                let record_order = self.record_order(file.output(), variables)?;
                Fit::new(self.format, record_order, envelope, variables)
            }
            Target::Folder(_) => Fit::for_folder(self.format, envelope, variables),
        };
        for loss in &fit.losses {
            self.accept_loss(loss.what, Some(&loss.variable))?;
        }

        let outline = Outline::new(&fit.envelope, &fit.variables)?;
        match &mut self.target {
            Target::File(file) => file.start(outline)?,
            Target::Folder(folder) => folder.start(fit.envelope, fit.variables)?,
        }
        self.mention_dropped(&fit.dropped);

        self.is_in_message = true;
        self.due_positions = fit.input_positions.into();
        Ok(Started::Yes)
    }

    /// Takes all values of the variable at `position`, and ends it.
    pub(crate) fn write_tensor(
        &mut self,
        position: usize,
        tensor: &Tensor,
        progress: &Progress,
    ) -> Result<()> {
        for step in steps_of(&[tensor], false) {
            self.write_step(position, step?, progress)?;
        }
        Ok(())
    }

    fn write_step(&mut self, position: usize, step: Step, progress: &Progress) -> Result<()> {
        let Step::Window { window, block_crcs } = step else {
            return self.end_variable(position);
        };
        let known = Known {
            chunks: &window.chunks,
            block_crcs: &block_crcs,
        };
        self.write_known(position, &window.values, known)?;
        progress(window.values.len() as u64)
    }

    /// Takes the next values of the variable at `position`.
    pub fn write_values(&mut self, position: usize, values: &Buffer) -> Result<()> {
        self.write_known(position, values, Known::default())
    }

    /// Says that the variable at `position` has all its values.
    pub fn end_variable(&mut self, position: usize) -> Result<()> {
        if !self.is_due(position) {
            // This lets the backlog know even of an empty variable.
            return self.backlog.append(position, &[]);
        }
        self.due_positions.pop_front();

        // Variables that came early may have their turn now.
        while let Some(&position) = self.due_positions.front()
            && let Some(mut extent) = self.backlog.take(position)
        {
            while let Some(piece) = self.backlog.next_piece(&mut extent)? {
                self.write_values(position, &piece.into())?;
            }
            self.due_positions.pop_front();
        }
        Ok(())
    }

    pub fn end_message(&mut self) -> Result<()> {
        match &mut self.target {
            Target::File(file) => file.finish()?,
            Target::Folder(folder) => folder.finish()?,
        }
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

    /// Makes the output appear, and returns the size of its files of tensors.
    pub fn commit(self) -> Result<u64> {
        match self.target {
            Target::File(file) => {
                let written_len = file.output().written_len();
                file.into_output().commit(self.options.sync)?;
                Ok(written_len)
            }
            Target::Folder(folder) => {
                let written_len = folder.written_len;
                folder.commit()?;
                Ok(written_len)
            }
        }
    }

    /// The output that [`new`](Self::new) was given, which has yet to be committed.
    pub fn into_output(self) -> Output {
        match self.target {
            Target::File(file) => file.into_output(),
            Target::Folder(_) => unreachable!("a folder is not one output"),
        }
    }

    fn write_known(&mut self, position: usize, values: &Buffer, known: Known<'_>) -> Result<()> {
        if !self.is_due(position) {
            return self.backlog.append(position, values);
        }
        match &mut self.target {
            Target::File(file) => file.write(values, known),
            Target::Folder(folder) => folder.write(values, known),
        }
    }

    fn is_due(&self, position: usize) -> bool {
        self.due_positions.front() == Some(&position)
    }

    /// The order for saved tensors. Other formats ignore it.
    fn record_order(&self, output: &Output, variables: &[(Name, Description)]) -> Result<Order> {
        if self.format != Format::Pdiparams {
            return Ok(Order::Unnamed);
        }
        let saved = SavedOutput {
            path: output.file_path(),
            label: output.label(),
            variables,
            observer: self.options.observer.as_ref(),
        };
        saved
            .order(&self.options.program, &self.options.limits)
            .in_writing(output.label())
    }

    /// Fails unless losses are allowed, and otherwise tells the user that `what` is lost.
    fn accept_loss(&mut self, what: &'static str, variable: Option<&Name>) -> Result<()> {
        let example = match variable {
            Some(name) => format!(", as in {name:?}"),
            None => String::new(),
        };
        if self.options.on_loss == OnLoss::Refuse {
            let holder = match self.target {
                Target::File(_) => self.format.to_string(),
                Target::Folder(_) => format!("a folder of {} files", self.format),
            };
            return Err(Error::unrepresentable(format!(
                "{holder} cannot hold {what}{example}; write a frame, or set WriteOptions::on_loss to drop that"
            )));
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

/// The format that `options` and `path` call for.
///
/// # Errors
/// Fails if neither names a format, or if `options` compress one that is not the frame.
pub fn format_for(path: &Path, options: &WriteOptions) -> Result<Format> {
    let implied = match is_folder_path(path) {
        true if options.needs_frames() => Some(Format::Frame),
        true => Some(Format::Safetensors),
        false => Format::of_path(path),
    };
    let Some(format) = options.format.or(implied) else {
        return Err(
            ErrorKind::Misuse("its extension names no format; set WriteOptions::format").into(),
        );
    };
    if options.compression != Compression::None && format != Format::Frame {
        return Err(ErrorKind::Misuse("only a frame can be compressed").into());
    }
    Ok(format)
}
