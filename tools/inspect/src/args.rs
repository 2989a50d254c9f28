//! The flags that say how input is read, and how output is written. Several commands share them.
//!
//! The doc comment of each flag, and of each of its values, is its text in `--help`.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};
use std::thread;

use varwire::files::internal::{format_for, is_folder_path};
use varwire::files::{Format, OnLoss, ProgramChoice, ReadOptions, Sealing, WriteOptions};
use varwire::frame::Compression;
use varwire::{Envelope, Limits};

use crate::filter::Filter;
use crate::terminal::Terminal;
use crate::usage::Usage;

/// More threads than this would only wait for the one that reads and writes.
const MAX_COMPRESSING_THREAD_COUNT: usize = 8;

/// The flags of every command that reads files.
#[derive(clap::Args)]
pub struct ReadArgs {
    #[command(flatten)]
    pub filter: Filter,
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

    /// The options for a patch, of which `--program` says nothing.
    pub fn patch_options(&self) -> ReadOptions {
        self.decode.read_options()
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
        let mut options = ReadOptions::default().with_observer(Arc::new(Terminal));
        options.limits = self.limits_from(options.limits);
        options.drop_invalid_lod = self.drop_invalid_lod;
        options
    }

    /// Writers obey the same limits as readers.
    pub fn write_options(&self) -> WriteOptions {
        let mut options = WriteOptions::default().with_observer(Arc::new(Terminal));
        options.limits = self.limits_from(options.limits);
        options
    }

    /// `limits`, as `--limit` changes them.
    pub fn limits_from(&self, mut limits: Limits) -> Limits {
        for change in &self.limit_changes {
            let field = (change.field)(&mut limits);
            *field = change.value;
        }
        limits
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

/// The flags of a command that writes one file or folder of any format.
#[derive(clap::Args)]
pub struct WriteArgs {
    /// The format to write; by default that of the extension: .brpc, .vwf, .pdiparams or
    /// .safetensors. A folder holds safetensors, or frames if they are compressed or sealed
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
    #[command(flatten)]
    seal: SealArgs,
    /// Set this entry of the metadata; may be repeated
    #[arg(long, value_name = "KEY=VALUE", value_parser = parse_metadata_entry)]
    metadata: Vec<(String, String)>,
    /// Keep each file of a folder within this size, such as 500MB or 2GiB; by default 5GB
    #[arg(long, value_name = "SIZE", value_parser = parse_file_size)]
    max_file_size: Option<u64>,
}

impl WriteArgs {
    /// The options for the output at `path`. Fails if the flags do not suit its format.
    pub fn options(&self, read: &ReadArgs, path: &Path) -> Result<WriteOptions, Usage> {
        let mut options = read.write_options();
        options.format = self.to.map(Format::from);
        options.any_dtype = self.any_dtype;
        options.on_loss = self.on_loss();
        self.compress.apply_to(&mut options);
        let format = self.seal.apply_to(&mut options, path)?;

        if format == Format::Pdiparams && !self.metadata.is_empty() {
            return Err(Usage::new("saved tensors have no place for --metadata"));
        }
        if let Some(max_file_len) = self.max_file_size {
            if !is_folder_path(path) {
                return Err(Usage::new("--max-file-size is for a folder; end OUT in /"));
            }
            options.max_file_len = max_file_len;
        }
        Ok(options)
    }

    /// Carries out `--metadata`.
    pub fn set_metadata(&self, envelope: &mut Envelope) {
        envelope.metadata.extend(self.metadata.iter().cloned());
    }

    pub fn on_loss(&self) -> OnLoss {
        if self.lossy {
            OnLoss::Drop
        } else {
            OnLoss::Refuse
        }
    }
}

fn parse_metadata_entry(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("write KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

fn parse_file_size(text: &str) -> Result<u64, &'static str> {
    match parse_size::parse_size(text.trim()) {
        Ok(len) if len > 0 => Ok(len),
        _ => Err("write a size above 0, such as 500MB or 2GiB"),
    }
}

/// The flags of every command that can write frames to a file.
#[derive(clap::Args)]
pub struct SealArgs {
    /// Seal frames even in a pipe; in a regular file they are sealed by default
    #[arg(long, overrides_with = "unsealed")]
    sealed: bool,
    /// Do not seal frames; varwire 0.1.0 refuses a seal
    #[arg(long, overrides_with = "sealed")]
    unsealed: bool,
}

impl SealArgs {
    pub fn sealing(&self) -> Sealing {
        if self.sealed {
            Sealing::Always
        } else if self.unsealed {
            Sealing::Never
        } else {
            Sealing::RegularFiles
        }
    }

    /// Completes the options for the output at `path`, and returns its format.
    pub fn apply_to(&self, options: &mut WriteOptions, path: &Path) -> Result<Format, Usage> {
        options.sealing = self.sealing();
        let format = format_for(path, options).map_err(Usage::new)?;
        if self.sealed && format != Format::Frame {
            return Err(Usage::new("only a frame can be sealed"));
        }
        Ok(format)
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

    /// Compresses so, on several threads if there can be any.
    pub fn apply_to(self, options: &mut WriteOptions) {
        options.compression = self.into();
        options.parallel = self != Self::None && *HAS_THREAD_POOL;
    }
}

/// Starts rayon's pool of threads, and says whether it runs. Under a tight limit on processes or
/// memory it cannot start, and rayon would panic at its first use.
static HAS_THREAD_POOL: LazyLock<bool> = LazyLock::new(|| {
    let core_count = thread::available_parallelism().map_or(1, usize::from);
    let thread_count = core_count.min(MAX_COMPRESSING_THREAD_COUNT);
    rayon::ThreadPoolBuilder::new()
        .num_threads(thread_count)
        .build_global()
        .is_ok()
});

impl From<Compress> for Compression {
    fn from(flag: Compress) -> Self {
        match flag {
            Compress::None => Self::None,
            Compress::Lz4 => Self::Lz4,
            Compress::Auto => Self::Auto,
        }
    }
}
