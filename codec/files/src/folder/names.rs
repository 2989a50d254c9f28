//! The names of a model's files, as model hubs have them.

use std::path::Path;

use super::paths::file_name;
use crate::Format;

/// What transformers, PEFT and diffusers look for. The first is the default.
const STEMS: [&str; 3] = ["model", "adapter_model", "diffusion_pytorch_model"];

/// The formats that a model is split over several files in.
pub const SPLIT_FORMATS: [Format; 2] = [Format::Safetensors, Format::Frame];

/// Names one model's files.
#[derive(Clone, Copy, Debug)]
pub struct Names {
    pub stem: &'static str,
    pub format: Format,
}

impl Names {
    pub fn usual(format: Format) -> Self {
        Self {
            stem: STEMS[0],
            format,
        }
    }

    /// The names that `path` has one of, if it is named as a model's file.
    pub fn of(path: &Path) -> Option<Self> {
        let name = file_name(path);
        let mut all = STEMS
            .iter()
            .flat_map(|&stem| SPLIT_FORMATS.map(|format| Self { stem, format }));
        all.find(|names| names.has(&name))
    }

    /// The name of a model that is one file.
    pub fn single(self) -> String {
        format!("{}.{}", self.stem, self.format.extension())
    }

    pub fn index(self) -> String {
        format!("{}.index.json", self.single())
    }

    /// The name of the file with this `number`, from 1, among `count`.
    pub fn numbered(self, number: usize, count: usize) -> String {
        format!(
            "{}-{number:05}-of-{count:05}.{}",
            self.stem,
            self.format.extension()
        )
    }

    /// Whether `name` is any of those three.
    pub fn has(self, name: &str) -> bool {
        let mut numbers = name
            .split(|c: char| !c.is_ascii_digit())
            .filter_map(|digits| digits.parse().ok());
        match (numbers.next(), numbers.next()) {
            (Some(number), Some(count)) => name == self.numbered(number, count),
            _ => name == self.single() || name == self.index(),
        }
    }
}

/// Whether writing a folder of `format` could replace or remove a file at `path` in it.
pub fn is_replaced_by(path: &Path, format: Format) -> bool {
    // A variable's file can have any name.
    format == Format::Pdiparams && Format::of_path(path).is_none()
        || Names::of(path).is_some_and(|names| names.format == format)
}
