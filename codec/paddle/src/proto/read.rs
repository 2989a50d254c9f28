//! Reads a protobuf message field by field.
//!
//! Unlike derived code, this reader knows the offset of every field, borrows instead of allocating,
//! and lets its caller check a limit before each item of a repeated field.

use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve};
use varwire_core::{Error, Limits, Result, check_limit};

use super::varint::MORE;
use super::wire::{self, WIRE_TYPE_BITS, WIRE_TYPE_MASK, WireType, invalid};

/// A cursor over the unread fields of a message. Copy it to read them twice.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    unread: &'a [u8],
    /// The offset in the input just past the message. Reading does not move it.
    end: u64,
}

/// One field of a message. Its accessors fail if it has another wire type than theirs.
#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) number: u32,
    /// The offset in the input where the field starts.
    pub(crate) offset: u64,
    value: Value<'a>,
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Varint(u64),
    /// A string, a nested message or packed integers. Only the schema says which.
    Delimited(Fields<'a>),
    /// A wire type that no field of our schemas has.
    Skipped,
}

impl<'a> Fields<'a> {
    /// The fields of a `message` that starts at `offset` in the input.
    #[inline]
    pub(crate) fn new(message: &'a [u8], offset: u64) -> Self {
        Self {
            unread: message,
            end: offset + message.len() as u64,
        }
    }

    /// The offset of the next field in the input.
    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.end - self.unread.len() as u64
    }

    /// The bytes of the fields that have not been read.
    #[inline]
    pub(crate) fn unread(&self) -> &'a [u8] {
        self.unread
    }

    /// The next field, or `None` at the end of the message.
    ///
    /// It is always inlined, so that a field is handed over in registers.
    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<Field<'a>>> {
        if self.unread.is_empty() {
            return Ok(None);
        }
        let offset = self.offset();

        // Most fields have a key of one byte, and then a value or a length of one byte.
        if let [key @ ..MORE, short @ ..MORE, ref rest @ ..] = *self.unread
            && key >> WIRE_TYPE_BITS != 0
        {
            let number = u32::from(key >> WIRE_TYPE_BITS);
            let wire_type = key & WIRE_TYPE_MASK;
            if wire_type == WireType::Varint as u8 {
                self.unread = rest;
                let value = Value::Varint(short.into());
                return Ok(Some(Field::new(number, offset, value)));
            }
            if wire_type == WireType::Delimited as u8
                && let Some((content, rest)) = rest.split_at_checked(short.into())
            {
                self.unread = rest;
                let value = self.delimited_value(content);
                return Ok(Some(Field::new(number, offset, value)));
            }
        }

        let at_field = |error: Error| error.at(offset);
        let key = wire::take_key(&mut self.unread).map_err(at_field)?;
        let value = match key.wire_type {
            WireType::Varint => {
                let integer = wire::take_varint(&mut self.unread).map_err(at_field)?;
                Value::Varint(integer)
            }
            WireType::Delimited => {
                let len = wire::take_varint(&mut self.unread).map_err(at_field)?;
                let Some(content) = wire::take_bytes(&mut self.unread, len) else {
                    return Err(invalid("a field overruns its message").at(offset));
                };
                self.delimited_value(content)
            }
            _ => {
                wire::skip_value(&mut self.unread, key, 0).map_err(at_field)?;
                Value::Skipped
            }
        };
        Ok(Some(Field::new(key.number, offset, value)))
    }

    /// The next field that has this `number`. Other fields are passed over.
    pub(crate) fn next_numbered(&mut self, number: u32) -> Result<Option<Field<'a>>> {
        while let Some(field) = self.next()? {
            if field.number == number {
                return Ok(Some(field));
            }
        }
        Ok(None)
    }

    /// All the values of the repeated integer field `NUMBER`. It is tuned for a message that holds
    /// thousands of them and little else, such as a LoD level.
    pub(crate) fn into_integers<const NUMBER: u32>(mut self) -> Result<Vec<u64>> {
        let mut integers = Vec::new();
        loop {
            self.take_short_integers::<NUMBER>(&mut integers)?;

            // Whatever stopped the fast loop is read the ordinary way.
            let Some(field) = self.next()? else {
                return Ok(integers);
            };
            if field.number == NUMBER {
                field.each_integer(|value| {
                    try_reserve(&mut integers, 1)?;
                    integers.push(value as u64);
                    Ok(())
                })?;
            }
        }
    }

    /// Takes fields for as long as they are the field `NUMBER` with a value of at most three bytes.
    /// That is nearly every field of a LoD level, since Paddle gives each integer its own key.
    #[inline(always)]
    fn take_short_integers<const NUMBER: u32>(&mut self, integers: &mut Vec<u64>) -> Result<()> {
        let expected_key = wire::encode_key(NUMBER, WireType::Varint);
        debug_assert!(expected_key < u64::from(MORE), "the key takes one byte");
        let low_bits = |byte: u8| u64::from(byte & !MORE);

        // A field takes at least two bytes, so no push below has to allocate.
        try_reserve(integers, self.unread.len() / 2)?;

        // The compiler keeps a local slice in registers.
        let mut unread = self.unread;
        while let [key, first, second, third, ..] = *unread
            && key == expected_key as u8
        {
            let value;
            let field_len;
            if first < MORE {
                value = u64::from(first);
                field_len = 2;
            } else if second < MORE {
                value = low_bits(first) | u64::from(second) << 7;
                field_len = 3;
            } else if third < MORE {
                value = low_bits(first) | low_bits(second) << 7 | u64::from(third) << 14;
                field_len = 4;
            } else {
                break;
            }
            integers.push(value);
            unread = &unread[field_len..];
        }
        self.unread = unread;
        Ok(())
    }

    /// The value whose `content` has just been read, and so ends at the current offset.
    #[inline(always)]
    fn delimited_value(&self, content: &'a [u8]) -> Value<'a> {
        Value::Delimited(Self {
            unread: content,
            end: self.offset(),
        })
    }
}

impl<'a> Field<'a> {
    #[inline(always)]
    fn new(number: u32, offset: u64, value: Value<'a>) -> Self {
        Self {
            number,
            offset,
            value,
        }
    }

    /// Whether the value is a single integer.
    pub(crate) fn is_integer(&self) -> bool {
        matches!(self.value, Value::Varint(_))
    }

    #[inline]
    pub(crate) fn uint64(&self) -> Result<u64> {
        match self.value {
            Value::Varint(value) => Ok(value),
            _ => Err(self.wrong_wire_type()),
        }
    }

    #[inline]
    pub(crate) fn int64(&self) -> Result<i64> {
        Ok(self.uint64()? as i64)
    }

    #[inline]
    pub(crate) fn int32(&self) -> Result<i32> {
        let value = self.int64()?;
        i32::try_from(value).map_err(|_| invalid("an int32 is out of range").at(self.offset))
    }

    /// The fields of a nested message.
    #[inline]
    pub(crate) fn message(&self) -> Result<Fields<'a>> {
        match self.value {
            Value::Delimited(fields) => Ok(fields),
            _ => Err(self.wrong_wire_type()),
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Result<&'a [u8]> {
        Ok(self.message()?.unread)
    }

    #[inline]
    pub(crate) fn string(&self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| not_utf8().at(self.offset))
    }

    /// A string that is a name. Fails if it is over the limit, or if there is no memory for a copy
    /// of it and for the thing that it names.
    #[inline(always)]
    pub(crate) fn name(&self, limits: &Limits) -> Result<&'a str> {
        let len = self.bytes()?.len() as u64;
        check_limit!(limits, max_name_len, len)?;
        check_headroom(ITEM_LEN + len)?;
        self.string()
    }

    /// Visits the values in one occurrence of a repeated integer field. That is a single value if
    /// the field is *unpacked*, and a run of varints if it is *packed*. An error of `visit` gets
    /// the offset of the value.
    #[inline(always)]
    pub(crate) fn each_integer(&self, mut visit: impl FnMut(i64) -> Result<()>) -> Result<()> {
        let Value::Delimited(mut packed) = self.value else {
            return visit(self.int64()?).map_err(|error| error.at(self.offset));
        };
        while !packed.unread.is_empty() {
            let offset = packed.offset();
            let value = wire::take_varint(&mut packed.unread).map_err(|error| error.at(offset))?;
            visit(value as i64).map_err(|error| error.at(offset))?;
        }
        Ok(())
    }

    #[cold]
    fn wrong_wire_type(&self) -> Error {
        let number = self.number;
        invalid(format_args!("field {number} has the wrong wire type")).at(self.offset)
    }
}

/// The error for a string field that is not valid text.
#[cold]
pub(crate) fn not_utf8() -> Error {
    invalid("a string is not UTF-8")
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    /// Reads every field, and gives the reason of the first fault.
    fn first_fault(message: &[u8]) -> Option<String> {
        let mut fields = Fields::new(message, 0);
        loop {
            match fields.next() {
                Ok(Some(_)) => {}
                Ok(None) => return None,
                Err(error) => return Some(error.kind().to_string()),
            }
        }
    }

    /// prost's `()` is a message without fields, so it checks syntax and nothing else.
    fn assert_agrees_with_prost(message: &[u8]) {
        let is_valid = <()>::decode(message).is_ok();
        assert_eq!(first_fault(message).is_none(), is_valid, "{message:02x?}");
    }

    #[test]
    fn short_messages_are_valid_exactly_if_prost_says_so() {
        // Every wire type of field 1, the end of group 2, and some short and continued varints.
        const BYTES: [u8; 12] = [8, 9, 10, 11, 12, 13, 14, 20, 0, 1, 0x80, 0xFF];
        for len in 0..=5 {
            for mut digits in 0..BYTES.len().pow(len) {
                let mut message = Vec::new();
                for _ in 0..len {
                    message.push(BYTES[digits % BYTES.len()]);
                    digits /= BYTES.len();
                }
                assert_agrees_with_prost(&message);
            }
        }
    }

    #[test]
    fn groups_nest_as_deep_as_prost_lets_them() {
        const START_GROUP: u8 = 0x0B;
        const END_GROUP: u8 = 0x0C;
        for depth in [1, 99, 100, 101, 100_000] {
            let message = [vec![START_GROUP; depth], vec![END_GROUP; depth]].concat();
            assert_agrees_with_prost(&message);
        }
    }

    #[test]
    fn each_fault_of_syntax_has_its_own_reason() {
        let cases: [(&[u8], &str); 7] = [
            (&[0x08], "invalid varint"),
            (&[0x00, 0], "invalid tag value: 0"),
            (&[0x0E], "invalid wire type value: 6"),
            (
                &[0x80, 0x80, 0x80, 0x80, 0x10],
                "invalid key value: 4294967296",
            ),
            (&[0x0A, 2, 0], "a field overruns its message"),
            (&[0x09, 0, 0, 0, 0, 0, 0, 0], "buffer underflow"),
            (&[0x0B, 0x14], "unexpected end group tag"),
        ];
        for (message, reason) in cases {
            let expected = format!("invalid protobuf: {reason}");
            assert_eq!(first_fault(message), Some(expected));
        }
    }
}
