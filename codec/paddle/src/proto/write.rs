//! Writes a protobuf message in two passes over one description of it: sizes, then bytes.

use prost::encoding::encoded_len_varint;
use smallvec::SmallVec;
use varwire_core::{Buffer, Pieces, Result};

const VARINT: u64 = 0;
const DELIMITED: u64 = 2;

/// A message that can list its fields. It must list the same ones each time.
pub(crate) trait Proto {
    fn fields(&self, sink: &mut impl Sink) -> Result<()>;
}

pub(crate) trait Sink {
    fn integer(&mut self, number: u32, value: u64);
    /// A repeated field, unpacked as proto2 has it.
    fn integers(&mut self, number: u32, values: &[u64]);
    fn bytes(&mut self, number: u32, value: &[u8]);
    /// A bytes field that is shared, not copied, if it is large.
    fn buffer(&mut self, number: u32, value: &Buffer);
    fn message(&mut self, number: u32, fields: impl FnOnce(&mut Self) -> Result<()>) -> Result<()>;
}

/// The size of a message, and of each message inside it in the order of their starts.
#[derive(Default)]
pub(crate) struct Sizes {
    len: u64,
    shared_len: u64,
    nested: SmallVec<[u64; 4]>,
}

impl Sizes {
    #[inline]
    pub(crate) fn of(proto: &impl Proto) -> Result<Self> {
        let mut sizes = Self::default();
        proto.fields(&mut sizes)?;
        Ok(sizes)
    }

    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The part of the length that writing copies.
    #[inline]
    pub(crate) fn merged_len(&self) -> u64 {
        self.len - self.shared_len
    }

    /// Writes the message that was measured.
    #[inline]
    pub(crate) fn write(&self, proto: &impl Proto, out: &mut Pieces) -> Result<()> {
        out.reserve(self.merged_len());
        proto.fields(&mut Writer {
            nested: self.nested.iter(),
            out,
        })
    }
}

impl Sink for Sizes {
    #[inline]
    fn integer(&mut self, number: u32, value: u64) {
        self.len += key_len(number) + encoded_len_varint(value) as u64;
    }

    #[inline]
    fn integers(&mut self, number: u32, values: &[u64]) {
        let values_len: usize = values.iter().map(|&value| encoded_len_varint(value)).sum();
        self.len += key_len(number) * values.len() as u64 + values_len as u64;
    }

    #[inline]
    fn bytes(&mut self, number: u32, value: &[u8]) {
        self.integer(number, value.len() as u64);
        self.len += value.len() as u64;
    }

    fn buffer(&mut self, number: u32, value: &Buffer) {
        self.bytes(number, value);
        self.shared_len += value.len() as u64 - Pieces::merged_len(value.len() as u64);
    }

    #[inline]
    fn message(&mut self, number: u32, fields: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let (slot, start) = (self.nested.len(), self.len);
        self.nested.push(0);
        fields(self)?;
        let len = self.len - start;
        self.nested[slot] = len;
        self.integer(number, len);
        Ok(())
    }
}

struct Writer<'a> {
    nested: std::slice::Iter<'a, u64>,
    out: &'a mut Pieces,
}

impl Writer<'_> {
    #[inline(always)]
    fn key_and_varint(&mut self, number: u32, wire_type: u64, value: u64) {
        let key = u64::from(number) << 3 | wire_type;
        if key < 0x80 && value < 0x80 {
            return self.out.push_copy(&[key as u8, value as u8]);
        }
        let mut field = [0; MAX_FIELD_LEN];
        let len = put_field(&mut field, key, value);
        self.out.push_copy(&field[..len]);
    }
}

impl Sink for Writer<'_> {
    #[inline]
    fn integer(&mut self, number: u32, value: u64) {
        self.key_and_varint(number, VARINT, value);
    }

    #[inline]
    fn integers(&mut self, number: u32, values: &[u64]) {
        const BATCH: usize = 64;
        if values.len() < BATCH {
            return values.iter().for_each(|&value| self.integer(number, value));
        }
        let (key, mut fields) = (u64::from(number) << 3 | VARINT, [0; BATCH * MAX_FIELD_LEN]);
        for batch in values.chunks(BATCH) {
            let mut len = 0;
            for &value in batch {
                len += if key < 0x80 && (1 << 14..1 << 21).contains(&value) {
                    // The usual size of the offsets in a long LoD level.
                    let (a, b, c) = (
                        value as u8 | 0x80,
                        (value >> 7) as u8 | 0x80,
                        (value >> 14) as u8,
                    );
                    fields[len..len + 4].copy_from_slice(&[key as u8, a, b, c]);
                    4
                } else {
                    put_field(&mut fields[len..], key, value)
                };
            }
            self.out.push_copy(&fields[..len]);
        }
    }

    #[inline]
    fn bytes(&mut self, number: u32, value: &[u8]) {
        self.key_and_varint(number, DELIMITED, value.len() as u64);
        self.out.push_copy(value);
    }

    fn buffer(&mut self, number: u32, value: &Buffer) {
        self.key_and_varint(number, DELIMITED, value.len() as u64);
        self.out.push(value);
    }

    #[inline]
    fn message(&mut self, number: u32, fields: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let len = *self.nested.next().expect("the same fields were measured");
        self.key_and_varint(number, DELIMITED, len);
        fields(self)
    }
}

/// A five-byte key and a ten-byte varint.
const MAX_FIELD_LEN: usize = 15;

#[inline(always)]
fn put_field(out: &mut [u8], key: u64, value: u64) -> usize {
    let mut len = 0;
    for mut varint in [key, value] {
        while varint >= 0x80 {
            out[len] = varint as u8 | 0x80;
            (len, varint) = (len + 1, varint >> 7);
        }
        out[len] = varint as u8;
        len += 1;
    }
    len
}

#[inline]
fn key_len(number: u32) -> u64 {
    encoded_len_varint(u64::from(number) << 3) as u64
}
