//! Opens a file or standard input, whatever its format.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use varwire::io::Reader;
use varwire::paddle::{brpc, saved::Record};
use varwire::{Bytes, Decoder, Description, Envelope, Event, Message, Name, frame};

use super::detect::{HEAD_LEN, detect};
use super::safetensors::{self, Trailing};
use super::saved::{Saved, SavedFile};
use super::{DecodeArgs, Format, Order, ProgramChoice, ReadArgs, progress::Progress};
use crate::text::notice;

/// How to decode some bytes.
#[derive(Clone)]
pub struct Reading {
    pub format: Format,
    saved: Saved,
    args: DecodeArgs,
    trailing: Trailing,
}

impl Reading {
    /// For what the tool itself made of `message`.
    pub fn of_own(format: Format, message: Option<&Message>, args: &ReadArgs) -> Self {
        let first = message.and_then(|message| message.variables().first());
        let has_rows = first.is_some_and(|(_, variable)| variable.rows().is_some());
        let saved = Saved::numbered(if has_rows {
            Record::SelectedRows
        } else {
            Record::Dense
        });
        Self {
            format,
            saved,
            args: args.decode.clone(),
            trailing: Trailing::Refuse,
        }
    }

    pub fn decoder(&self) -> Result<Box<dyn Decoder>> {
        Ok(match self.format {
            Format::Brpc => Box::new(brpc::Decoder::with_options(self.args.paddle())),
            Format::Frame => Box::new(frame::Decoder::with_options(self.args.frame())),
            Format::Pdiparams => Box::new(self.saved.decoder(self.args.paddle())?),
            Format::Safetensors => {
                Box::new(safetensors::decoder(self.args.limits(), self.trailing))
            }
        })
    }

    /// Whether the variables' names were stored, and not made up.
    pub fn has_names(&self) -> bool {
        self.format != Format::Pdiparams || self.saved.program.is_some()
    }

    /// The order that saved tensors must have to be read in this way.
    pub fn record_order(&self) -> Order {
        if self.saved.program.is_some() {
            Order::OfProgram
        } else {
            Order::Unnamed
        }
    }
}

pub struct Input {
    /// What to call it in messages.
    pub label: String,
    pub reading: Reading,
    source: Source,
}

enum Source {
    File(File),
    Pipe(Box<dyn Read>),
}

impl Input {
    pub fn open(path: &Path, args: &ReadArgs) -> Result<Self> {
        let label = if path == Path::new("-") {
            "standard input".into()
        } else {
            path.display().to_string()
        };
        let open = || -> Result<_> {
            let (head, mut source) = Source::open(path)?;
            let mut reading = Reading::of_own(detect(&head)?, None, args);
            if reading.format == Format::Pdiparams {
                reading.saved = examine_saved(&head, &mut source, path, &label, args)?;
            }
            Ok((reading, source))
        };
        let (reading, source) = open().with_context(|| label.clone())?;
        let label = match &reading.saved.program {
            Some(program) => format!("{label}, read against {program}"),
            None => label,
        };
        Ok(Self {
            label,
            reading,
            source,
        })
    }

    /// If `lossy`, bytes after the last tensor of safetensors are dropped with a notice.
    pub fn with_lossy(mut self, lossy: bool) -> Self {
        self.reading.trailing = if lossy {
            Trailing::Drop
        } else {
            Trailing::Refuse
        };
        self
    }

    pub fn into_reader(self) -> Result<Reader<impl Read, Box<dyn Decoder>>> {
        Ok(Reader::new(
            self.source.into_read(),
            self.reading.decoder()?,
        ))
    }

    /// The descriptions of saved tensors, which come one by one and so take a pass of their own.
    pub fn scan(&mut self) -> Result<Vec<(Name, Description)>> {
        let file = self.source.spool()?;
        let mut reader = Reader::new(
            Progress::new(&*file, Some(file.metadata()?.len())),
            self.reading.decoder()?,
        );
        let mut variables = Vec::new();
        while let Some(event) = reader.read_event()? {
            if let Event::VariableStart(name, description) = event {
                variables.push((name, description));
                reader.skip_values();
            }
        }
        drop(reader);
        file.rewind()?;
        Ok(variables)
    }

    /// All of the bytes.
    pub fn into_bytes(self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        self.source.into_read().read_to_end(&mut bytes)?;
        Ok(bytes.into())
    }

    /// All of the messages.
    pub fn into_messages(self) -> Result<Vec<Message>> {
        let label = self.label.clone();
        let mut reader = self.into_reader()?;
        let messages = std::iter::from_fn(|| reader.read_message().transpose());
        messages.collect::<Result<_, _>>().context(label)
    }
}

fn examine_saved(
    head: &[u8],
    source: &mut Source,
    path: &Path,
    label: &str,
    args: &ReadArgs,
) -> Result<Saved> {
    let options = args.decode.paddle();
    let mut saved = Saved::of_head(head, options);
    let path = matches!(source, Source::File(_)).then_some(path);
    match (path, args.program()) {
        (None, ProgramChoice::None) => {}
        (None, ProgramChoice::Beside) => notice(format_args!(
            "{label}: the variables are numbered, since a pipe has no program beside it; --program gives one"
        )),
        (_, choice) => saved.find_names(
            SavedFile {
                file: source.spool()?,
                path,
                label,
            },
            choice,
            options,
        )?,
    }
    Ok(saved)
}

/// The outline of the first message in a regular file, if its format announces one. This is for a
/// look at a file that is about to be replaced, so it says nothing and never fails.
pub fn glance(path: &Path, args: &ReadArgs) -> Option<(Envelope, Vec<(Name, Description)>)> {
    if path == Path::new("-") || !path.is_file() {
        return None;
    }
    let (head, source) = Source::open(path).ok()?;
    let reading = Reading::of_own(detect(&head).ok()?, None, args);
    let mut reader = Reader::new(source.into_read(), reading.decoder().ok()?);
    let Event::MessageStart(envelope) = reader.read_event().ok()?? else {
        return None;
    };
    Some((envelope, reader.decoder().upcoming()?.to_vec()))
}

impl Source {
    /// The first bytes, and a source that gives them again.
    fn open(path: &Path) -> Result<(Vec<u8>, Self)> {
        let mut head = Vec::new();
        let mut pipe: Box<dyn Read> = if path == Path::new("-") {
            Box::new(io::stdin())
        } else {
            ensure!(
                !path.is_dir(),
                "it is a directory; name one of the files in it, such as a .pdiparams or .safetensors file"
            );
            let mut file = File::open(path)?;
            if file.metadata()?.is_file() {
                (&file).take(HEAD_LEN).read_to_end(&mut head)?;
                file.rewind()?;
                return Ok((head, Self::File(file)));
            }
            Box::new(file)
        };
        pipe.by_ref().take(HEAD_LEN).read_to_end(&mut head)?;
        Ok((
            head.clone(),
            Self::Pipe(Box::new(io::Cursor::new(head).chain(pipe))),
        ))
    }

    /// A file that can be read twice: for a pipe, a temporary one.
    fn spool(&mut self) -> Result<&mut File> {
        match self {
            Self::File(file) => Ok(file),
            Self::Pipe(pipe) => {
                let copy = |mut file: File| {
                    io::copy(&mut Progress::new(pipe, None), &mut file)
                        .and(file.rewind())
                        .map(|()| file)
                };
                *self = Self::File(
                    tempfile::tempfile()
                        .and_then(copy)
                        .context("cannot copy it to a temporary file")?,
                );
                self.spool()
            }
        }
    }

    fn into_read(self) -> impl Read {
        let (source, len): (Box<dyn Read>, _) = match self {
            Self::File(file) => {
                let len = file.metadata().ok().map(|meta| meta.len());
                (Box::new(file), len)
            }
            Self::Pipe(pipe) => (pipe, None),
        };
        Progress::new(source, len)
    }
}
