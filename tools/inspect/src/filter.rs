//! `--only` and `--exclude`, which choose variables by their names.

use std::str::FromStr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::{Result, ensure};
use glob::{Pattern, PatternError};
use varwire::files::Checkpoint;
use varwire::files::internal::Input;

#[derive(clap::Args)]
pub struct Filter {
    /// Read only the variables whose names match, as in 'layers.[0-3].*'; may be repeated
    #[arg(long, value_name = "GLOB")]
    only: Vec<Glob>,
    /// Leave out the variables whose names match; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<Glob>,
    #[arg(skip)]
    has_kept_any: AtomicBool,
}

/// A pattern for names. It remembers whether it has matched one, since a pattern that never does is
/// most likely a typing mistake.
#[derive(Clone)]
pub struct Glob {
    pattern: Pattern,
    has_matched: Arc<AtomicBool>,
}

impl Filter {
    pub fn is_given(&self) -> bool {
        !self.only.is_empty() || !self.exclude.is_empty()
    }

    /// The messages of `input`, with the chosen variables. Call [`check_used`](Self::check_used) once
    /// all inputs have been read.
    pub fn read(&self, input: &mut Input) -> Result<Vec<Checkpoint>> {
        let mut checkpoints = Vec::new();
        for checkpoint in input.checkpoints()? {
            checkpoints.push(self.apply(checkpoint?));
        }
        Ok(checkpoints)
    }

    pub fn apply(&self, mut checkpoint: Checkpoint) -> Checkpoint {
        if self.is_given() {
            checkpoint.retain(|tensor| self.keeps(tensor.name()));
        }
        checkpoint
    }

    /// Fails if a pattern has matched nothing, or if nothing was left.
    pub fn check_used(&self) -> Result<()> {
        self.only
            .iter()
            .try_for_each(|glob| glob.check_used("--only"))?;
        self.exclude
            .iter()
            .try_for_each(|glob| glob.check_used("--exclude"))?;
        ensure!(
            !self.is_given() || self.has_kept_any.load(Relaxed),
            "--exclude leaves no variable"
        );
        Ok(())
    }

    fn keeps(&self, name: &str) -> bool {
        // Every pattern is tried, so that each learns whether it matches.
        let count_matches = |globs: &[Glob]| globs.iter().filter(|glob| glob.matches(name)).count();
        let is_chosen = self.only.is_empty() || count_matches(&self.only) > 0;
        let is_excluded = count_matches(&self.exclude) > 0;

        let is_kept = is_chosen && !is_excluded;
        self.has_kept_any.fetch_or(is_kept, Relaxed);
        is_kept
    }
}

impl Glob {
    /// A name always matches itself, even if it has brackets.
    pub fn matches(&self, name: &str) -> bool {
        let matches = self.pattern.as_str() == name || self.pattern.matches(name);
        self.has_matched.fetch_or(matches, Relaxed);
        matches
    }

    /// Fails if it has matched no name. It was given with `flag`.
    pub fn check_used(&self, flag: &str) -> Result<()> {
        let pattern = self.pattern.as_str();
        ensure!(
            self.has_matched.load(Relaxed),
            "{flag} {pattern:?} matches no variable"
        );
        Ok(())
    }
}

impl FromStr for Glob {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<Self, PatternError> {
        Ok(Self {
            pattern: Pattern::new(text)?,
            has_matched: Arc::default(),
        })
    }
}
