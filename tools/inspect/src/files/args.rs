//! The flags that say how input is read, and how output is written.

use std::path::{Path, PathBuf};

use varwire::paddle::DecodeOptions;
use varwire::{Limits, frame};

use super::{Compress, Format, Output, ProgramChoice, Sink, WriteOptions};
use crate::text::Usage;

/// The flags of every command that reads files.
#[derive(Clone, Default, clap::Args)]
pub struct ReadArgs {
    /// Take the names of saved tensors from this Paddle program, instead of the one beside them
    #[arg(long, value_name = "FILE")]
    program: Option<PathBuf>,
    /// Ignore any program beside saved tensors, so that those read are numbered
    #[arg(long, conflicts_with = "program")]
    no_program: bool,
    #[command(flatten)]
    pub decode: DecodeArgs,
}

impl ReadArgs {
    pub fn limits(&self) -> Limits {
        self.decode.limits()
    }

    pub fn program(&self) -> ProgramChoice<'_> {
        match &self.program {
            Some(path) => ProgramChoice::Given(path),
            None if self.no_program => ProgramChoice::None,
            None => ProgramChoice::Beside,
        }
    }

    /// The program that an output must obey. One that named an input says nothing of the output.
    pub fn output_program(&self, has_saved_input: bool) -> ProgramChoice<'_> {
        match self.program() {
            ProgramChoice::Given(_) if has_saved_input => ProgramChoice::Beside,
            choice => choice,
        }
    }
}

/// The flags of every command that decodes tensors.
#[derive(Clone, Default, clap::Args)]
pub struct DecodeArgs {
    /// Drop an invalid LoD and keep the values, instead of failing
    #[arg(long)]
    drop_invalid_lod: bool,
    /// Change one of the limits that an error names, such as max_rank=64
    #[arg(long = "limit", value_name = "NAME=N", value_parser = parse_limit)]
    limits: Vec<(LimitField, u64)>,
}

type LimitField = fn(&mut Limits) -> &mut u64;

impl DecodeArgs {
    pub fn limits(&self) -> Limits {
        self.limits_from(Limits::default())
    }

    /// `limits`, as the flags change them.
    pub fn limits_from(&self, mut limits: Limits) -> Limits {
        self.limits
            .iter()
            .for_each(|&(field, value)| *field(&mut limits) = value);
        limits
    }

    pub fn paddle(&self) -> DecodeOptions {
        let mut options = DecodeOptions::default();
        (options.limits, options.drop_invalid_lod) = (self.limits(), self.drop_invalid_lod);
        options
    }

    pub fn frame(&self) -> frame::DecodeOptions {
        let mut options = frame::DecodeOptions::default();
        options.limits = self.limits();
        options
    }
}

/// The flags of a command that writes one file of any format.
#[derive(clap::Args)]
pub struct WriteArgs {
    /// The format to write; by default that of the extension: .brpc, .vwf, .pdiparams or .safetensors
    #[arg(long, value_name = "FORMAT")]
    to: Option<Format>,
    /// How to compress a frame
    #[arg(long, value_name = "CODECS", value_enum, default_value_t)]
    pub compress: Compress,
    /// Drop LoD, row ids, placements or further messages that the target cannot hold, and bytes after the last tensor of safetensors
    #[arg(long)]
    pub lossy: bool,
    /// Write dtypes and shapes that Paddle cannot receive
    #[arg(long)]
    any_dtype: bool,
}

impl WriteArgs {
    /// The format of the file at `path`.
    pub fn format(&self, path: &Path) -> Result<Format, Usage> {
        match self.to.or_else(|| Format::of_path(path)) {
            None => Err(Usage(
                "pass --to, or end OUT in .brpc, .vwf, .pdiparams or .safetensors".into(),
            )),
            Some(format) => self.compress.check(format).map(|()| format),
        }
    }

    pub fn create(
        &self,
        path: &Path,
        limits: Limits,
        program: ProgramChoice<'_>,
    ) -> anyhow::Result<Sink> {
        let options = WriteOptions {
            limits,
            any_dtype: self.any_dtype,
            compression: self.compress.into(),
        };
        let format = self.format(path)?;
        Ok(Sink::new(
            Output::create(path)?,
            format,
            options,
            self.lossy,
            program,
        ))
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
        max_mesh_ranks,
        max_name_len,
        max_values_len,
        max_index_len
    );
    let (name, value) = text.split_once('=').ok_or("write NAME=N")?;
    let Some(&(_, field)) = fields.iter().find(|(known, _)| *known == name) else {
        return Err(format!(
            "the limits are {}",
            fields.map(|(known, _)| known).join(", ")
        ));
    };
    Ok((
        field,
        value
            .parse()
            .map_err(|_| format!("{value:?} is not a whole number"))?,
    ))
}
