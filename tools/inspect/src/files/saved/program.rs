//! The parameters of a Paddle program, set against the records of a file.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use serde::de::IgnoredAny;
use varwire::paddle::program;
use varwire::paddle::saved::Parameter;
use varwire::{Description, Limits};

use crate::files::detect::HEAD_LEN;
use crate::text::{abridged, escape, notice};

/// The parameters of one program, or of several that share a file of records.
#[derive(Clone)]
pub struct Program {
    paths: Vec<PathBuf>,
    /// In the order of their records, which is by name.
    pub parameters: Vec<Parameter>,
}

/// How well a record agrees with its parameter. Later variants are better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Agreement {
    None,
    /// The dtype or the shape differs. Paddle's quantisers write such files, and Paddle loads what
    /// the record says.
    ElementCount,
    Exact,
}

impl Program {
    pub fn read(path: &Path, limits: &Limits) -> Result<Self> {
        let program = Self::read_if_paddles(path, limits)?;
        program.ok_or_else(|| anyhow!("{} is JSON, but not a Paddle program", path.display()))
    }

    /// `None` if it is a JSON file of some other kind.
    pub fn read_if_paddles(path: &Path, limits: &Limits) -> Result<Option<Self>> {
        let parameters = read_parameters(path, limits);
        let parameters = parameters.with_context(|| format!("its program {}", path.display()))?;
        Ok(parameters.map(|parameters| Self {
            paths: vec![path.into()],
            parameters,
        }))
    }

    /// The parameters of all of `programs`, as `paddle.jit.save` combines them.
    pub fn combine(programs: Vec<Self>) -> Self {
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

    pub fn is_one_file(&self) -> bool {
        self.paths.len() == 1
    }

    /// Whether both are in the same format, and so come from the same generation of Paddle.
    pub fn is_alike(&self, other: &Self) -> bool {
        self.paths[0].extension() == other.paths[0].extension()
    }

    /// The first of `programs` that agrees best with `records`, if any agrees at all.
    pub fn best_fit<'a>(programs: &'a [Self], records: &[Description]) -> Option<&'a Self> {
        let find = |wanted| {
            programs
                .iter()
                .find(|program| program.agreement(records) == wanted)
        };
        find(Agreement::Exact).or_else(|| find(Agreement::ElementCount))
    }

    /// The parameters for a decoder to check `records` against. A record that has the right number
    /// of elements is taken as it is.
    pub fn parameters_for(&self, records: &[Description]) -> Vec<Parameter> {
        let mut parameters = self.parameters.clone();
        for (parameter, record) in parameters.iter_mut().zip(records) {
            match agreement(parameter, record) {
                Agreement::ElementCount => *parameter = Parameter::new(&parameter.name),
                // The error is then about the shape, which is what rules the record out.
                Agreement::None => parameter.dtype = None,
                Agreement::Exact => {}
            }
        }
        parameters
    }

    /// Says which records are taken as they are, though the program declares otherwise.
    pub fn notice_differences(&self, records: &[Description], label: &str) {
        let mut differences = Vec::new();
        for (parameter, record) in self.parameters.iter().zip(records) {
            if agreement(parameter, record) == Agreement::ElementCount {
                differences.push(describe_difference(parameter, record));
            }
        }
        if !differences.is_empty() {
            notice(format_args!(
                "{label}: where the program differs, the record wins, as in Paddle: {}",
                abridged(differences.iter())
            ));
        }
    }

    fn agreement(&self, records: &[Description]) -> Agreement {
        if self.parameters.len() != records.len() {
            return Agreement::None;
        }
        let pairs = self.parameters.iter().zip(records);
        pairs
            .map(|(parameter, record)| agreement(parameter, record))
            .min()
            .unwrap_or(Agreement::None)
    }
}

pub fn agreement(parameter: &Parameter, record: &Description) -> Agreement {
    let element_count = |shape: &[u64]| shape.iter().copied().fold(1, u64::saturating_mul);
    let shape = parameter.shape.as_deref().unwrap_or(record.shape());
    if element_count(shape) != element_count(record.shape()) {
        Agreement::None
    } else if shape != record.shape()
        || parameter.dtype.is_some_and(|dtype| dtype != record.dtype())
    {
        Agreement::ElementCount
    } else {
        Agreement::Exact
    }
}

pub fn describe_difference(parameter: &Parameter, record: &Description) -> String {
    let declared_dtype = parameter.dtype.unwrap_or(record.dtype());
    let declared_shape = parameter.shape.as_deref().unwrap_or(record.shape());
    format!(
        "{} is {} {:?} and not {declared_dtype} {declared_shape:?}",
        escape(&parameter.name),
        record.dtype(),
        record.shape(),
    )
}

impl fmt::Display for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self
            .paths
            .iter()
            .map(|path| path.display().to_string())
            .collect();
        f.write_str(&paths.join(" and "))
    }
}

/// Whether text that starts with `head` is meant as a Paddle 3 program.
pub fn is_json_program(head: &[u8]) -> bool {
    const KEY: &[u8] = b"\"base_code\"";
    head.windows(KEY.len())
        .take(HEAD_LEN as usize)
        .any(|window| window == KEY)
}

fn read_parameters(path: &Path, limits: &Limits) -> Result<Option<Vec<Parameter>>> {
    let mut bytes = Vec::new();
    File::open(path)?
        .take(limits.max_header_len.saturating_add(1))
        .read_to_end(&mut bytes)?;
    let error = match program::parameters(&bytes, limits) {
        Ok(parameters) => return Ok(Some(parameters)),
        Err(error) => error,
    };
    if path.extension().is_none_or(|extension| extension != "json") {
        return Err(error.into());
    }
    if bytes.len() as u64 <= limits.max_header_len {
        let text = bytes.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(&bytes);
        serde_json::from_slice::<IgnoredAny>(text).context("invalid JSON program")?;
    }
    ensure!(!is_json_program(&bytes), error);
    Ok(None)
}
