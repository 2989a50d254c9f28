//! The order of the records in a file, which is all that ties them to their names.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use varwire::{Description, Limits, Name};

use super::program::{Agreement, Program, agreement, describe_difference};
use super::search::{self, ProgramChoice};
use crate::text::{counted, notice};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// No program names the records. Variables that are all numbered go by number, whatever another
    /// format or tool has done to their order, and others go by name.
    Unnamed,
    /// By name, bytewise, as Paddle reads them for a program.
    OfProgram,
}

impl Order {
    /// The positions of `names`, in the order of their records.
    pub fn sort<'a>(self, names: impl Iterator<Item = &'a Name>) -> Vec<usize> {
        let names: Vec<_> = names.collect();
        let mut positions: Vec<_> = (0..names.len()).collect();
        if self == Self::Unnamed && names.iter().all(|name| number_of(name).is_some()) {
            positions.sort_by_cached_key(|&position| number_of(names[position]));
        } else {
            positions.sort_by_key(|&position| names[position]);
        }
        positions
    }
}

/// The number that a decoder would have given this name to.
fn number_of(name: &str) -> Option<u64> {
    name.parse()
        .ok()
        .filter(|number: &u64| number.to_string() == name)
}

/// A file of saved tensors that is about to be written.
pub struct Target {
    /// `None` for a stream, which has no program beside it.
    path: Option<PathBuf>,
    given: Option<PathBuf>,
    limits: Limits,
}

impl Target {
    pub fn new(path: Option<&Path>, choice: ProgramChoice<'_>, limits: Limits) -> Self {
        match choice {
            ProgramChoice::Beside => Self {
                path: path.map(Into::into),
                given: None,
                limits,
            },
            ProgramChoice::Given(program) => Self {
                path: None,
                given: Some(program.into()),
                limits,
            },
            ProgramChoice::None => Self {
                path: None,
                given: None,
                limits,
            },
        }
    }

    /// The order to write `variables` in. Fails if a program there would take them for others.
    pub fn order(&self, variables: &[(Name, Description)], label: &str) -> Result<Order> {
        // A file of one record is named after its variable.
        let path = self
            .path
            .as_deref()
            .filter(|path| variables.len() > 1 || search::is_combined(path));
        let choice = self
            .given
            .as_deref()
            .map_or(ProgramChoice::Beside, ProgramChoice::Given);
        let programs = search::find(path, choice, &self.limits)?.programs;
        if programs.is_empty() {
            notice_lost_numbering(variables, label);
        }
        let mut outcome = Ok(Order::Unnamed);
        // Paddle loads only the first kind of program, whatever else is there.
        for program in programs
            .iter()
            .take_while(|program| program.is_alike(&programs[0]))
        {
            outcome = obey(program, variables, label).map_err(|reason| {
                anyhow!("{reason}; write it elsewhere, or pass --program or --no-program")
            });
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }
}

/// Numbered variables among named ones go by name too, which the next reader has no way to see.
fn notice_lost_numbering(variables: &[(Name, Description)], label: &str) {
    let positions = Order::Unnamed.sort(variables.iter().map(|(name, _)| name));
    let numbers = positions
        .into_iter()
        .filter_map(|position| number_of(&variables[position].0));
    if !numbers.is_sorted() {
        notice(format_args!(
            "{label}: not every variable is numbered, so the records go by name, with 10 before 2"
        ));
    }
}

fn obey(program: &Program, variables: &[(Name, Description)], label: &str) -> Result<Order> {
    let order = match check_names(program, variables) {
        Ok(()) => Order::OfProgram,
        // Numbered records have no names to compare, and go back to their places.
        Err(_) if variables.iter().all(|(name, _)| number_of(name).is_some()) => Order::Unnamed,
        Err(reason) => return Err(reason),
    };
    ensure!(
        variables.len() == program.parameters.len(),
        "the program {program} wants {}, not {}",
        counted(program.parameters.len(), "variable"),
        variables.len()
    );
    let positions = order.sort(variables.iter().map(|(name, _)| name));
    let records: Vec<_> = positions
        .into_iter()
        .map(|position| variables[position].1.clone())
        .collect();
    for (parameter, record) in program.parameters.iter().zip(&records) {
        if agreement(parameter, record) == Agreement::None {
            bail!(
                "{}, as the program {program} wants",
                describe_difference(parameter, record)
            );
        }
    }
    match order {
        Order::OfProgram => notice(format_args!("{label}: ordered for the program {program}")),
        Order::Unnamed => notice(format_args!(
            "{label}: the numbered variables take the names of the program {program} in turn"
        )),
    }
    program.notice_differences(&records, label);
    Ok(order)
}

fn check_names(program: &Program, variables: &[(Name, Description)]) -> Result<()> {
    let mut unwanted: HashSet<_> = variables.iter().map(|(name, _)| name).collect();
    for parameter in &program.parameters {
        let name = &parameter.name;
        ensure!(
            unwanted.remove(name),
            "the program {program} wants {name:?}, which is missing"
        );
    }
    match unwanted.into_iter().min() {
        Some(name) => bail!("the program {program} has no parameter {name:?}"),
        None => Ok(()),
    }
}
