//! Works out what a file of Paddle's saved tensors does not say about itself.
//!
//! Such a file is a row of *records*, each a tensor without a name. All of them are dense, or all
//! are selected rows, and nothing marks which. The names are in the model's *program*, a separate
//! file that describes its computation and declares its *parameters*. Paddle saves one record for
//! each parameter, in the order of their names, and that order is all that ties the two files
//! together. Without a program, the variables are numbered from 0.

mod agreement;
mod order;
mod output;
mod program;
mod records;
mod search;

use std::path::Path;
use std::sync::Arc;

use varwire_core::Result;
use varwire_paddle::DecodeOptions;
use varwire_paddle::saved::{self, Parameter, Record};

use crate::Observer;
use crate::read::source::Source;
pub use order::Order;
pub use output::SavedOutput;
pub use program::Program;
pub use search::{FOLDER_PROGRAM_NAMES, ProgramChoice, is_named_as_combined};

/// What a decoder must be told about a file of saved tensors.
#[derive(Clone)]
pub struct Saved {
    record_kind: Record,
    /// The name of each record, and what to check it against. `None` if they are numbered.
    parameters: Option<Vec<Parameter>>,
    /// What to call the program that the names come from, if they come from one.
    pub program_label: Option<String>,
}

/// A file of saved tensors that can be read twice.
pub struct SavedFile<'a> {
    pub file: &'a Arc<Source>,
    /// `None` if it has none, as the copy of a pipe has not.
    pub path: Option<&'a Path>,
    /// What to call it in notices.
    pub label: &'a str,
}

impl Saved {
    /// Records of a known kind, to be numbered.
    pub fn numbered(record_kind: Record) -> Self {
        Self {
            record_kind,
            parameters: None,
            program_label: None,
        }
    }

    /// Records of the kind that a file which starts with `head` has, to be numbered.
    pub fn of_head(head: &[u8], options: DecodeOptions) -> Self {
        Self::numbered(records::kind_of(head, options))
    }

    /// Names the records after their file or their program, or says why they stay numbered.
    pub fn find_names(
        &mut self,
        source: SavedFile<'_>,
        choice: &ProgramChoice,
        options: DecodeOptions,
        observer: &dyn Observer,
    ) -> Result<()> {
        // Paddle can also save each parameter in a file of its own, which is named after it.
        if let Some(path) = source.path
            && !matches!(choice, ProgramChoice::Given(_))
            && !search::is_named_as_combined(path)
            && !records::has_several(source.file, self.record_kind)
        {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            self.name_only_record(&name);
        } else if *choice != ProgramChoice::None {
            self.name_by_program(&source, choice, options, observer)?;
        }
        Ok(())
    }

    /// Makes the file one of a single record, which is called `name`.
    pub fn name_only_record(&mut self, name: &str) {
        self.parameters = Some(vec![Parameter::new(name)]);
    }

    pub fn decoder(&self, options: DecodeOptions) -> Result<saved::Decoder> {
        let kind = self.record_kind;
        let decoder = match self.parameters.clone() {
            Some(parameters) => saved::Decoder::with_parameters(kind, parameters, options)?,
            None => saved::Decoder::with_options(kind, options),
        };
        Ok(decoder)
    }

    fn name_by_program(
        &mut self,
        source: &SavedFile<'_>,
        choice: &ProgramChoice,
        options: DecodeOptions,
        observer: &dyn Observer,
    ) -> Result<()> {
        let label = source.label;
        let candidates = search::find(source.path, choice, &options.limits, observer)?;
        let Some(likeliest) = candidates.programs.first() else {
            observer.notice(format_args!(
                "{label}: the variables are numbered, since there is no program beside it \
                 (.pdmodel, .json or __model__) to name them; ReadOptions::program gives one"
            ));
            return Ok(());
        };

        // If the file is damaged, the real reading will say where.
        let records = records::scan(source.file, self.record_kind, options).unwrap_or_default();

        let program = if let Some(program) = Program::best_fit(&candidates.programs, &records) {
            program
        } else if candidates.are_guessed {
            observer.notice(format_args!(
                "{label}: the variables are numbered, since its records are not those of \
                 {likeliest}"
            ));
            return Ok(());
        } else {
            // The program surely belongs to the file, so their disagreement is an error. Reading
            // against it will say how they differ, and most clearly if it is a single file.
            let mut programs = candidates.programs.iter();
            let single = programs.find(|program| program.is_one_file());
            single.unwrap_or(likeliest)
        };

        observer.notice(format_args!("{label}: named by the program {program}"));
        program.notice_differences(&records, label, observer);
        self.parameters = Some(program.parameters_for(&records));
        self.program_label = Some(program.to_string());
        Ok(())
    }
}
