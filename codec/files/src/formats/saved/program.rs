//! The parameters that a Paddle program declares, and how they compare with a file's records.
//!
//! Paddle 2 writes a program as protobuf (`.pdmodel`), and Paddle 3 as JSON.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use varwire_core::{Description, Error, Limits, Name, Result};
use varwire_paddle::program;
use varwire_paddle::saved::Parameter;

use super::agreement::{Agreement, describe_difference};
use crate::Observer;
use crate::context::Context;
use crate::read::detect::{is_json_program, without_byte_order_mark};
use crate::text::abridged;

/// The parameters of one program, or of several that share a file of records.
#[derive(Clone)]
pub struct Program {
    /// The files that it was read from. There is at least one.
    paths: Vec<PathBuf>,
    /// In the order of their records, which is by name.
    pub parameters: Vec<Parameter>,
}

impl Program {
    pub fn read(path: &Path, limits: &Limits) -> Result<Self> {
        match Self::read_unless_other_json(path, limits)? {
            Some(program) => Ok(program),
            None => Err(Error::malformed(format!(
                "{} is JSON, but not a Paddle program",
                path.display()
            ))),
        }
    }

    /// Returns `None` for a JSON file of some other kind, such as a model's configuration.
    pub fn read_unless_other_json(path: &Path, limits: &Limits) -> Result<Option<Self>> {
        let context = format!("its program {}", path.display());
        let Some(parameters) = read_parameters(path, limits).context(context)? else {
            return Ok(None);
        };
        Ok(Some(Self {
            paths: vec![path.into()],
            parameters,
        }))
    }

    /// The parameters of all of `programs`, each once, as `paddle.jit.save` combines them.
    pub fn combine(programs: Vec<Self>) -> Self {
        debug_assert!(!programs.is_empty());
        let mut paths = Vec::new();
        let mut parameters = Vec::new();
        for program in programs {
            paths.extend(program.paths);
            parameters.extend(program.parameters);
        }

        parameters.sort_by(|a, b| a.name.cmp(&b.name));
        parameters.dedup_by(|a, b| a.name == b.name);
        Self { paths, parameters }
    }

    /// Whether it is a single program, and not a combination.
    pub fn is_one_file(&self) -> bool {
        self.paths.len() == 1
    }

    /// Whether both are in the same format, and so come from the same generation of Paddle.
    pub fn has_format_of(&self, other: &Self) -> bool {
        self.paths[0].extension() == other.paths[0].extension()
    }

    /// The first of `programs` that agrees best with `records`, if any agrees at all.
    pub fn best_fit<'a>(programs: &'a [Self], records: &[Description]) -> Option<&'a Self> {
        for wanted in [Agreement::Exact, Agreement::ElementCount] {
            for program in programs {
                if program.agreement(records) == wanted {
                    return Some(program);
                }
            }
        }
        None
    }

    /// The parameters for a decoder to check `records` against.
    pub fn parameters_for(&self, records: &[Description]) -> Vec<Parameter> {
        let mut parameters = self.parameters.clone();
        for (parameter, record) in parameters.iter_mut().zip(records) {
            match Agreement::of(parameter, record) {
                Agreement::Exact => {}
                // The record is taken as it is, so only the name is kept.
                Agreement::ElementCount => *parameter = Parameter::new(&parameter.name),
                // The decoder's error is then about the shape, which is what rules the record out.
                Agreement::None => parameter.dtype = None,
            }
        }
        parameters
    }

    /// Fails unless each parameter is among `variables`, with its number of elements.
    pub fn check_has_parameters(&self, variables: &[(Name, Description)]) -> Result<()> {
        let records: HashMap<&Name, &Description> = variables
            .iter()
            .map(|(name, record)| (name, record))
            .collect();
        for (position, Parameter { name, .. }) in self.parameters.iter().enumerate() {
            let Some(record) = records.get(name) else {
                let reason = format!("the program {self} wants {name:?}, which is missing");
                return Err(Error::unrepresentable(reason));
            };
            self.check_record(position, record)?;
        }
        Ok(())
    }

    /// Fails unless `record` could be the parameter at `position`.
    pub fn check_record(&self, position: usize, record: &Description) -> Result<()> {
        let parameter = &self.parameters[position];
        if Agreement::of(parameter, record) == Agreement::None {
            let difference = describe_difference(parameter, record);
            return Err(Error::malformed(format!(
                "{difference}, as the program {self} wants"
            )));
        }
        Ok(())
    }

    /// Says which records are taken as they are, though the program declares otherwise.
    pub fn notice_differences(
        &self,
        records: &[Description],
        label: &str,
        observer: &dyn Observer,
    ) {
        let mut differences = Vec::new();
        for (parameter, record) in self.parameters.iter().zip(records) {
            if Agreement::of(parameter, record) == Agreement::ElementCount {
                differences.push(describe_difference(parameter, record));
            }
        }
        if !differences.is_empty() {
            observer.notice(format_args!(
                "{label}: where the program differs, the record wins, as in Paddle: {}",
                abridged(differences.iter())
            ));
        }
    }

    /// How well the record that agrees least with its parameter does.
    fn agreement(&self, records: &[Description]) -> Agreement {
        if records.is_empty() || records.len() != self.parameters.len() {
            return Agreement::None;
        }
        let mut worst = Agreement::Exact;
        for (parameter, record) in self.parameters.iter().zip(records) {
            worst = worst.min(Agreement::of(parameter, record));
        }
        worst
    }
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, path) in self.paths.iter().enumerate() {
            if index > 0 {
                f.write_str(" and ")?;
            }
            write!(f, "{}", path.display())?;
        }
        Ok(())
    }
}

/// Whether a program at `path` would be JSON, and not protobuf.
pub fn has_json_extension(path: &Path) -> bool {
    path.extension() == Some("json".as_ref())
}

/// Returns `None` for a JSON file that was never meant as a program.
fn read_parameters(path: &Path, limits: &Limits) -> Result<Option<Vec<Parameter>>> {
    // One byte over the limit is enough for the parser to refuse the file.
    let max_read_len = limits.max_header_len.saturating_add(1);
    let mut bytes = Vec::new();
    File::open(path)?
        .take(max_read_len)
        .read_to_end(&mut bytes)?;

    let error = match program::parameters(&bytes, limits) {
        Ok(parameters) => return Ok(Some(parameters)),
        Err(error) => error,
    };
    if !has_json_extension(path) {
        return Err(error);
    }

    // It is broken JSON, or a program with a fault, or some other document.
    let is_whole = bytes.len() as u64 <= limits.max_header_len;
    if is_whole {
        let text = without_byte_order_mark(&bytes);
        serde_json::from_slice::<IgnoredAny>(text)
            .map_err(Error::malformed)
            .context("invalid JSON program")?;
    }
    if is_json_program(&bytes) {
        return Err(error);
    }
    Ok(None)
}
