//! Paddle's folders of one file for each variable.
//!
//! Each file is a single record of saved tensors. Its path is the variable's name, so `bn0/mean` lies
//! in a subfolder. If the folder has a program, that says which variables must be there.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use varwire_core::format::check_limit;
use varwire_core::{Envelope, Result};

use super::Model;
use super::paths::{inside, walk};
use crate::context::Context;
use crate::formats::saved::{FOLDER_PROGRAM_NAMES, Program, Saved};
use crate::read::detect::detect;
use crate::read::input::open_source;
use crate::read::reading::Reading;
use crate::text::{abridged, escape};
use crate::{Checkpoint, Checkpoints, Format, ProgramChoice, ReadOptions, Tensor};

/// The variables that a folder has, or that its program wants.
pub struct Variables {
    folder: PathBuf,
    /// The file of each record that is there, by its name.
    files: BTreeMap<String, PathBuf>,
    /// Files that may be records, but are empty, start with zeros or cannot be opened.
    doubtful_names: Vec<String>,
    program: Option<Program>,
}

impl Variables {
    pub fn find(folder: &Path, options: &ReadOptions) -> Result<Self> {
        let mut variables = Self {
            folder: folder.into(),
            files: BTreeMap::new(),
            doubtful_names: Vec::new(),
            program: find_program(folder, options)?,
        };
        for relative_path in walk(folder, usize::MAX)? {
            let path = folder.join(&relative_path);
            let name = name_of(&relative_path);
            match open_source(&path) {
                Ok(source) if is_meant_as_record(source.head()) => {
                    variables.files.insert(name, path);
                    check_limit!(options.limits, max_variables, variables.files.len())?;
                }
                Ok(source) if source.head().iter().any(|&byte| byte != 0) => {}
                _ => variables.doubtful_names.push(name),
            }
        }
        Ok(variables)
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
            && self
                .program
                .as_ref()
                .is_none_or(|program| program.parameters.is_empty())
    }

    /// The names of the records that are there.
    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    /// The file of records, if there is just one.
    pub fn only_file(&self) -> Option<PathBuf> {
        let mut files = self.files.values();
        files.next().filter(|_| files.next().is_none()).cloned()
    }

    pub(super) fn open(mut self, options: &ReadOptions) -> Result<Model> {
        let label = self.folder.display().to_string();
        self.add_parameters().context(&label)?;
        self.doubtful_names
            .retain(|name| !self.files.contains_key(name));
        if !self.doubtful_names.is_empty() {
            let names = abridged(self.doubtful_names.iter().map(|name| escape(name)));
            options.observer.notice(format_args!(
                "{label}: passed over {names}, as empty or unreadable"
            ));
        }

        let mut checkpoint = Checkpoint::of_file(Envelope::default(), Format::Pdiparams, options);
        for (name, path) in &self.files {
            checkpoint.push(open_record(name, path, options)?)?;
        }
        if let Some(program) = &self.program {
            check_against(program, &checkpoint, &label, options).context(&label)?;
        }

        // The names are as real as those from a program, and have the same order.
        let mut reading = Reading::new(Format::Pdiparams, options);
        reading.saved.program_label = Some(label);
        Ok(Model {
            checkpoint,
            reading,
            paths: self.files.into_values().collect(),
        })
    }

    /// Adds the file of each parameter of the program. Fails if any is missing, and names them all.
    fn add_parameters(&mut self) -> Result<()> {
        let Some(program) = &self.program else {
            return Ok(());
        };
        let mut missing_names = Vec::new();
        for parameter in &program.parameters {
            let path = self.folder.join(inside(&parameter.name)?);
            if !path.exists() {
                missing_names.push(escape(&parameter.name));
            }
            self.files.insert(parameter.name.to_string(), path);
        }

        if !missing_names.is_empty() {
            let names = abridged(missing_names.iter());
            let reason =
                format!("the folder is missing {names}, which the program {program} wants");
            return Err(io::Error::new(io::ErrorKind::NotFound, reason).into());
        }
        Ok(())
    }
}

fn find_program(folder: &Path, options: &ReadOptions) -> Result<Option<Program>> {
    let path = match &options.program {
        ProgramChoice::Given(path) => Some(path.clone()),
        ProgramChoice::Beside => {
            let paths = FOLDER_PROGRAM_NAMES.map(|name| folder.join(name));
            paths.into_iter().find(|path| path.is_file())
        }
        ProgramChoice::None => None,
    };
    path.map(|path| Program::read(&path, &options.limits))
        .transpose()
}

/// A record starts with two small numbers in 12 bytes. One whose start is damaged must not pass
/// for some other file, so it is enough that those are nearly all zero. Opening it then names the fault.
fn is_meant_as_record(head: &[u8]) -> bool {
    const LOOKED_AT_LEN: usize = 12;
    const MIN_ZERO_COUNT: usize = 10;
    let zero_count = head
        .iter()
        .take(LOOKED_AT_LEN)
        .filter(|&&byte| byte == 0)
        .count();
    match detect(head) {
        Ok(format) => format == Format::Pdiparams,
        Err(_) => zero_count >= MIN_ZERO_COUNT && head.iter().any(|&byte| byte != 0),
    }
}

/// A variable's name has slashes on every system.
fn name_of(relative_path: &Path) -> String {
    let parts: Vec<_> = relative_path
        .iter()
        .map(|part| part.to_string_lossy())
        .collect();
    parts.join("/")
}

fn open_record(name: &str, path: &Path, options: &ReadOptions) -> Result<Tensor> {
    let source = open_source(path)?;
    let label = source.label().to_owned();
    // This names what a file is that is no record.
    detect(source.head()).context(&label)?;

    let mut reading = Reading::new(Format::Pdiparams, &options.for_file(source.len()));
    reading.saved = Saved::of_head(source.head(), options.paddle_options());
    reading.saved.name_only_record(name);
    let file = Checkpoints::of_file(source, &reading, &label)?.into_only()?;
    Ok(file.get(name)?.clone())
}

/// Fails unless each parameter's record has its number of elements.
fn check_against(
    program: &Program,
    model: &Checkpoint,
    label: &str,
    options: &ReadOptions,
) -> Result<()> {
    let mut records = Vec::new();
    for parameter in &program.parameters {
        let record = model.get(&parameter.name)?.description()?;
        program.check_record(records.len(), &record)?;
        records.push(record);
    }
    program.notice_differences(&records, label, options.observer.as_ref());
    Ok(())
}
