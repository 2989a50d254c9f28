//! A checked cursor over a protobuf message that knows its place in the input.

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use varwire_core::memory::try_reserve;
use varwire_core::{Error, Result};

/// The unread fields of a message.
#[derive(Clone, Copy)]
pub(crate) struct Fields<'a> {
    rest: &'a [u8],
    /// The offset of the end of `rest`.
    end: u64,
}

#[derive(Clone, Copy)]
pub(crate) struct Field<'a> {
    pub(crate) number: u32,
    pub(crate) offset: u64,
    value: Value<'a>,
}

#[derive(Clone, Copy)]
enum Value<'a> {
    Varint(u64),
    Delimited(Fields<'a>),
    Other,
}

impl<'a> Fields<'a> {
    #[inline]
    pub(crate) fn new(message: &'a [u8], offset: u64) -> Self {
        Self {
            rest: message,
            end: offset + message.len() as u64,
        }
    }

    #[inline]
    pub(crate) fn offset(&self) -> u64 {
        self.end - self.rest.len() as u64
    }

    #[inline(always)]
    pub(crate) fn next(&mut self) -> Result<Option<Field<'a>>> {
        if self.rest.is_empty() {
            return Ok(None);
        }
        let offset = self.offset();
        let fault = |error| invalid(error, offset);
        // Most fields have a one-byte key, and a one-byte value or length.
        if let [key @ 8..0x80, short @ ..0x80, ref rest @ ..] = *self.rest {
            let number = u32::from(key >> 3);
            if key & 7 == WireType::Varint as u8 {
                self.rest = rest;
                return Ok(Some(Field {
                    number,
                    offset,
                    value: Value::Varint(short.into()),
                }));
            }
            if key & 7 == WireType::LengthDelimited as u8
                && let Some((inner, rest)) = rest.split_at_checked(short.into())
            {
                self.rest = rest;
                let value = Value::Delimited(Self {
                    rest: inner,
                    end: self.offset(),
                });
                return Ok(Some(Field {
                    number,
                    offset,
                    value,
                }));
            }
        }
        let (number, wire_type) = decode_key(&mut self.rest).map_err(fault)?;
        let value = match wire_type {
            WireType::Varint => Value::Varint(decode_varint(&mut self.rest).map_err(fault)?),
            WireType::LengthDelimited => {
                let len = decode_varint(&mut self.rest).map_err(fault)?;
                let inner = usize::try_from(len)
                    .ok()
                    .and_then(|len| self.rest.split_off(..len));
                let rest = inner.ok_or_else(|| invalid("a field overruns its message", offset))?;
                Value::Delimited(Self {
                    rest,
                    end: self.offset(),
                })
            }
            _ => {
                let context = DecodeContext::default();
                skip_field(wire_type, number, &mut self.rest, context).map_err(fault)?;
                Value::Other
            }
        };
        Ok(Some(Field {
            number,
            offset,
            value,
        }))
    }

    /// The repeated integer field 1 of a message that holds little else, such as a LoD level.
    pub(crate) fn into_integers(mut self) -> Result<Vec<u64>> {
        let mut integers = Vec::new();
        loop {
            try_reserve(&mut integers, self.rest.len() / 2)?;
            // Paddle writes them unpacked, and most take three bytes or fewer.
            let mut rest = self.rest;
            while let [0x08, a, b, c, ..] = *rest {
                let (a, b, c) = (u64::from(a), u64::from(b), u64::from(c));
                let (value, len) = match () {
                    () if a < 0x80 => (a, 2),
                    () if b < 0x80 => (a & 0x7F | b << 7, 3),
                    () if c < 0x80 => (a & 0x7F | (b & 0x7F) << 7 | c << 14, 4),
                    () => break,
                };
                integers.push(value);
                rest = &rest[len..];
            }
            self.rest = rest;
            match self.next()? {
                None => return Ok(integers),
                Some(field) if field.number == 1 => field.each_integer(|value| {
                    try_reserve(&mut integers, 1)?;
                    integers.push(value as u64);
                    Ok(())
                })?,
                Some(_) => {}
            }
        }
    }
}

impl<'a> Field<'a> {
    #[inline]
    pub(crate) fn int64(&self) -> Result<i64> {
        match self.value {
            Value::Varint(value) => Ok(value as i64),
            _ => Err(self.wrong_type()),
        }
    }

    #[inline]
    pub(crate) fn int32(&self) -> Result<i32> {
        i32::try_from(self.int64()?).map_err(|_| invalid("an int32 is out of range", self.offset))
    }

    #[inline]
    pub(crate) fn message(&self) -> Result<Fields<'a>> {
        match self.value {
            Value::Delimited(fields) => Ok(fields),
            _ => Err(self.wrong_type()),
        }
    }

    #[inline]
    pub(crate) fn bytes(&self) -> Result<&'a [u8]> {
        Ok(self.message()?.rest)
    }

    #[inline]
    pub(crate) fn string(&self) -> Result<&'a str> {
        str::from_utf8(self.bytes()?).map_err(|_| invalid("a string is not UTF-8", self.offset))
    }

    /// Visits the values of one occurrence of a repeated integer field, packed or not.
    #[inline]
    pub(crate) fn each_integer(&self, mut visit: impl FnMut(i64) -> Result<()>) -> Result<()> {
        let Value::Delimited(mut packed) = self.value else {
            return visit(self.int64()?).map_err(|error| error.at(self.offset));
        };
        while !packed.rest.is_empty() {
            let offset = packed.offset();
            let value = decode_varint(&mut packed.rest).map_err(|error| invalid(error, offset))?;
            visit(value as i64).map_err(|error| error.at(offset))?;
        }
        Ok(())
    }

    #[cold]
    fn wrong_type(&self) -> Error {
        invalid(
            format_args!("field {} has the wrong wire type", self.number),
            self.offset,
        )
    }
}

#[cold]
fn invalid(reason: impl ToString, offset: u64) -> Error {
    let reason = reason.to_string();
    let reason = reason.trim_start_matches("failed to decode Protobuf message: ");
    Error::malformed(format_args!("invalid protobuf: {reason}")).at(offset)
}
