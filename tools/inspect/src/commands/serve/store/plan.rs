//! Checks a request against the stored variables, and decides all that it will do to them.

use varwire::memory::{ITEM_LEN, check_headroom, try_with_capacity};
use varwire::{
    Description, Encoder, Error, ErrorKind, Message, Name, Outline, Pieces, Result, Variable,
};

use super::answer::Refusal;
use super::cost;
use super::variables::{Change, Sum, TOTAL_NAME, Variables};

/// The name of the message that adds its variables to the total.
const SUM_MESSAGE_NAME: &str = "sum";

/// A request that is known to be good, and the memory that it needs beyond its own.
///
/// It borrows the variables, so they cannot change before [`confirm`](Self::confirm).
pub struct Plan<'a> {
    request: &'a Message,
    /// The variables that the reply will carry.
    asked: Vec<(&'a Name, &'a Description)>,
    change: Change,
    /// The memory for encoding and sending the reply.
    pub reply_len: u64,
    /// The memory for a sum that cannot be made in place.
    pub copy_len: u64,
}

impl<'a> Plan<'a> {
    /// Fails if the request is at fault.
    pub fn new(
        request: &'a Message,
        variables: &'a Variables,
        max_stored_len: u64,
    ) -> Result<Self, Refusal> {
        let envelope = request.envelope();
        if envelope.is_reply || envelope.error.is_some() {
            return Err(Refusal::bad_request("a reply was sent as a request"));
        }

        // Storing it would put its coded bytes in the place of the tensor.
        if request
            .variables()
            .iter()
            .any(|(_, variable)| variable.patch().is_some())
        {
            return Err(Refusal::bad_request("this server does not take patches"));
        }

        let stored_len = stored_len_after(request, variables);
        if stored_len > max_stored_len {
            return Err(Refusal::bad_request(&format!(
                "the server would hold {stored_len} bytes, over its cap of {max_stored_len}"
            )));
        }

        let mut sum = None;
        let mut copy_len = 0;
        if envelope.name == SUM_MESSAGE_NAME {
            let total = get_after(request, variables, TOTAL_NAME)?;
            check_terms(request, total)?;
            let chosen = choose_sum(request, variables);
            if chosen.makes_a_copy() {
                copy_len = cost::own_len(TOTAL_NAME, total);
            }
            sum = Some(chosen);
        }

        let mut asked = try_with_capacity(envelope.recv.len())?;
        for name in &envelope.recv {
            let variable = get_after(request, variables, name)?;
            asked.push((name, variable.description()));
        }

        Ok(Self {
            request,
            change: Change { stored_len, sum },
            reply_len: cost::reply_len(&asked),
            copy_len,
            asked,
        })
    }

    /// Gives the change to make, unless `encoder` would refuse the reply.
    ///
    /// This last check is apart from the others since it takes memory. Call it once
    /// [`reply_len`](Self::reply_len) bytes have been granted.
    pub fn confirm(self, encoder: &mut dyn Encoder) -> Result<Change> {
        let mut descriptions = try_with_capacity(self.asked.len())?;
        for (name, description) in self.asked {
            check_headroom(ITEM_LEN)?;
            descriptions.push((name.clone(), description.clone()));
        }

        // An encoder makes its checks when it starts a message, so no values need to be encoded.
        let envelope = self.request.envelope().reply();
        let outline = Outline::new(&envelope, &descriptions)?;
        encoder.start(outline, &mut Pieces::new())?;
        Ok(self.change)
    }
}

/// What the variables count against the cap once `request` has been stored.
fn stored_len_after(request: &Message, variables: &Variables) -> u64 {
    let mut len = variables.stored_len();
    for (name, new) in request.variables() {
        len += cost::stored_len(name, new);
        if let Some(replaced) = variables.get(name) {
            len -= cost::stored_len(name, replaced);
        }
    }
    len
}

/// The variable that has `name` once `request` has been stored. Fails if none has.
fn get_after<'a>(
    request: &'a Message,
    variables: &'a Variables,
    name: &str,
) -> Result<&'a Variable> {
    match request.get(name).or_else(|| variables.get(name)) {
        Some(variable) => Ok(variable),
        None => Err(Error::from(ErrorKind::UnknownName).in_variable(name)),
    }
}

/// Fails unless each variable of `request` can be added to `total`.
fn check_terms(request: &Message, total: &Variable) -> Result<()> {
    for (name, term) in request.variables() {
        total
            .check_add(term)
            .map_err(|error| error.in_variable(name))?;
    }
    Ok(())
}

/// Chooses where to make a sum: in the memory of the stored total, if that can be had.
fn choose_sum(request: &Message, variables: &Variables) -> Sum {
    let writable_total = variables.get_if_not_being_sent(TOTAL_NAME);
    match (request.get(TOTAL_NAME), writable_total) {
        (None, Some(_)) => Sum::InStored,
        (None, None) => Sum::InCopyOfStored,
        (Some(new), Some(old)) if new.description() == old.description() => Sum::OverReplaced,
        (Some(_), _) => Sum::InCopyOfReceived,
    }
}
