//! The entries of an envelope's metadata that speak of an update, and not of its result.

use varwire_core::{Description, Envelope, Message};

/// How the keys start by which an update in a file names the bases of whole tensors and removals.
pub const BASE_KEY_PREFIX: &str = "varwire.base:";

/// The key by which an update that has no patch says that it is one.
const UPDATE_KEY: &str = "varwire.update";

/// Whether a receiver should take all of this message or none.
pub fn is_update<'a>(
    envelope: &Envelope,
    mut variables: impl Iterator<Item = &'a Description>,
) -> bool {
    envelope.metadata.contains_key(UPDATE_KEY)
        || variables.any(|variable| variable.patch().is_some())
}

/// Makes sure that [`is_update`] holds, even if all the tensors go whole.
pub fn mark_as_update(message: &mut Message) {
    let variables = message.variables().iter();
    if !is_update(
        message.envelope(),
        variables.map(|(_, variable)| variable.description()),
    ) {
        message
            .envelope_mut()
            .metadata
            .insert(UPDATE_KEY.into(), String::new());
    }
}

/// Takes all such entries out of `envelope`.
pub fn forget_marks(envelope: &mut Envelope) {
    let is_mark = |key: &str| key == UPDATE_KEY || key.starts_with(BASE_KEY_PREFIX);
    envelope.metadata.retain(|key, _| !is_mark(key));
}
