//! Chooses the order in which to write saved tensors, so that a program loads them rightly.
//!
//! Paddle gives the first record to the program's first parameter, and so on. Records in another
//! order would be loaded without complaint, under the wrong names.

use std::collections::HashSet;
use std::path::Path;

use varwire_core::{Description, Error, Limits, Name, Result};

use super::order::{Order, are_all_numbered, number_of};
use super::program::Program;
use super::search::{self, ProgramChoice};
use crate::Observer;
use crate::text::counted;

/// A file of saved tensors that is about to be written.
pub struct SavedOutput<'a> {
    /// `None` for a stream, which has no program beside it.
    pub path: Option<&'a Path>,
    /// What to call it in notices.
    pub label: &'a str,
    pub variables: &'a [(Name, Description)],
    pub observer: &'a dyn Observer,
}

impl SavedOutput<'_> {
    /// The order to write the variables in. Fails if the chosen program would take them for others.
    pub fn order(&self, choice: &ProgramChoice, limits: &Limits) -> Result<Order> {
        let programs = self.find_programs(choice, limits)?;

        // Where there are programs in both formats, Paddle loads only those in the first.
        let loadable = programs
            .iter()
            .take_while(|program| program.has_format_of(&programs[0]));
        let mut last_refusal = None;
        for program in loadable {
            match self.order_for(program) {
                Ok(order) => return Ok(order),
                Err(refusal) => last_refusal = Some(refusal),
            }
        }
        if let Some(refusal) = last_refusal {
            return Err(Error::unrepresentable(format!(
                "{refusal}; write it elsewhere, or set WriteOptions::program"
            )));
        }

        self.notice_lost_numbering();
        Ok(Order::Unnamed)
    }

    /// The programs that could load the file, the likeliest first.
    fn find_programs(&self, choice: &ProgramChoice, limits: &Limits) -> Result<Vec<Program>> {
        // A file of one record is named after its variable, so no program beside it claims it.
        let path = self
            .path
            .filter(|path| self.variables.len() > 1 || search::is_named_as_combined(path));
        let candidates = search::find(path, choice, limits, self.observer)?;
        Ok(candidates.programs)
    }

    /// The order in which the variables are the parameters of `program`. Fails if they are not.
    fn order_for(&self, program: &Program) -> Result<Order> {
        let variables = self.variables;
        let order = match check_names(program, variables) {
            Ok(()) => Order::OfProgram,
            // Numbered records have no names to compare, and go back to their places.
            Err(_) if are_all_numbered(variables) => Order::Unnamed,
            Err(refusal) => return Err(refusal),
        };
        if variables.len() != program.parameters.len() {
            let wanted = counted(program.parameters.len(), "variable");
            let reason = format!(
                "the program {program} wants {wanted}, not {}",
                variables.len()
            );
            return Err(Error::unrepresentable(reason));
        }

        let mut records = Vec::new();
        for position in order.sort(variables) {
            let (_, record) = &variables[position];
            program.check_record(records.len(), record)?;
            records.push(record.clone());
        }

        match order {
            Order::OfProgram => self.notice(&format!("ordered for the program {program}")),
            Order::Unnamed => self.notice(&format!(
                "the numbered variables take the names of the program {program} in turn"
            )),
        }
        program.notice_differences(&records, self.label, self.observer);
        Ok(order)
    }

    /// Numbered variables among named ones go by name too, which the next reader has no way to see.
    fn notice_lost_numbering(&self) {
        let mut numbers = Vec::new();
        for position in Order::Unnamed.sort(self.variables) {
            let (name, _) = &self.variables[position];
            if let Some(number) = number_of(name) {
                numbers.push(number);
            }
        }
        if !numbers.is_sorted() {
            self.notice(
                "not every variable is numbered, so the records go by name, with 10 before 2",
            );
        }
    }

    fn notice(&self, text: &str) {
        self.observer.notice(format_args!("{}: {text}", self.label));
    }
}

/// Fails unless `variables` have exactly the names of the parameters of `program`.
fn check_names(program: &Program, variables: &[(Name, Description)]) -> Result<()> {
    let mut unclaimed: HashSet<&Name> = variables.iter().map(|(name, _)| name).collect();
    for parameter in &program.parameters {
        let name = &parameter.name;
        if !unclaimed.remove(name) {
            let reason = format!("the program {program} wants {name:?}, which is missing");
            return Err(Error::unrepresentable(reason));
        }
    }

    // The least name is reported, since a set's own order changes from run to run.
    if let Some(name) = unclaimed.into_iter().min() {
        let reason = format!("the program {program} has no parameter {name:?}");
        return Err(Error::unrepresentable(reason));
    }
    Ok(())
}
