//! Works out what a file of saved tensors does not say: its kind of record, and their names.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use varwire::io::Reader;
use varwire::paddle::saved::{self, Parameter, Record};
use varwire::paddle::{DecodeOptions, program};
use varwire::{Bytes, Decoder, Event};

use crate::text::notice;

#[derive(Clone)]
pub struct Saved {
    record: Record,
    parameters: Option<Vec<Parameter>>,
    /// The program that the names come from.
    pub program: Option<PathBuf>,
}

impl Saved {
    /// Records of a known kind, to be numbered.
    pub fn numbered(record: Record) -> Self {
        Self { record, parameters: None, program: None }
    }

    /// `path` is that of a regular file, which starts with `head`.
    pub fn examine(
        head: &[u8],
        path: Option<&Path>,
        label: &str,
        options: DecodeOptions,
    ) -> Result<Self> {
        let mut saved = Self::numbered(record_of(head, options));
        let Some(path) = path else {
            notice(format_args!(
                "{label}: the variables are numbered, since a pipe has no program beside it"
            ));
            return Ok(saved);
        };
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let is_combined = name.to_ascii_lowercase().ends_with(".pdiparams")
            || matches!(&*name, "__params__" | "params");
        if !is_combined && !saved.has_several(path)? {
            saved.parameters = Some(vec![Parameter::new(&*name)]);
            return Ok(saved);
        }
        let candidates = [
            path.with_extension("pdmodel"),
            path.with_extension("json"),
            path.with_file_name("__model__"),
        ];
        saved.program = candidates.into_iter().find(|candidate| candidate.is_file());
        match &saved.program {
            Some(program) => {
                let parameters = read_program(program, options);
                saved.parameters =
                    Some(parameters.with_context(|| format!("its program {}", program.display()))?);
            }
            None => notice(format_args!(
                "{label}: the variables are numbered, since there is no program beside it (.pdmodel, .json or __model__) to name them"
            )),
        }
        Ok(saved)
    }

    pub fn decoder(&self, options: DecodeOptions) -> Result<saved::Decoder> {
        Ok(match self.parameters.clone() {
            Some(parameters) => saved::Decoder::with_parameters(self.record, parameters, options)?,
            None => saved::Decoder::with_options(self.record, options),
        })
    }

    /// Whether bytes follow the first record. A fault in it is left for the real reading to report.
    fn has_several(&self, path: &Path) -> Result<bool> {
        let (file, mut options) = (File::open(path)?, DecodeOptions::default());
        (options.drop_invalid_lod, options.limits.max_values_len) = (true, u64::MAX);
        let mut reader = Reader::new(&file, self.decoder(options)?);
        while let Ok(Some(event)) = reader.read_event() {
            if let Event::VariableStart(_, first) = event {
                return Ok(reader.decoder().position() + first.byte_len() < file.metadata()?.len());
            }
        }
        Ok(false)
    }
}

/// The kind of record that gets further into `head`. The wrong one fails within 300 bytes.
fn record_of(head: &[u8], options: DecodeOptions) -> Record {
    let progress = |record| {
        let (mut decoder, mut head) =
            (saved::Decoder::with_options(record, options), Bytes::copy_from_slice(head));
        match decoder.push(&mut head).nth(1) {
            Some(Ok(_)) => u64::MAX,
            None => u64::MAX - 1,
            // Only the right kind gets as far as a fault of meaning.
            Some(Err(error)) if matches!(error.kind(), varwire::ErrorKind::InvalidLod { .. }) => {
                u64::MAX
            }
            Some(Err(error)) => {
                error.offset().unwrap_or(0) + if is_misread(&error) { 0 } else { 1 << 32 }
            }
        }
    };
    if progress(Record::SelectedRows) > progress(Record::Dense) {
        Record::SelectedRows
    } else {
        Record::Dense
    }
}

/// Whether this is how reading one kind of record as the other fails.
fn is_misread(error: &varwire::Error) -> bool {
    use varwire::ErrorKind::*;
    matches!(
        error.kind(),
        UnknownCode { what: "record version", .. }
            | MissingField(_)
            | OverLimit { limit: "max_lod_levels", .. }
    )
}

fn read_program(path: &Path, options: DecodeOptions) -> Result<Vec<Parameter>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(options.limits.max_header_len.saturating_add(1))
        .read_to_end(&mut bytes)?;
    Ok(program::parameters(&bytes, &options.limits)?)
}
