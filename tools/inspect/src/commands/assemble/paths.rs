//! Checks the paths that `assemble` is given: an output that was forgotten, or a file that was.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};
use varwire::Message;

use crate::files::{Input, ReadArgs, check_distinct, glance};
use crate::origin;
use crate::text::abridged;

/// A set of files named like `model-00002-of-00005.safetensors`.
struct NumberedSet<'a> {
    prefix: &'a str,
    /// How many digits a number is padded to.
    width: usize,
    /// The count as it is written, and all that follows it.
    rest: &'a str,
    count: u64,
}

impl<'a> NumberedSet<'a> {
    /// The set that a file belongs to, and its number in it.
    fn of(path: &'a Path) -> Option<(Self, u64)> {
        let (before, rest) = path.file_name()?.to_str()?.rsplit_once("-of-")?;
        let prefix = before.trim_end_matches(|c: char| c.is_ascii_digit());
        let number = &before[prefix.len()..];
        let count = rest.split(|c: char| !c.is_ascii_digit()).next()?;
        let width = if number.len() > 1 && number.starts_with('0') {
            number.len()
        } else {
            0
        };
        Some((
            Self {
                prefix,
                width,
                rest,
                count: count.parse().ok()?,
            },
            number.parse().ok()?,
        ))
    }

    fn has(&self, path: &Path) -> bool {
        NumberedSet::of(path)
            .is_some_and(|(other, _)| (other.prefix, other.rest) == (self.prefix, self.rest))
    }

    fn file_name(&self, number: u64) -> String {
        format!(
            "{}{number:0width$}-of-{}",
            self.prefix,
            self.rest,
            width = self.width
        )
    }
}

/// Fails if some files of a numbered set are among `shards`, and others are not.
pub fn check_complete(shards: &[PathBuf]) -> Result<()> {
    let mut numbers_by_set = BTreeMap::<_, BTreeSet<u64>>::new();
    for (set, number) in shards.iter().filter_map(|path| NumberedSet::of(path)) {
        numbers_by_set
            .entry((set.prefix, set.rest))
            .or_default()
            .insert(number);
    }
    // The lowest number shows the padding.
    let mut sorted: Vec<_> = shards
        .iter()
        .filter_map(|path| Some((NumberedSet::of(path)?, path)))
        .collect();
    sorted.sort_by_key(|((_, number), _)| *number);
    for ((set, _), path) in sorted {
        let Some(given) = numbers_by_set.remove(&(set.prefix, set.rest)) else {
            continue;
        };
        let exists = |number| path.with_file_name(set.file_name(number)).exists();
        // Most sets count from 1. Those that count from 0 end either below their count or at it.
        let first = u64::from(!given.contains(&0) && !exists(0));
        let last = if first == 1 || exists(set.count) {
            set.count
        } else {
            set.count.saturating_sub(1)
        };
        let missing = (first..=last).filter(|number| !given.contains(number));
        let names: Vec<_> = missing
            .take(1 << 16)
            .map(|number| set.file_name(number))
            .collect();
        ensure!(
            names.is_empty(),
            "the set that {} belongs to is missing {}",
            path.display(),
            abridged(names.iter())
        );
    }
    Ok(())
}

/// Fails if `output` is one of `shards`, or by its name or its content another of their set.
pub fn check_output(output: &Path, shards: &[PathBuf], read: &ReadArgs) -> Result<()> {
    for shard in shards {
        check_distinct(shard, output)?;
        let is_same_set = NumberedSet::of(shard).is_some_and(|(set, _)| set.has(output));
        let is_other_rank =
            pattern(shard) == pattern(output) && pattern(output).starts_with("rank#.");
        if (is_same_set || is_other_rank) && (output.exists() || is_beside(output, shard)) {
            return refuse(
                output,
                &format!("is named like the shard {}", shard.display()),
            );
        }
    }
    if let Some((envelope, variables)) = glance(output, read)
        && (origin::is_stamped(&envelope)
            || variables.iter().any(|(_, found)| found.dist().is_some()))
    {
        return refuse(output, "is a shard itself");
    }
    Ok(())
}

/// Fails if `output` seems to have come from the same wildcard as `shards`, and replacing it with
/// `result` would lose something. An earlier result of the same shards loses nothing.
pub fn check_nothing_is_lost(
    output: &Path,
    shards: &[PathBuf],
    result: &Message,
    are_pieces: bool,
    read: &ReadArgs,
) -> Result<()> {
    let is_alike =
        |shard: &PathBuf| is_beside(output, shard) && shard.extension() == output.extension();
    let first_pattern = pattern(&shards[0]);
    let are_numbered =
        first_pattern.contains('#') && shards.iter().all(|shard| pattern(shard) == first_pattern);
    let is_from_wildcard = if are_numbered {
        pattern(output) == first_pattern
    } else {
        shards.iter().all(|shard| output < shard.as_path())
    };
    if !is_from_wildcard || !shards.iter().all(is_alike) {
        return Ok(());
    }
    let Some((_, variables)) = glance(output, read) else {
        return Ok(());
    };
    if let Some((name, _)) = variables
        .iter()
        .find(|(name, _)| result.get(name).is_none())
    {
        let reason = format!("looks like one of the shards, and only it holds {name:?}");
        return refuse(output, &reason);
    }
    // The ranks of another framework are whole tensors of the same names, so only values tell.
    if are_numbered && !are_pieces {
        let earlier = Input::open(output, read)?.into_messages()?;
        for (name, variable) in earlier.iter().take(1).flat_map(Message::variables) {
            if result
                .get(name)
                .is_none_or(|new| new.bytes() != variable.bytes())
            {
                let reason = format!("looks like one of the shards, and has its own {name:?}");
                return refuse(output, &reason);
            }
        }
    }
    Ok(())
}

fn refuse(output: &Path, reason: &str) -> Result<()> {
    bail!(
        "the first argument is the output, and {} {reason}; write `varwire assemble OUT SHARD...` with another OUT",
        output.display()
    )
}

fn is_beside(a: &Path, b: &Path) -> bool {
    let folder = |path: &Path| fs::canonicalize(path.with_file_name(".")).ok();
    folder(a).is_some_and(|found| Some(found) == folder(b))
}

/// A file's name with `#` in place of each number.
fn pattern(path: &Path) -> String {
    let mut pattern = String::new();
    for c in path
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .chars()
    {
        if !c.is_ascii_digit() {
            pattern.push(c);
        } else if !pattern.ends_with('#') {
            pattern.push('#');
        }
    }
    pattern
}
