//! Writes messages to a file of any format, in bounded memory.

use std::collections::{HashMap, HashSet};
use std::io::{Read, Seek, SeekFrom, Write};

use anyhow::{Context, Result, bail};
use tempfile::SpooledTempFile;
use varwire::io::Writer;
use varwire::{Bytes, Description, Encoder, Envelope, Message, Name, Outline};

use super::fit::{Fit, descriptions};
use super::saved::Target;
use super::{Format, Order, Output, ProgramChoice, WriteOptions};
use crate::text::notice;

/// Variables that must wait for their turn go to disk beyond this size.
const MAX_WAITING_LEN: usize = 8 << 20;
const READ_BACK_LEN: u64 = 1 << 20;

pub struct Sink {
    format: Format,
    lossy: bool,
    writer: Writer<Output, Box<dyn Encoder>>,
    /// Where saved tensors go.
    target: Target,
    message_count: usize,
    is_in_message: bool,
    noticed: HashSet<&'static str>,
    /// The positions in the input of the variables still to be written, the next one last.
    due: Vec<usize>,
    /// The position of the variable that is arriving.
    position: usize,
    /// Its latest values. Holding them back keeps a damaged variable incomplete in a pipe.
    held: Bytes,
    waiting: SpooledTempFile,
    /// Where each variable that came before its turn starts in `waiting`, and its length.
    places: HashMap<usize, (u64, u64)>,
}

impl Sink {
    /// If `lossy`, whatever the format cannot hold is dropped with a notice.
    pub fn new(
        output: Output,
        format: Format,
        options: WriteOptions,
        lossy: bool,
        program: ProgramChoice<'_>,
    ) -> Self {
        Self {
            format,
            lossy,
            target: Target::new(output.file_path(), program, options.limits),
            writer: Writer::new(output, format.encoder(options)),
            message_count: 0,
            is_in_message: false,
            noticed: HashSet::new(),
            due: Vec::new(),
            position: 0,
            held: Bytes::new(),
            waiting: SpooledTempFile::new(MAX_WAITING_LEN),
            places: HashMap::new(),
        }
    }

    /// Begins a message, or returns false if the format can take no more.
    pub fn start(
        &mut self,
        envelope: &Envelope,
        variables: &[(Name, Description)],
    ) -> Result<bool> {
        if self.message_count > 0 && !self.format.is_wire() {
            return self.lose("further messages", None).map(|()| false);
        }
        let mut records = Order::Unnamed;
        if self.format == Format::Pdiparams {
            let label = self.writer.get_mut().label();
            let order = self.target.order(variables, label);
            records = order.with_context(|| format!("cannot write {label}"))?;
        }
        let fit = Fit::new(self.format, records, envelope, variables);
        fit.lost
            .iter()
            .try_for_each(|(what, name)| self.lose(what, Some(name)))?;
        self.write(|writer| writer.start(Outline::new(&fit.envelope, &fit.variables)?))?;
        self.is_in_message = true;
        let new: Vec<_> = fit
            .dropped
            .into_iter()
            .filter(|what| self.noticed.insert(what))
            .collect();
        if !new.is_empty() {
            notice(format_args!(
                "dropped {}, which {} cannot hold",
                new.join(" and "),
                self.format
            ));
        }
        (self.due, self.position) = (fit.origins.into_iter().rev().collect(), 0);
        Ok(true)
    }

    /// Takes the next values, which need not be verified yet.
    pub fn values(&mut self, values: Bytes) -> Result<()> {
        let values = std::mem::replace(&mut self.held, values);
        if self.due.last() == Some(&self.position) {
            return self.write(|writer| writer.write_values(&values.into()));
        }
        let end = self.waiting.seek(SeekFrom::End(0))?;
        self.places.entry(self.position).or_insert((end, 0)).1 += values.len() as u64;
        self.waiting
            .write_all(&values)
            .context("cannot write a temporary file")
    }

    /// Says that a variable's values are complete and verified.
    pub fn end_variable(&mut self) -> Result<()> {
        self.values(Bytes::new())?;
        self.due.pop_if(|due| *due == self.position);
        self.position += 1;
        while let Some((start, len)) = self.due.last().and_then(|due| self.places.remove(due)) {
            self.waiting.seek(SeekFrom::Start(start))?;
            for at in (0..len).step_by(READ_BACK_LEN as usize) {
                let mut values = vec![0u8; READ_BACK_LEN.min(len - at) as usize];
                self.waiting
                    .read_exact(&mut values)
                    .context("cannot read a temporary file")?;
                self.write(|writer| writer.write_values(&values.into()))?;
            }
            self.due.pop();
        }
        Ok(())
    }

    pub fn end_message(&mut self) -> Result<()> {
        self.write(Writer::finish)?;
        self.is_in_message = false;
        self.message_count += 1;
        Ok(())
    }

    /// How many messages the output holds, or `None` if it ends inside one.
    pub fn whole_message_count(&self) -> Option<usize> {
        (!self.is_in_message).then_some(self.message_count)
    }

    pub fn write_message(&mut self, message: &Message) -> Result<()> {
        if !self.start(message.envelope(), &descriptions(message))? {
            return Ok(());
        }
        for (_, variable) in message.variables() {
            self.values(variable.storage().to_bytes())?;
            self.end_variable()?;
        }
        self.end_message()
    }

    /// The file, which appears only when it is committed.
    pub fn into_output(self) -> Output {
        self.writer.into_inner()
    }

    fn lose(&mut self, what: &'static str, variable: Option<&Name>) -> Result<()> {
        let (format, example) = (
            self.format,
            variable.map_or(String::new(), |name| format!(", as in {name:?}")),
        );
        if !self.lossy {
            bail!(
                "{format} cannot hold {what}{example}; write a frame, or convert with --lossy to drop that"
            );
        }
        if self.noticed.insert(what) {
            notice(format_args!("dropped {what}{example}"));
        }
        Ok(())
    }

    fn write(
        &mut self,
        work: impl FnOnce(&mut Writer<Output, Box<dyn Encoder>>) -> varwire::Result<()>,
    ) -> Result<()> {
        work(&mut self.writer)
            .with_context(|| format!("cannot write {}", self.writer.get_mut().label()))
    }
}
