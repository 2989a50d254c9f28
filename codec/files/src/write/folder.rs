//! Writes one message as a model folder, a file after another.

use std::collections::VecDeque;
use std::io::Write;
use std::path::{Path, PathBuf};

use varwire_core::{Buffer, Description, Envelope, Error, Name, Outline, Result};

use super::file::{FileWriter, Known};
use super::plan::{self, PlannedFile};
use super::staged::StagedFolder;
use crate::context::Context;
use crate::folder::companions::Companions;
use crate::folder::layout::is_named_as_index;
use crate::folder::names::{Names, SPLIT_FORMATS};
use crate::folder::paths::{file_name, walk};
use crate::folder::variables::Variables;
use crate::text::abridged;
use crate::{Format, ProgramChoice, ReadOptions, WriteOptions};

/// Takes the values of a message in the order of its variables.
pub struct FolderWriter {
    folder: StagedFolder,
    format: Format,
    names: Names,
    options: WriteOptions,
    /// Each file gets all of it.
    envelope: Envelope,
    variables: Vec<(Name, Description)>,
    /// The files that have not been begun.
    planned: VecDeque<PlannedFile>,
    current: Option<FileWriter>,
    /// How many bytes of values the current file still lacks.
    missing_len: u64,
    /// The size of the files of tensors that are complete.
    pub written_len: u64,
}

impl FolderWriter {
    pub fn new(path: &Path, format: Format, options: &WriteOptions) -> Result<Self> {
        if format != Format::Pdiparams && !SPLIT_FORMATS.contains(&format) {
            return Err(Error::unsupported(format!("a folder of {format} files")));
        }
        Ok(Self {
            folder: StagedFolder::open(path, options.sync)?,
            format,
            names: Names::usual(format),
            options: options.clone(),
            envelope: Envelope::default(),
            variables: Vec::new(),
            planned: VecDeque::new(),
            current: None,
            missing_len: 0,
            written_len: 0,
        })
    }

    /// Names the files after those of the folder that the model comes from.
    pub fn name_after(&mut self, source: &Companions) {
        if let Some(names) = source.paths().skip(1).find_map(|path| Names::of(path)) {
            self.names.stem = names.stem;
        }
    }

    /// Once the message has started, copies the other files of the folder that it comes from.
    pub fn copy(&mut self, source: &Companions) -> Result<()> {
        let observer = self.options.observer.as_ref();
        if self.format == Format::Pdiparams {
            // With such a program, the folder would not open.
            for (name, misfit) in source.programs_unfit_for(&self.variables, &self.options.limits) {
                observer.notice(format_args!("did not copy {name}: {misfit}"));
                self.folder.leave_out(name.as_ref());
            }
        }
        source.copy_to(&mut self.folder, observer)
    }

    pub fn start(&mut self, envelope: Envelope, variables: Vec<(Name, Description)>) -> Result<()> {
        self.envelope = envelope;
        self.variables = variables;
        if self.format == Format::Safetensors {
            self.name_framework();
        }

        let files = self.plan().in_writing(self.folder.path().display())?;
        if files.len() > 1 && self.format != Format::Pdiparams {
            self.write_index(&files)?;
        }
        self.planned = files.into();
        self.move_on()
    }

    pub fn write(&mut self, values: &Buffer, known: Known<'_>) -> Result<()> {
        if let Some(file) = &mut self.current {
            file.write(values, known)?;
            self.missing_len -= values.len() as u64;
        }
        self.move_on()
    }

    /// Fails if values are missing.
    pub fn finish(&mut self) -> Result<()> {
        match &mut self.current {
            Some(file) => file.finish(),
            None => Ok(()),
        }
    }

    /// Puts the new model in the place of any that the folder held.
    pub fn commit(self) -> Result<()> {
        let mut stale = self.existing_names()?;
        stale.retain(|name| self.names.has(&file_name(name)) && !self.folder.has(name));
        self.folder.commit(&stale)?;

        if !stale.is_empty() {
            let names = abridged(stale.iter().map(|name| name.display()));
            self.options
                .observer
                .notice(format_args!("removed {names} of the earlier model"));
        }
        Ok(())
    }

    /// transformers refuses a file that has metadata but does not say which framework it is for.
    fn name_framework(&mut self) {
        let metadata = &mut self.envelope.metadata;
        if !metadata.is_empty() && !metadata.contains_key("format") {
            metadata.insert("format".into(), "pt".into());
            let observer = &self.options.observer;
            observer.notice(format_args!(
                "added the metadata format=pt, which transformers looks for"
            ));
        }
    }

    fn plan(&self) -> Result<Vec<PlannedFile>> {
        self.check_holds_no_other_model()?;
        if self.format == Format::Pdiparams {
            return plan::split_by_name(&self.variables);
        }
        let max_file_len = self.options.max_file_len;
        Ok(plan::split_by_size(
            self.names,
            &self.envelope,
            &self.variables,
            max_file_len,
        ))
    }

    /// Fails if files that would stay would be opened in place of the model, or beside it.
    fn check_holds_no_other_model(&self) -> Result<()> {
        let is_in_the_way = |name: &&PathBuf| match self.format {
            Format::Pdiparams => Format::of_path(name).is_some() || is_named_as_index(name),
            _ => Names::of(name).is_some() && !self.names.has(&file_name(name)),
        };
        let mut other = self
            .existing_names()?
            .iter()
            .find(is_in_the_way)
            .map(|name| file_name(name));

        if self.format == Format::Pdiparams && self.folder.exists() {
            let options = ReadOptions::default().with_program(ProgramChoice::None);
            let existing = Variables::find(self.folder.path(), &options)?;
            // The variables are in the order of their names.
            let is_replaced = |name: &str| {
                self.variables
                    .binary_search_by(|(new, _)| new.as_str().cmp(name))
                    .is_ok()
            };
            other = other.or(existing.names().find(|name| !is_replaced(name)).cloned());
        }

        match other {
            Some(name) => Err(Error::unrepresentable(format!(
                "it holds {name:?} of another model; write elsewhere, or move that away"
            ))),
            None => Ok(()),
        }
    }

    fn existing_names(&self) -> Result<Vec<PathBuf>> {
        if !self.folder.exists() {
            return Ok(Vec::new());
        }
        Ok(walk(self.folder.path(), 1)?)
    }

    fn write_index(&mut self, files: &[PlannedFile]) -> Result<()> {
        let text = plan::index_of(files, &self.variables).to_json(values_len(&self.variables));
        let mut output = self.folder.create(self.names.index().as_ref())?;
        output
            .write_all(text.as_bytes())
            .in_writing(output.label())?;
        self.folder.add(output)
    }

    /// Ends each file that has all its values, and begins the next.
    fn move_on(&mut self) -> Result<()> {
        while self.missing_len == 0 {
            if let Some(mut file) = self.current.take() {
                file.finish()?;
                self.written_len += file.output().written_len();
                self.folder.add(file.into_output())?;
            }
            let Some(planned) = self.planned.pop_front() else {
                break;
            };

            let variables = &self.variables[planned.variables];
            let output = self.folder.create(&planned.name)?;
            let mut file = FileWriter::new(output, self.format, &self.options)?;
            file.start(Outline::new(&self.envelope, variables)?)?;
            self.current = Some(file);
            self.missing_len = values_len(variables);
        }
        Ok(())
    }
}

fn values_len(variables: &[(Name, Description)]) -> u64 {
    let lens = variables
        .iter()
        .map(|(_, description)| description.byte_len());
    lens.fold(0, u64::saturating_add)
}
