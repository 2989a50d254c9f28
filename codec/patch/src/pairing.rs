//! The rules by which an update fits a model, wherever the model's values are.

use std::collections::HashMap;
use std::hash::Hash;

use varwire_core::{
    Changes, Description, Error, ErrorKind, Message, Name, Patch, Result, Scope, Variable,
};

/// One variable of an update, and the tensor that it is for.
pub struct Pair<'a, S> {
    /// The name of both.
    pub name: &'a Name,
    /// A patch, or a whole tensor.
    pub incoming: &'a Variable,
    /// It is `None` if the model has no tensor of that name.
    pub base: Option<&'a Variable<S>>,
    /// The index of an earlier pair that gives the same memory the same values, under another name.
    pub twin: Option<usize>,
}

/// Pairs each variable of `update` with its tensor.
///
/// # Errors
/// Fails if the update is an error reply, or has different new values for two names that are tied.
/// `memory_of` tells those: it gives equal keys for them.
pub fn pair_up<'a, S, Key: Eq + Hash>(
    model: &'a Scope<S>,
    update: &'a Message,
    memory_of: impl Fn(&Name, &Variable<S>) -> Result<Key>,
) -> Result<Vec<Pair<'a, S>>> {
    update.envelope().check_succeeded()?;
    let mut pairs: Vec<Pair<'a, S>> = Vec::new();
    let mut first_pairs = HashMap::new();
    for (name, incoming) in update.variables() {
        let base = model.get(name).ok();
        let mut twin = None;
        if let Some(base) = base
            && incoming.patch() != Some(&Patch::Removal)
        {
            let first = *first_pairs
                .entry(memory_of(name, base)?)
                .or_insert(pairs.len());
            if let Some(earlier) = pairs.get(first) {
                check_agree(earlier.name, earlier.incoming, incoming)
                    .map_err(|error| error.in_variable(name))?;
                twin = Some(first);
            }
        }
        pairs.push(Pair {
            name,
            incoming,
            base,
            twin,
        });
    }
    Ok(pairs)
}

/// Fails unless `second` gives a tensor the same values as `first`, which has the name `other`.
pub(crate) fn check_agree(other: &Name, first: &Variable, second: &Variable) -> Result<()> {
    let new_crc = |variable: &Variable| match variable.patch() {
        Some(Patch::Changes(changes)) => changes.new_crc(),
        _ => crc32fast::hash(variable.bytes()),
    };
    if first.subject() != second.subject() || new_crc(first) != new_crc(second) {
        let other = other.to_string();
        return Err(ErrorKind::TiesDiffer { other }.into());
    }
    Ok(())
}

impl<'a, S> Pair<'a, S> {
    /// The tensor, if the variable fits its memory. It is `None` for the removal of one that is gone.
    ///
    /// # Errors
    /// Fails if the variable adds, removes or reshapes a tensor, or is a patch for another.
    pub fn fitting_base(&self) -> Result<Option<&'a Variable<S>>> {
        let is_removal = self.incoming.patch() == Some(&Patch::Removal);
        match self.base {
            None if is_removal => Ok(None),
            None => Err(ErrorKind::UnknownName.into()),
            Some(_) if is_removal => Err(ErrorKind::Misuse(
                "the update removes it; take it out of the model first",
            )
            .into()),
            Some(base) => {
                check_fits(base, self.incoming)?;
                Ok(Some(base))
            }
        }
    }
}

/// Fails unless `incoming`, a patch or a whole tensor, is for a tensor like `base`.
///
/// # Errors
/// Says what differs.
pub fn check_fits(base: &Description, incoming: &Description) -> Result<()> {
    check_is_no_patch(base)?;
    if incoming.patch().is_some() && !base.can_be_patched() {
        return Err(Error::unsupported("patching LoD or selected rows"));
    }
    base.check_takes(incoming.subject())
}

/// Whether `incoming`, which fits `base`, gives it other LoD or row ids.
pub fn changes_index(base: &Description, incoming: &Description) -> bool {
    let has_index = !base.can_be_patched() || !incoming.subject().can_be_patched();
    has_index && base != incoming
}

/// Fails if `tensor` is a patch.
///
/// # Errors
/// [`ErrorKind::Misuse`].
pub fn check_is_no_patch(tensor: &Description) -> Result<()> {
    if tensor.patch().is_some() {
        return Err(ErrorKind::Misuse("it is a patch, where a tensor is needed").into());
    }
    Ok(())
}

/// Where a tensor stands to a patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    /// It is the base, and the patch has changes for it.
    Due,
    /// It is the base, and the patch has none.
    Unchanged,
    /// It is the result.
    AlreadyNew,
}

/// Where the tensor with this checksum stands.
///
/// # Errors
/// [`ErrorKind::WrongBase`] if it is neither the base nor the result.
pub fn state_of(crc: u32, changes: &Changes) -> Result<State> {
    let expected = changes.base_crc();
    match (crc == expected, crc == changes.new_crc()) {
        (true, false) => Ok(State::Due),
        (true, true) => Ok(State::Unchanged),
        (false, true) => Ok(State::AlreadyNew),
        (false, false) => Err(ErrorKind::WrongBase {
            expected,
            found: crc,
        }
        .into()),
    }
}

/// Compares the checksum that the changes would give with the one that the patch names.
///
/// # Errors
/// [`ErrorKind::Checksum`] if they differ.
pub fn check_result(crc: u32, changes: &Changes) -> Result<()> {
    if crc != changes.new_crc() {
        return Err(ErrorKind::Checksum {
            what: "the patched values",
        }
        .into());
    }
    Ok(())
}
