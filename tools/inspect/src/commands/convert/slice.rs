//! `--slice`, which keeps a part of a variable.

use std::collections::HashSet;
use std::str::FromStr;

use anyhow::{Result, bail, ensure};
use varwire::files::{Checkpoint, OnLoss, Tensor};

use crate::notice::notice;
use crate::usage::Usage;

/// One `--slice NAME=START:END,...`.
#[derive(Clone)]
pub struct Slice {
    name: String,
    /// One for each leading dim.
    bounds: Vec<Bounds>,
}

/// Either may be left out, and then stands for that end of the dim.
#[derive(Clone, Copy)]
struct Bounds {
    start: Option<u64>,
    end: Option<u64>,
}

/// Applies the slices to each message.
pub struct Slicer<'a> {
    slices: &'a [Slice],
    on_loss: OnLoss,
    /// The names that no message has had so far.
    unseen_names: HashSet<&'a str>,
}

impl<'a> Slicer<'a> {
    pub fn new(slices: &'a [Slice], on_loss: OnLoss) -> Result<Self, Usage> {
        let mut unseen_names = HashSet::new();
        for Slice { name, .. } in slices {
            if !unseen_names.insert(name.as_str()) {
                return Err(Usage::new(format!("--slice names {name:?} twice")));
            }
        }
        Ok(Self {
            slices,
            on_loss,
            unseen_names,
        })
    }

    pub fn apply(&mut self, message: &mut Checkpoint) -> Result<()> {
        for slice in self.slices {
            if let Ok(whole) = message.get(&slice.name) {
                self.accept_loss(whole)?;
                message.replace(slice.of(whole)?)?;
                self.unseen_names.remove(slice.name.as_str());
            }
        }
        Ok(())
    }

    pub fn check_used(&self) -> Result<()> {
        if let Some(name) = self.unseen_names.iter().min() {
            bail!("--slice: there is no variable named {name:?}");
        }
        Ok(())
    }

    /// A slice is a plain tensor, so it would not mean what any other kind of variable does.
    fn accept_loss(&self, whole: &Tensor) -> Result<()> {
        // A patch is refused when it is sliced, whatever the flags.
        if whole.description()?.is_plain() || whole.patch().is_some() {
            return Ok(());
        }
        let loss = format!("the LoD, row ids or placements of {:?}", whole.name());
        ensure!(
            self.on_loss == OnLoss::Drop,
            "a slice cannot keep {loss}; pass --lossy to drop that"
        );
        notice(format_args!("dropped {loss}"));
        Ok(())
    }
}

impl Slice {
    fn of(&self, whole: &Tensor) -> varwire::Result<Tensor> {
        let mut ranges = Vec::new();
        for (dim, bounds) in self.bounds.iter().enumerate() {
            // The tensor refuses a range for a dim that it lacks.
            let size = whole.shape().get(dim).copied().unwrap_or(0);
            ranges.push(bounds.start.unwrap_or(0)..bounds.end.unwrap_or(size));
        }
        whole.slice(&ranges)
    }
}

impl FromStr for Slice {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const ADVICE: &str = "write NAME=START:END, with indices from 0 that END is not among, \
            and a comma before each further dim";
        // A name can have an equals sign, but a range cannot.
        let (name, ranges) = text.rsplit_once('=').ok_or(ADVICE)?;
        let bounds: Option<Vec<Bounds>> = ranges.split(',').map(Bounds::parse).collect();
        Ok(Self {
            name: name.into(),
            bounds: bounds.ok_or(ADVICE)?,
        })
    }
}

impl Bounds {
    fn parse(text: &str) -> Option<Self> {
        let parse_bound = |text: &str| match text.trim() {
            "" => Some(None),
            digits => digits.parse().ok().map(Some),
        };
        let (start, end) = text.split_once(':')?;
        Some(Self {
            start: parse_bound(start)?,
            end: parse_bound(end)?,
        })
    }
}
