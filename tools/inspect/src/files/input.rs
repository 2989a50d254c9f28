//! Opens a file or standard input, whatever its format.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use anyhow::{Context, Result};
use varwire::io::Reader;
use varwire::paddle::{DecodeOptions, brpc};
use varwire::{Decoder, Limits, Message};

use super::{Format, progress::Progress};

/// The flags of every command that reads tensors.
#[derive(Clone, Default, clap::Args)]
pub struct ReadArgs {
    /// Drop an invalid LoD and keep the values, instead of failing
    #[arg(long)]
    drop_invalid_lod: bool,
    /// Change one of the limits that an error names, such as max_rank=64
    #[arg(long = "limit", value_name = "NAME=N", value_parser = parse_limit)]
    limits: Vec<(LimitField, u64)>,
}

type LimitField = fn(&mut Limits) -> &mut u64;

impl ReadArgs {
    pub fn limits(&self) -> Limits {
        let mut limits = Limits::default();
        self.limits.iter().for_each(|&(field, value)| *field(&mut limits) = value);
        limits
    }

    pub fn paddle(&self) -> DecodeOptions {
        let mut options = DecodeOptions::default();
        (options.limits, options.drop_invalid_lod) = (self.limits(), self.drop_invalid_lod);
        options
    }
}

fn parse_limit(text: &str) -> Result<(LimitField, u64), String> {
    macro_rules! fields {
        ($($field:ident),*) => { [$((stringify!($field), (|all| &mut all.$field) as LimitField)),*] };
    }
    let fields = fields!(
        max_header_len,
        max_variables,
        max_rank,
        max_lod_levels,
        max_name_len,
        max_values_len
    );
    let (name, value) = text.split_once('=').ok_or("write NAME=N")?;
    let Some(&(_, field)) = fields.iter().find(|(known, _)| *known == name) else {
        return Err(format!("the limits are {}", fields.map(|(known, _)| known).join(", ")));
    };
    Ok((field, value.parse().map_err(|_| format!("{value:?} is not a whole number"))?))
}

pub type InputReader = Reader<Box<dyn Read>, Box<dyn Decoder>>;

pub struct Input {
    /// What to call it in messages.
    pub label: String,
    pub format: Format,
    args: ReadArgs,
    source: Box<dyn Read>,
}

impl Input {
    pub fn open(path: &Path, args: &ReadArgs) -> Result<Self> {
        let is_stdin = path == Path::new("-");
        let label = if is_stdin { "standard input".into() } else { path.display().to_string() };
        let open = || -> Result<_> {
            let mut source: Box<dyn Read> = if is_stdin {
                Box::new(Progress::new(io::stdin(), None))
            } else {
                let file = File::open(path)?;
                let len = file.metadata().ok().filter(|meta| meta.is_file()).map(|meta| meta.len());
                Box::new(Progress::new(file, len))
            };
            let mut head = Vec::new();
            source.by_ref().take(512).read_to_end(&mut head)?;
            Ok((Format::detect(&head)?, Box::new(io::Cursor::new(head).chain(source))))
        };
        let (format, source) = open().with_context(|| label.clone())?;
        Ok(Self { label, format, args: args.clone(), source })
    }

    pub fn decoder(&self) -> Box<dyn Decoder> {
        match self.format {
            Format::Brpc => Box::new(brpc::Decoder::with_options(self.args.paddle())),
        }
    }

    pub fn into_reader(self) -> InputReader {
        let decoder = self.decoder();
        Reader::new(self.source, decoder)
    }

    /// All of the bytes.
    pub fn read_bytes(&mut self) -> Result<varwire::Bytes> {
        let mut bytes = Vec::new();
        self.source.read_to_end(&mut bytes).with_context(|| self.label.clone())?;
        Ok(bytes.into())
    }

    /// All of the messages.
    pub fn into_messages(self) -> Result<Vec<Message>> {
        let label = self.label.clone();
        let mut reader = self.into_reader();
        let messages = std::iter::from_fn(|| reader.read_message().transpose());
        messages.collect::<Result<_, _>>().context(label)
    }
}
