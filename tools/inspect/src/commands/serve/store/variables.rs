//! The variables that a server holds, and how a request that has been checked changes them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use varwire::io::Share;
use varwire::memory::{ITEM_LEN, check_headroom, try_with_capacity};
use varwire::{Message, Name, Result, Variable};

use super::cost;

/// The name of the *total*: the variable that a sum adds to.
pub const TOTAL_NAME: &str = "x0";

#[derive(Default)]
pub struct Variables {
    /// A reply that is being sent holds another reference to each variable that it carries.
    by_name: BTreeMap<Name, Arc<StoredVariable>>,
    stored_len: u64,
}

/// A variable, and the part of the budget that covers it.
pub struct StoredVariable {
    variable: Variable,
    _share: Share,
    /// Variables that came in one message have their mesh in common, and so its share too.
    mesh_share: Option<Arc<Share>>,
}

/// What has been decided about a request, beyond that its variables are stored.
pub struct Change {
    /// What the variables count against the cap afterwards.
    pub stored_len: u64,
    /// `None` unless the request is a sum.
    pub sum: Option<Sum>,
}

/// Where a sum is made.
///
/// A request may bring a total of its own, which replaces the stored one. It is also one of the
/// terms, so the sum cannot be made in its memory.
#[derive(Clone, Copy)]
pub enum Sum {
    /// In the stored total.
    InStored,
    /// In a copy of the stored total, which a reply is still sending.
    InCopyOfStored,
    /// The request brings a total, and the sum overwrites the stored one that it replaces.
    OverReplaced,
    /// The request brings a total, and the sum is made in a copy of it.
    InCopyOfReceived,
}

impl Sum {
    pub fn makes_a_copy(self) -> bool {
        matches!(self, Self::InCopyOfStored | Self::InCopyOfReceived)
    }
}

/// A reply, and the stored variables that it carries.
pub struct Reply {
    pub message: Message,
    pub carried: Vec<Arc<StoredVariable>>,
}

impl Variables {
    /// What the variables count against the cap.
    pub fn stored_len(&self) -> u64 {
        self.stored_len
    }

    pub fn get(&self, name: &str) -> Option<&Variable> {
        Some(&self.by_name.get(name)?.variable)
    }

    /// The variable, if no reply is sending it, so that its values may be overwritten. That stays
    /// true until the next [`apply`](Self::apply), since only that makes replies.
    pub fn get_if_not_being_sent(&self, name: &str) -> Option<&Variable> {
        let stored = self.by_name.get(name)?;
        if Arc::strong_count(stored) > 1 {
            return None;
        }
        Some(&stored.variable)
    }

    /// Carries out `request`, whole or not at all. It can fail only for lack of memory.
    ///
    /// `change` must have been planned for this request and these variables. Each variable that is
    /// stored takes its part of `request_share`. `copy_share` covers the copy that a sum may make.
    pub fn apply(
        &mut self,
        request: Message,
        change: Change,
        request_share: &mut Share,
        copy_share: Share,
    ) -> Result<Reply> {
        // All that can fail comes before the first change.
        let asked_count = request.envelope().recv.len();
        let mut reply_variables = try_with_capacity(asked_count)?;
        let mut carried = try_with_capacity(asked_count)?;
        let mut new_total = None;
        match change.sum {
            Some(sum) => new_total = self.make_sum(&request, sum, copy_share)?,
            None => check_headroom_for(&request)?,
        }

        let (envelope, mut received) = request.into_parts();
        if let Some(new_total) = new_total
            && let Some((_, total)) = received.iter_mut().find(|(name, _)| *name == TOTAL_NAME)
        {
            *total = new_total;
        }
        self.insert_all(received, request_share);
        self.stored_len = change.stored_len;

        for name in &envelope.recv {
            let stored = &self.by_name[name];
            reply_variables.push((name.clone(), stored.variable.clone()));
            carried.push(Arc::clone(stored));
        }
        Ok(Reply {
            message: Message::from_distinct(envelope.reply(), reply_variables),
            carried,
        })
    }

    /// Stores each variable in place of any other of its name, with its part of `request_share`.
    fn insert_all(&mut self, received: Vec<(Name, Variable)>, request_share: &mut Share) {
        let mut mesh_shares = HashMap::new();
        for (name, variable) in received {
            let mut mesh_share = None;
            if let Some(mesh) = cost::mesh_of(&variable) {
                let common_share = mesh_shares
                    .entry(mesh.clone())
                    .or_insert_with(|| Arc::new(request_share.split_off(cost::mesh_len(mesh))));
                mesh_share = Some(Arc::clone(common_share));
            }

            let own_share = request_share.split_off(cost::own_len(&name, &variable));
            let stored = StoredVariable {
                variable,
                _share: own_share,
                mesh_share,
            };
            self.by_name.insert(name, Arc::new(stored));
        }
    }

    /// Adds the request's variables to the total. If the request brings a total, this returns the
    /// sum, to be stored in its place.
    ///
    /// It may change the stored total, so it must be the last step that can fail.
    fn make_sum(
        &mut self,
        request: &Message,
        sum: Sum,
        copy_share: Share,
    ) -> Result<Option<Variable>> {
        match sum {
            Sum::InStored => {
                let total = self.writable_total();
                prepare_to_write(total, request)?;
                add_terms(total, request)?;
                Ok(None)
            }
            Sum::InCopyOfStored => {
                let old = &self.by_name[TOTAL_NAME];
                let new = StoredVariable {
                    variable: sum_in_copy(&old.variable, request)?,
                    _share: copy_share,
                    mesh_share: old.mesh_share.clone(),
                };
                *self.stored_total() = Arc::new(new);
                Ok(None)
            }
            Sum::OverReplaced => {
                let total = self.writable_total();
                let values = prepare_to_write(total, request)?;
                values.copy_from_slice(received_total(request).bytes());
                add_terms(total, request)?;
                Ok(Some(total.clone()))
            }
            Sum::InCopyOfReceived => Ok(Some(sum_in_copy(received_total(request), request)?)),
        }
    }

    fn stored_total(&mut self) -> &mut Arc<StoredVariable> {
        let stored = self.by_name.get_mut(TOTAL_NAME);
        stored.expect("the plan has found a stored total")
    }

    fn writable_total(&mut self) -> &mut Variable {
        let stored = Arc::get_mut(self.stored_total());
        let stored = stored.expect("the plan has found that no reply holds the total");
        &mut stored.variable
    }
}

fn received_total(request: &Message) -> &Variable {
    let total = request.get(TOTAL_NAME);
    total.expect("the plan has found a total in the request")
}

/// A new variable: `start` plus each variable of `request`.
fn sum_in_copy(start: &Variable, request: &Message) -> Result<Variable> {
    // A clone shares its values, until it is made writable.
    let mut total = start.clone();
    prepare_to_write(&mut total, request)?;
    add_terms(&mut total, request)?;
    Ok(total)
}

/// Gets all the memory that the rest of the request takes, and gives the values of `total`, which
/// are copied first if they are shared.
fn prepare_to_write<'a>(total: &'a mut Variable, request: &Message) -> Result<&'a mut [u8]> {
    let values = total.bytes_mut()?;
    check_headroom_for(request)?;
    Ok(values)
}

/// After [`prepare_to_write`] this cannot fail, since the plan has checked each term.
fn add_terms(total: &mut Variable, request: &Message) -> Result<()> {
    for (_, term) in request.variables() {
        total.add(term)?;
    }
    Ok(())
}

/// Fails unless there is room for the small allocations of storing `request` and replying to it.
fn check_headroom_for(request: &Message) -> Result<()> {
    let item_count = request.variables().len() + request.envelope().recv.len();
    check_headroom(item_count as u64 * 2 * ITEM_LEN)
}
