//! Applies an update to lent memory, in two steps.

use varwire_core::{Buffer, Error, Lent, Message, Name, Patch, Readable, Result, Scope, Variable};
use varwire_shard::Selection;

use crate::block::BLOCK_LEN;
use crate::pairing::{State, changes_index, pair_up};
use crate::stores::Stores;

/// What an update does to one tensor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It gets new values.
    Changed,
    /// Its patch has no changes.
    Unchanged,
    /// It has the new values already, or has been removed already, as when an update is sent twice.
    AlreadyNew,
    /// It is new.
    Added,
    /// It no longer exists.
    Removed,
}

impl From<State> for Outcome {
    fn from(state: State) -> Self {
        match state {
            State::Due => Self::Changed,
            State::Unchanged => Self::Unchanged,
            State::AlreadyNew => Self::AlreadyNew,
        }
    }
}

/// An update that is known to fit a model, ready to be stored. It does not borrow the model.
///
/// It takes 12 bytes for each word that changes, and shares the whole tensors of the update.
#[derive(Debug, Default)]
#[must_use = "nothing changes until it is committed"]
pub struct Checked {
    pub(crate) writes: Vec<Write>,
    pub(crate) outcomes: Vec<(Name, Outcome)>,
}

/// What is stored in one tensor.
#[derive(Debug)]
pub(crate) struct Write {
    pub(crate) name: Name,
    pub(crate) tensor_len: u64,
    pub(crate) content: Content,
}

#[derive(Debug)]
pub(crate) enum Content {
    Words(Stores),
    Whole(Variable),
    Region(Buffer, Selection),
}

/// The first step: checks each variable of `update` against its tensor in `model`, and each result
/// against its checksum. It writes nothing, so `model` may be a read-only view of memory that is in use.
///
/// A tensor that the update does not name is left alone, and names that are [tied](Scope::tie) are
/// changed once.
///
/// # Errors
/// Fails, naming the tensor, if:
/// - it has neither the values of the base nor the new ones: [`WrongBase`](varwire_core::ErrorKind::WrongBase);
/// - its patch is damaged, or is for another dtype, shape or shard;
/// - the update adds, removes or reshapes it. Make that change to `model` first, or use [`apply`](crate::apply());
/// - it is tied to another whose new values differ;
/// - memory runs out.
pub fn check(model: &Scope<impl Readable>, update: &Message) -> Result<Checked> {
    let mut checked = Checked::default();
    for pair in pair_up(model, update, |name, _| model.owner(name).cloned())? {
        let in_variable = |error: Error| error.in_variable(pair.name);
        let outcome = match (pair.fitting_base().map_err(in_variable)?, pair.twin) {
            (None, _) => Outcome::AlreadyNew,
            (Some(_), Some(twin)) => checked.outcomes[twin].1,
            (Some(base), None) => {
                let (outcome, content) = prepare(base, pair.incoming).map_err(in_variable)?;
                checked.writes.extend(content.map(|content| Write {
                    name: pair.name.clone(),
                    tensor_len: base.byte_len(),
                    content,
                }));
                outcome
            }
        };
        checked.outcomes.push((pair.name.clone(), outcome));
    }
    Ok(checked)
}

impl Checked {
    /// What it does to each tensor, in the order of the update.
    pub fn outcomes(&self) -> &[(Name, Outcome)] {
        &self.outcomes
    }

    /// The second step: stores the new values, and touches no others. `model` must be the memory that
    /// was checked, and nothing may have written to it since.
    ///
    /// # Panics
    /// Before it writes anything, if `model` lacks a tensor that was checked, or has it in another size.
    pub fn commit(self, model: &mut Scope<Lent<'_>>) {
        for Write {
            name, tensor_len, ..
        } in &self.writes
        {
            let is_there = model
                .get(name)
                .is_ok_and(|tensor| tensor.byte_len() == *tensor_len);
            assert!(is_there, "{name:?} is not the tensor that was checked");
        }
        for Write { name, content, .. } in self.writes {
            let tensor = model.get_mut(&name).expect("it has just been found");
            match content {
                Content::Words(stores) => stores.write(tensor.lent_bytes()),
                Content::Whole(new) => {
                    tensor.lent_bytes().copy_from_slice(new.bytes());
                    tensor.describe_as(&new);
                }
                Content::Region(values, selection) => {
                    selection.write_part(&values, 0, tensor.lent_bytes())
                }
            }
        }
    }
}

/// What `incoming` does to `base`, which it fits, and what has to be stored for that.
pub(crate) fn prepare(
    base: &Variable<impl Readable>,
    incoming: &Variable,
) -> Result<(Outcome, Option<Content>)> {
    if let Some(Patch::Changes(changes)) = incoming.patch() {
        let (state, stores) = Stores::prepare(base.storage(), changes, incoming.bytes())?;
        return Ok((
            state.into(),
            (state == State::Due).then_some(Content::Words(stores)),
        ));
    }
    if !changes_index(base, incoming) && has_bytes(base.storage(), incoming.bytes())? {
        return Ok((Outcome::AlreadyNew, None));
    }
    Ok((Outcome::Changed, Some(Content::Whole(incoming.clone()))))
}

fn has_bytes(base: &impl Readable, bytes: &[u8]) -> Result<bool> {
    let mut scratch = Vec::new();
    let mut start = 0;
    for block in bytes.chunks(BLOCK_LEN as usize) {
        let end = start + block.len() as u64;
        if base.view(start..end, &mut scratch)? != block {
            return Ok(false);
        }
        start = end;
    }
    Ok(true)
}
