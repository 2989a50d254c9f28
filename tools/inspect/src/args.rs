//! The flags that say how input is read, and how output is written. Several commands share them.
//!
//! The doc comment of each flag, and of each of its values, is its text in `--help`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use varwire::Limits;
use varwire::frame::Compression;

use crate::files::{Format, OnLoss, ProgramChoice, ReadOptions, WriteOptions};
use crate::terminal::Terminal;
use crate::usage::Usage;

/// The flags of every command that reads files.
#[derive(clap::Args)]
pub struct ReadArgs {
    /// Take the names of saved tensors from this Paddle program, instead of the one beside them
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Ignore any program beside saved tensors, so that those read are numbered
    #[arg(long, conflicts_with = "program")]
    no_program: bool,
    #[command(flatten)]
    decode: DecodeArgs,
}

impl ReadArgs {
    pub fn options(&self) -> ReadOptions {
        let mut options = self.decode.read_options();
        options.program = self.program();
        options
    }

    /// The options for a command's output, as far as these flags decide them.
    pub fn write_options(&self) -> WriteOptions {
        self.decode.write_options()
    }

    /// The program whose order saved tensors must have when they are written.
    pub fn output_program(&self, has_saved_input: bool) -> ProgramChoice {
        // If the input is saved tensors, `--program` names that input and says nothing of the
        // output.
        if has_saved_input && self.program.is_some() {
            return ProgramChoice::Beside;
        }
        self.program()
    }

    fn program(&self) -> ProgramChoice {
        if let Some(path) = &self.program {
            ProgramChoice::Given(path.clone())
        } else if self.no_program {
            ProgramChoice::None
        } else {
            ProgramChoice::Beside
        }
    }
}

/// The flags of every command that decodes tensors.
#[derive(clap::Args)]
pub struct DecodeArgs {
    /// Drop an invalid LoD and keep the values, instead of failing
    #[arg(long)]
    drop_invalid_lod: bool,
    /// Change one of the limits that an error names, such as max_rank=64
    #[arg(long = "limit", value_name = "NAME=N", value_parser = parse_limit)]
    limit_changes: Vec<LimitChange>,
}

impl DecodeArgs {
    pub fn read_options(&self) -> ReadOptions {
        let mut options = ReadOptions::new(self.limits(), Arc::new(Terminal));
        options.drop_invalid_lod = self.drop_invalid_lod;
        options
    }

    /// Writers obey the same limits as readers.
    pub fn write_options(&self) -> WriteOptions {
        WriteOptions::new(self.limits(), Arc::new(Terminal))
    }

    /// `limits`, as `--limit` changes them.
    pub fn limits_from(&self, mut limits: Limits) -> Limits {
        for change in &self.limit_changes {
            let field = (change.field)(&mut limits);
            *field = change.value;
        }
        limits
    }

    fn limits(&self) -> Limits {
        self.limits_from(Limits::default())
    }
}

/// One `--limit NAME=N`.
#[derive(Clone)]
struct LimitChange {
    field: LimitField,
    value: u64,
}

/// Picks one field of the limits.
type LimitField = fn(&mut Limits) -> &mut u64;

const LIMIT_FIELDS: [(&str, LimitField); 8] = [
    ("max_header_len", |limits| &mut limits.max_header_len),
    ("max_variables", |limits| &mut limits.max_variables),
    ("max_rank", |limits| &mut limits.max_rank),
    ("max_lod_levels", |limits| &mut limits.max_lod_levels),
    ("max_mesh_ranks", |limits| &mut limits.max_mesh_ranks),
    ("max_name_len", |limits| &mut limits.max_name_len),
    ("max_values_len", |limits| &mut limits.max_values_len),
    ("max_index_len", |limits| &mut limits.max_index_len),
];

fn parse_limit(text: &str) -> Result<LimitChange, String> {
    let (name, value) = text.split_once('=').ok_or("write NAME=N")?;
    let Some(&(_, field)) = LIMIT_FIELDS.iter().find(|(known, _)| *known == name) else {
        let known_names = LIMIT_FIELDS.map(|(known, _)| known);
        return Err(format!("the limits are {}", known_names.join(", ")));
    };
    match value.parse() {
        Ok(value) => Ok(LimitChange { field, value }),
        Err(_) => Err(format!("{value:?} is not a whole number")),
    }
}

/// The flags of a command that writes one file of any format.
#[derive(clap::Args)]
pub struct WriteArgs {
    /// The format to write; by default that of the extension: .brpc, .vwf, .pdiparams or
    /// .safetensors
    #[arg(long, value_name = "FORMAT")]
    to: Option<FormatName>,
    /// How to compress a frame
    #[arg(long, value_name = "CODECS", value_enum, default_value_t)]
    pub compress: Compress,
    /// Drop LoD, row ids, placements or further messages that the target cannot hold, and bytes
    /// after the last tensor of safetensors
    #[arg(long)]
    lossy: bool,
    /// Write dtypes and shapes that Paddle cannot receive
    #[arg(long)]
    any_dtype: bool,
}

impl WriteArgs {
    /// The format to write at `path`. Fails if there is no telling, or if it cannot be compressed
    /// as the flags ask.
    pub fn format(&self, path: &Path) -> Result<Format, Usage> {
        let named_format = self.to.map(Format::from);
        let Some(format) = named_format.or(Format::of_path(path)) else {
            return Err(Usage::new(
                "pass --to, or end OUT in .brpc, .vwf, .pdiparams or .safetensors",
            ));
        };
        self.compress.check(format)?;
        Ok(format)
    }

    pub fn on_loss(&self) -> OnLoss {
        if self.lossy {
            OnLoss::Drop
        } else {
            OnLoss::Refuse
        }
    }

    /// `has_saved_input` says whether the command reads saved tensors.
    pub fn options(&self, read: &ReadArgs, has_saved_input: bool) -> WriteOptions {
        let mut options = read.write_options();
        options.any_dtype = self.any_dtype;
        options.compression = self.compress.into();
        options.on_loss = self.on_loss();
        options.program = read.output_program(has_saved_input);
        options
    }
}

/// The values of `--to`.
#[derive(Clone, Copy, clap::ValueEnum)]
enum FormatName {
    /// Paddle's wire, as captured on a socket
    Brpc,
    /// The varwire frame
    Frame,
    /// Paddle's saved tensors
    Pdiparams,
    /// Dense tensors by name
    Safetensors,
}

impl From<FormatName> for Format {
    fn from(name: FormatName) -> Self {
        match name {
            FormatName::Brpc => Self::Brpc,
            FormatName::Frame => Self::Frame,
            FormatName::Pdiparams => Self::Pdiparams,
            FormatName::Safetensors => Self::Safetensors,
        }
    }
}

/// The values of `--compress`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, clap::ValueEnum)]
pub enum Compress {
    /// Raw values, which can be used where they lie
    #[default]
    None,
    /// LZ4, on byte planes where that helps
    Lz4,
    /// Whichever codec suits each chunk
    Auto,
}

impl Compress {
    /// Fails if this asks for compression, and `format` has none.
    pub fn check(self, format: Format) -> Result<(), Usage> {
        if self != Self::None && format != Format::Frame {
            return Err(Usage::new("only a frame can be compressed"));
        }
        Ok(())
    }
}

impl From<Compress> for Compression {
    fn from(flag: Compress) -> Self {
        match flag {
            Compress::None => Self::None,
            Compress::Lz4 => Self::Lz4,
            Compress::Auto => Self::Auto,
        }
    }
}
