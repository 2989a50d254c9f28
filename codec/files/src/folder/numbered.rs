//! Sets of files that are named like `model-00002-of-00005.safetensors`.
//!
//! Such files hold different variables, and nothing inside one says which others there are. So only
//! their names can show that one was left out.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};

use varwire_core::Result;

use crate::text::abridged;

/// A name can claim a set of any size, so the search for missing files stops at this many.
const MAX_MISSING_COUNT: usize = 1 << 16;

/// One file of a numbered set.
struct NumberedFile<'a> {
    path: &'a Path,
    set: SetName<'a>,
    number: u64,
    /// How many digits its number is padded to with zeros, or 0 if it shows no padding.
    padded_width: usize,
    /// The number after `-of-`.
    file_count: u64,
}

/// The parts of a name that all files of a set share.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SetName<'a> {
    /// All that comes before the file's number, such as `model-`.
    prefix: &'a str,
    /// All that comes after `-of-`, such as `00005.safetensors`.
    suffix: &'a str,
}

/// Whether both files are named as members of one set.
pub fn are_of_one_set(a: &Path, b: &Path) -> bool {
    match (NumberedFile::parse(a), NumberedFile::parse(b)) {
        (Some(a), Some(b)) => a.set == b.set,
        _ => false,
    }
}

/// Checks files that were named one by one, such as `model-00001-of-00003.safetensors`.
///
/// # Errors
/// Fails if some files of a set are among `paths`, and others are not.
pub fn check_set_is_complete(paths: &[PathBuf]) -> Result<()> {
    let mut files = Vec::new();
    let mut numbers_by_set: BTreeMap<SetName<'_>, BTreeSet<u64>> = BTreeMap::new();
    for path in paths {
        if let Some(file) = NumberedFile::parse(path) {
            let numbers = numbers_by_set.entry(file.set).or_default();
            numbers.insert(file.number);
            files.push(file);
        }
    }

    // Each set is checked once, by way of its lowest number, which shows the padding best.
    files.sort_by_key(|file| file.number);
    for file in files {
        let Some(given_numbers) = numbers_by_set.remove(&file.set) else {
            continue;
        };
        let missing_names = file.missing_siblings(&given_numbers);
        if !missing_names.is_empty() {
            let names = abridged(missing_names.iter());
            let reason = format!(
                "the set that {} belongs to is missing {names}",
                file.path.display()
            );
            return Err(io::Error::new(io::ErrorKind::NotFound, reason).into());
        }
    }
    Ok(())
}

impl<'a> NumberedFile<'a> {
    /// Returns `None` if the file is not named as one of a set.
    fn parse(path: &'a Path) -> Option<Self> {
        let name = path.file_name()?.to_str()?;
        let (start, suffix) = name.rsplit_once("-of-")?;
        let prefix = start.trim_end_matches(|c: char| c.is_ascii_digit());
        let number_digits = &start[prefix.len()..];
        let count_digits = suffix.split(|c: char| !c.is_ascii_digit()).next()?;

        let is_padded = number_digits.len() > 1 && number_digits.starts_with('0');
        Some(Self {
            path,
            set: SetName { prefix, suffix },
            number: number_digits.parse().ok()?,
            padded_width: if is_padded { number_digits.len() } else { 0 },
            file_count: count_digits.parse().ok()?,
        })
    }

    /// The names of the files of its set whose numbers are not among `given_numbers`.
    fn missing_siblings(&self, given_numbers: &BTreeSet<u64>) -> Vec<String> {
        // Most sets count from 1. Those that count from 0 end either at their count or below it.
        let counts_from_zero = given_numbers.contains(&0) || self.has_sibling(0);
        let numbers = if !counts_from_zero {
            1..=self.file_count
        } else if self.has_sibling(self.file_count) {
            0..=self.file_count
        } else {
            0..=self.file_count.saturating_sub(1)
        };

        numbers
            .filter(|number| !given_numbers.contains(number))
            .take(MAX_MISSING_COUNT)
            .map(|number| self.sibling_name(number))
            .collect()
    }

    /// Whether its folder holds the file of its set that has this number.
    fn has_sibling(&self, number: u64) -> bool {
        self.path.with_file_name(self.sibling_name(number)).exists()
    }

    fn sibling_name(&self, number: u64) -> String {
        let SetName { prefix, suffix } = self.set;
        let width = self.padded_width;
        format!("{prefix}{number:0width$}-of-{suffix}")
    }
}
