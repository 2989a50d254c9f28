//! The variables that a server holds, and what a request does to them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use varwire::io::Share;
use varwire::memory::{ITEM_LEN, check_headroom, try_with_capacity};
use varwire::{
    CallError, Encoder, Error, ErrorKind, Message, Name, Outline, Pieces, Result, Variable,
};

use super::{Refusal, cost};

/// The message that adds, and the variable that it adds to.
const SUM: &str = "sum";
const TOTAL: &str = "x0";

#[derive(Default)]
pub struct Variables {
    by_name: BTreeMap<Name, Arc<Stored>>,
    stored_len: u64,
}

/// A variable, and the part of the budget that covers it.
pub struct Stored {
    variable: Variable,
    _share: Share,
    /// Variables that came in one message share their mesh.
    mesh_share: Option<Arc<Share>>,
}

/// The memory that a request needs beyond its own.
pub struct Needs {
    /// What the store holds afterwards.
    stored_len: u64,
    pub reply_len: u64,
    /// For a sum that cannot be made in place.
    pub copy_len: u64,
}

impl Variables {
    pub fn stored_len(&self) -> u64 {
        self.stored_len
    }

    /// Fails if the request is at fault, and otherwise says what it needs.
    pub(super) fn check(&self, request: &Message, max_stored_len: u64) -> Result<Needs, Refusal> {
        let refuse = |reason: &str| Err(Refusal(CallError::new(CallError::BAD_REQUEST, reason)));
        if request.envelope().is_reply || request.envelope().error.is_some() {
            return refuse("a reply was sent as a request");
        }
        let stored_len = self.stored_len_after(request);
        if stored_len > max_stored_len {
            return refuse(&format!(
                "the server would hold {stored_len} bytes, over its cap of {max_stored_len}"
            ));
        }
        let mut copy_len = 0;
        if request.envelope().name == SUM {
            let total = self.get_after(request, TOTAL)?;
            for (name, term) in request.variables() {
                total
                    .check_add(term)
                    .map_err(|error| error.in_variable(name))?;
            }
            // It is one of its own terms, or a reply is still sending it.
            let needs_copy = match request.get(TOTAL) {
                Some(own) => !self.can_overwrite_total(own),
                None => Arc::strong_count(&self.by_name[TOTAL]) > 1,
            };
            if needs_copy {
                copy_len = cost::own_len(TOTAL, total);
            }
        }
        let mut asked = try_with_capacity(request.envelope().recv.len())?;
        for name in &request.envelope().recv {
            asked.push((name, self.get_after(request, name)?.description()));
        }
        Ok(Needs {
            stored_len,
            reply_len: cost::reply_len(&asked),
            copy_len,
        })
    }

    /// Carries out a request that has passed [`check`](Self::check), whole or not at all. Returns
    /// the reply, and the stored variables that it carries.
    pub fn apply(
        &mut self,
        request: Message,
        needs: &Needs,
        share: &mut Share,
        copy_share: Share,
        encoder: &mut dyn Encoder,
    ) -> Result<(Message, Vec<Arc<Stored>>)> {
        // All that can fail comes before the first change.
        self.try_encoding_the_reply(&request, encoder)?;
        let asked_count = request.envelope().recv.len();
        let mut replied = try_with_capacity(asked_count)?;
        let mut sent = try_with_capacity(asked_count)?;
        let headroom_len = (request.variables().len() + asked_count) as u64 * 2 * ITEM_LEN;
        let mut own_total = None;
        if request.envelope().name == SUM {
            own_total = self.add_terms(&request, copy_share, headroom_len)?;
        } else {
            check_headroom(headroom_len)?;
        }

        let (envelope, variables) = request.into_parts();
        let mut mesh_shares = HashMap::new();
        for (name, variable) in variables {
            let variable = own_total.take_if(|_| name == TOTAL).unwrap_or(variable);
            let mesh_share = cost::mesh_of(&variable).map(|mesh| {
                let split = || Arc::new(share.split_off(cost::mesh_len(mesh)));
                Arc::clone(mesh_shares.entry(mesh.clone()).or_insert_with(split))
            });
            let _share = share.split_off(cost::own_len(&name, &variable));
            self.by_name.insert(
                name,
                Arc::new(Stored {
                    variable,
                    _share,
                    mesh_share,
                }),
            );
        }
        self.stored_len = needs.stored_len;
        for name in &envelope.recv {
            let stored = &self.by_name[name];
            replied.push((name.clone(), stored.variable.clone()));
            sent.push(Arc::clone(stored));
        }
        Ok((Message::from_distinct(envelope.reply(), replied), sent))
    }

    /// Adds the request's variables to `x0`. If the request brings its own, the sum is returned.
    /// Otherwise it is stored, so this must be the last step that can fail.
    fn add_terms(
        &mut self,
        request: &Message,
        copy_share: Share,
        headroom_len: u64,
    ) -> Result<Option<Variable>> {
        let add_to = |total: &mut Variable, start: Option<&Variable>| {
            // Once the values can be written, adding terms that were checked cannot fail.
            let values = total.bytes_mut()?;
            check_headroom(headroom_len)?;
            if let Some(start) = start {
                values.copy_from_slice(start.bytes());
            }
            request
                .variables()
                .iter()
                .try_for_each(|(_, term)| total.add(term))
        };
        if let Some(own) = request.get(TOTAL) {
            if self.can_overwrite_total(own)
                && let Some(old) = self.by_name.get_mut(TOTAL).and_then(Arc::get_mut)
            {
                add_to(&mut old.variable, Some(own))?;
                return Ok(Some(old.variable.clone()));
            }
            let mut total = own.clone();
            add_to(&mut total, None)?;
            return Ok(Some(total));
        }
        let stored = self.by_name.get_mut(TOTAL).ok_or_else(|| unknown(TOTAL))?;
        if let Some(unshared) = Arc::get_mut(stored) {
            add_to(&mut unshared.variable, None)?;
        } else {
            let mut variable = stored.variable.clone();
            add_to(&mut variable, None)?;
            let mesh_share = stored.mesh_share.clone();
            *stored = Arc::new(Stored {
                variable,
                _share: copy_share,
                mesh_share,
            });
        }
        Ok(None)
    }

    /// Whether a sum that starts from `own` can be made in the memory of the `x0` that it replaces.
    fn can_overwrite_total(&self, own: &Variable) -> bool {
        self.by_name.get(TOTAL).is_some_and(|old| {
            Arc::strong_count(old) == 1 && old.variable.description() == own.description()
        })
    }

    fn try_encoding_the_reply(&self, request: &Message, encoder: &mut dyn Encoder) -> Result<()> {
        let mut asked = try_with_capacity(request.envelope().recv.len())?;
        for name in &request.envelope().recv {
            check_headroom(ITEM_LEN)?;
            asked.push((
                name.clone(),
                self.get_after(request, name)?.description().clone(),
            ));
        }
        encoder.start(
            Outline::new(&request.envelope().reply(), &asked)?,
            &mut Pieces::new(),
        )
    }

    /// The variable of that name once `request` has been stored.
    fn get_after<'a>(&'a self, request: &'a Message, name: &str) -> Result<&'a Variable> {
        let stored = || self.by_name.get(name).map(|stored| &stored.variable);
        request
            .get(name)
            .or_else(stored)
            .ok_or_else(|| unknown(name))
    }

    fn stored_len_after(&self, request: &Message) -> u64 {
        let mut len = self.stored_len;
        for (name, new) in request.variables() {
            len += cost::stored_len(name, new);
            len -= self
                .by_name
                .get(name)
                .map_or(0, |old| cost::stored_len(name, &old.variable));
        }
        len
    }
}

fn unknown(name: &str) -> Error {
    Error::from(ErrorKind::UnknownName).in_variable(name)
}
