//! Decodes a struct that derives [`prost::Message`] from input that is not trusted.
//!
//! Derived code collects each repeated field into a list, however long, and aborts the process if
//! memory runs out. Two bytes of input can become an item of a hundred. So the caller first counts
//! the items of every repeated field with [`Fields`], and checks the counts against the limits.

use prost::Message;
use varwire_core::memory::check_headroom;
use varwire_core::{ErrorKind, Result};

use super::Fields;
use super::wire::invalid;

/// What an integer of a repeated field takes once it is decoded.
pub(crate) const INTEGER_LEN: u64 = size_of::<i64>() as u64;

/// A list grows by doubling, and needs its old memory as well while it does.
const GROWTH_FACTOR: u64 = 3;

/// Decodes `message`, whose repeated fields the caller has found to take `lists_len` bytes once
/// they are decoded. prost gives no offsets, so an error points at the start of the message.
pub(crate) fn decode<M: Message + Default>(message: Fields<'_>, lists_len: u64) -> Result<M> {
    let bytes = message.unread();

    // Strings are copied, and they cannot be longer than the message.
    let decoded_len = lists_len + bytes.len() as u64;
    check_headroom(GROWTH_FACTOR * decoded_len)?;

    M::decode(bytes).map_err(|error| {
        let text = error.to_string();
        let reason = text.trim_start_matches("failed to decode Protobuf message: ");
        invalid(reason).at(message.offset())
    })
}

/// The value of a field that the schema requires. Derived code does not enforce that, so such a
/// field is declared as optional and read through this.
pub(crate) fn required<T>(value: Option<T>, field_name: &'static str) -> Result<T> {
    value.ok_or_else(|| ErrorKind::MissingField(field_name).into())
}
