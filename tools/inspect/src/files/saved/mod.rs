//! Works out what a file of saved tensors does not say: its kind of record, and their names.

mod order;
mod program;
mod records;
mod search;

use std::fs::File;
use std::io::Seek;
use std::path::Path;

use anyhow::Result;
use varwire::paddle::DecodeOptions;
use varwire::paddle::saved::{self, Parameter, Record};

use crate::text::notice;
pub use order::{Order, Target};
use program::Program;
pub use program::is_json_program;
pub use search::ProgramChoice;

#[derive(Clone)]
pub struct Saved {
    record: Record,
    parameters: Option<Vec<Parameter>>,
    /// What to call the program that the names come from.
    pub program: Option<String>,
}

/// A file of saved tensors that can be read twice.
pub struct SavedFile<'a> {
    pub file: &'a File,
    /// `None` if it is the copy of a pipe.
    pub path: Option<&'a Path>,
    pub label: &'a str,
}

impl Saved {
    /// Records of a known kind, to be numbered.
    pub fn numbered(record: Record) -> Self {
        Self {
            record,
            parameters: None,
            program: None,
        }
    }

    /// Records of the kind that a file which starts with `head` has, to be numbered.
    pub fn of_head(head: &[u8], options: DecodeOptions) -> Self {
        Self::numbered(records::kind_of(head, options))
    }

    /// Names the records after their file or their program, or says why they stay numbered.
    pub fn find_names(
        &mut self,
        mut source: SavedFile<'_>,
        choice: ProgramChoice<'_>,
        options: DecodeOptions,
    ) -> Result<()> {
        if let Some(path) = source.path
            && !matches!(choice, ProgramChoice::Given(_))
            && !search::is_combined(path)
            && !records::has_several(source.file, self.record)?
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            self.parameters = Some(vec![Parameter::new(&*name)]);
        } else if choice != ProgramChoice::None {
            self.name_by_program(&source, choice, options)?;
        }
        Ok(source.file.rewind()?)
    }

    pub fn decoder(&self, options: DecodeOptions) -> Result<saved::Decoder> {
        Ok(match self.parameters.clone() {
            Some(parameters) => saved::Decoder::with_parameters(self.record, parameters, options)?,
            None => saved::Decoder::with_options(self.record, options),
        })
    }

    fn name_by_program(
        &mut self,
        source: &SavedFile<'_>,
        choice: ProgramChoice<'_>,
        options: DecodeOptions,
    ) -> Result<()> {
        let label = source.label;
        let found = search::find(source.path, choice, &options.limits)?;
        let Some(first) = found.programs.first() else {
            notice(format_args!(
                "{label}: the variables are numbered, since there is no program beside it (.pdmodel, .json or __model__) to name them; --program gives one"
            ));
            return Ok(());
        };
        // If the file is damaged, the real reading says where.
        let records = records::scan(source.file, self.record, options).unwrap_or_default();
        let program = match Program::best_fit(&found.programs, &records) {
            Some(program) => program,
            None if found.is_guess => {
                notice(format_args!(
                    "{label}: the variables are numbered, since its records are not those of {first}"
                ));
                return Ok(());
            }
            // The real reading says how the records differ from it.
            None => found
                .programs
                .iter()
                .find(|program| program.is_one_file())
                .unwrap_or(first),
        };
        notice(format_args!("{label}: named by the program {program}"));
        program.notice_differences(&records, label);
        self.parameters = Some(program.parameters_for(&records));
        self.program = Some(program.to_string());
        Ok(())
    }
}
