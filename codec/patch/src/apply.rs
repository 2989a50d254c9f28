//! Applies an update to tensors that a scope owns.

use varwire_core::{Buffer, Envelope, Message, Name, Patch, Result, Scope, Variable};

use crate::Outcome;
use crate::checked::{Content, prepare};
use crate::pairing::{Pair, pair_up};
use crate::stores::Stores;

/// What is done to one tensor.
enum Action {
    Store(Stores),
    Replace,
    Remove,
}

/// Applies all of `update` to `model`, or none of it, and tells what that did to each tensor.
///
/// Unlike [`check`](crate::check), it adds, removes and reshapes tensors. A patch is applied in place
/// unless the values are shared, and a whole tensor takes the place of the old one.
///
/// # Errors
/// Fails as `check` does, in the other cases. Nothing has changed then.
pub fn apply(model: &mut Scope, update: &Message) -> Result<Vec<(Name, Outcome)>> {
    let mut outcomes: Vec<(Name, Outcome)> = Vec::new();
    let mut whole = Message::from(Envelope::default());
    let mut patches = Vec::new();
    let mut removals = Vec::new();
    for pair in pair_up(model, update, |name, _| model.owner(name).cloned())? {
        let (outcome, action) = match pair.twin {
            Some(twin) => (outcomes[twin].1, None),
            None => decide(&pair).map_err(|error| error.in_variable(pair.name))?,
        };
        outcomes.push((pair.name.clone(), outcome));
        match action {
            Some(Action::Replace) => whole.push(pair.name, pair.incoming.clone())?,
            Some(Action::Store(stores)) => patches.push((pair.name.clone(), stores)),
            Some(Action::Remove) => removals.push(pair.name.clone()),
            None => {}
        }
    }

    // A scope copies small values, which would keep all of the update's input alive.
    let mut replacements = Scope::new();
    replacements.store(whole)?;

    // Copying shared values is the last thing that can fail, and changes none of them.
    for (name, _) in &patches {
        model.get_mut(name)?.bytes_mut()?;
    }

    for (name, stores) in patches {
        stores.write(model.get_mut(&name)?.bytes_mut()?);
    }
    for (name, new) in replacements.iter() {
        match model.get_mut(name) {
            Ok(tensor) => *tensor = new.clone(),
            Err(_) => drop(model.insert(name, new.clone())),
        }
    }
    // Removals come last, so that a name that was tied to a removed one keeps the new values.
    for name in removals {
        remove(model, &name);
    }
    Ok(outcomes)
}

/// Applies a patch or a whole tensor that fits `tensor`.
///
/// # Errors
/// Fails as [`apply`] does.
pub fn apply_to_one(tensor: &mut Variable, incoming: &Variable) -> Result<Outcome> {
    let (outcome, content) = prepare(tensor, incoming)?;
    match content {
        Some(Content::Words(stores)) => stores.write(tensor.bytes_mut()?),
        Some(_) => *tensor = incoming.clone(),
        None => {}
    }
    Ok(outcome)
}

fn decide(pair: &Pair<'_, Buffer>) -> Result<(Outcome, Option<Action>)> {
    Ok(match (pair.incoming.patch(), pair.base) {
        (None, None) => (Outcome::Added, Some(Action::Replace)),
        (None, Some(base)) if base == pair.incoming => (Outcome::AlreadyNew, None),
        (None, Some(_)) => (Outcome::Changed, Some(Action::Replace)),
        (Some(Patch::Removal), Some(_)) => (Outcome::Removed, Some(Action::Remove)),
        (Some(_), _) => {
            let Some(base) = pair.fitting_base()? else {
                return Ok((Outcome::AlreadyNew, None));
            };
            match prepare(base, pair.incoming)? {
                (outcome, Some(Content::Words(stores))) => (outcome, Some(Action::Store(stores))),
                (outcome, _) => (outcome, None),
            }
        }
    })
}

/// Removes one name, and leaves its tensor to any that are tied to it.
fn remove(model: &mut Scope, name: &Name) {
    let is_heir = |(other, _): &(&Name, _)| {
        *other != name && model.owner(other).is_ok_and(|owner| owner == name)
    };
    let heirs: Vec<Name> = model
        .iter()
        .filter(is_heir)
        .map(|(heir, _)| heir.clone())
        .collect();
    if let Some(tensor) = model.remove(name) {
        for heir in heirs {
            model.insert(heir, tensor.clone());
        }
    }
}
