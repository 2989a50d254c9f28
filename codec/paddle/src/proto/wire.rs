//! The syntax of a protobuf field.
//!
//! A field is a *key* and then a value. The key is a varint that holds the field's number, and in
//! its low three bits the *wire type*, which says how to find the end of the value.
//!
//! The functions that read take bytes from the front of a slice. Their errors have no offset yet.

use std::fmt;

use varwire_core::{Error, Result};

use super::varint;

/// The low bits of a key that hold its wire type.
pub(super) const WIRE_TYPE_BITS: u32 = 3;
pub(super) const WIRE_TYPE_MASK: u8 = (1 << WIRE_TYPE_BITS) - 1;

/// Skipping a group recurses, so the nesting is bounded, as it is in protobuf's own parsers.
const MAX_GROUP_DEPTH: u32 = 100;

/// How the value of a field is laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum WireType {
    /// An integer, an enum or a bool.
    Varint = 0,
    /// Eight bytes.
    Fixed64 = 1,
    /// A varint length and that many bytes: a string, a nested message or packed integers.
    Delimited = 2,
    /// Starts a group, an obsolete form of nested message.
    StartGroup = 3,
    /// Ends the group that has the same field number.
    EndGroup = 4,
    /// Four bytes.
    Fixed32 = 5,
}

/// What starts a field.
#[derive(Clone, Copy)]
pub(super) struct Key {
    pub(super) number: u32,
    pub(super) wire_type: WireType,
}

/// The varint that starts the field `number`.
#[inline(always)]
pub(super) fn encode_key(number: u32, wire_type: WireType) -> u64 {
    u64::from(number) << WIRE_TYPE_BITS | wire_type as u64
}

#[inline(always)]
pub(super) fn take_key(bytes: &mut &[u8]) -> Result<Key> {
    let key = take_varint(bytes)?;
    if key > u64::from(u32::MAX) {
        return Err(invalid(format_args!("invalid key value: {key}")));
    }

    let wire_type = match key as u8 & WIRE_TYPE_MASK {
        0 => WireType::Varint,
        1 => WireType::Fixed64,
        2 => WireType::Delimited,
        3 => WireType::StartGroup,
        4 => WireType::EndGroup,
        5 => WireType::Fixed32,
        other => return Err(invalid(format_args!("invalid wire type value: {other}"))),
    };
    let number = key as u32 >> WIRE_TYPE_BITS;
    if number == 0 {
        return Err(invalid("invalid tag value: 0"));
    }
    Ok(Key { number, wire_type })
}

#[inline]
pub(super) fn take_varint(bytes: &mut &[u8]) -> Result<u64> {
    varint::take(bytes).ok_or_else(|| invalid("invalid varint"))
}

/// Takes the next `len` bytes, if there are that many.
#[inline]
pub(super) fn take_bytes<'a>(bytes: &mut &'a [u8], len: u64) -> Option<&'a [u8]> {
    let len = usize::try_from(len).ok()?;
    bytes.split_off(..len)
}

/// Passes over the value that follows `key`, in a field that lies within `group_depth` groups.
pub(super) fn skip_value(bytes: &mut &[u8], key: Key, group_depth: u32) -> Result<()> {
    if group_depth == MAX_GROUP_DEPTH {
        return Err(invalid("recursion limit reached"));
    }
    match key.wire_type {
        WireType::Varint => {
            take_varint(bytes)?;
            Ok(())
        }
        WireType::Fixed32 => skip_bytes(bytes, 4),
        WireType::Fixed64 => skip_bytes(bytes, 8),
        WireType::Delimited => {
            let len = take_varint(bytes)?;
            skip_bytes(bytes, len)
        }
        WireType::StartGroup => skip_group(bytes, key.number, group_depth + 1),
        WireType::EndGroup => Err(unexpected_group_end()),
    }
}

/// Passes over the fields of the group `number`, and over the key that ends it.
fn skip_group(bytes: &mut &[u8], number: u32, group_depth: u32) -> Result<()> {
    let mut key = take_key(bytes)?;
    while key.wire_type != WireType::EndGroup {
        skip_value(bytes, key, group_depth)?;
        key = take_key(bytes)?;
    }
    if key.number != number {
        return Err(unexpected_group_end());
    }
    Ok(())
}

fn skip_bytes(bytes: &mut &[u8], len: u64) -> Result<()> {
    if take_bytes(bytes, len).is_none() {
        return Err(invalid("buffer underflow"));
    }
    Ok(())
}

fn unexpected_group_end() -> Error {
    invalid("unexpected end group tag")
}

/// The error for bytes that are not protobuf, or not of the expected schema.
#[cold]
pub(super) fn invalid(reason: impl fmt::Display) -> Error {
    Error::malformed(format_args!("invalid protobuf: {reason}"))
}
