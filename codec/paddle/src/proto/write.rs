//! Writes a protobuf message straight from the values that it describes.
//!
//! Derived code would need a struct that owns a copy of every name, LoD offset and row id. Here a
//! message only lists its fields to a [`Sink`], and does so twice, because a nested message starts
//! with its own length. The first pass measures, and the second writes.

use smallvec::SmallVec;
use varwire_core::{Buffer, Pieces, Result};

use super::varint::{self, MORE};
use super::wire::{WireType, encode_key};

/// The most bytes that a key and a varint take. A key has 32 bits, which take five bytes.
const MAX_FIELD_LEN: usize = 5 + varint::MAX_LEN;

/// A message that can list its fields. It must list the same ones each time.
pub(crate) trait WriteFields {
    fn write_fields(&self, sink: &mut impl Sink) -> Result<()>;
}

/// Takes the fields of a message in order, each with its field number.
pub(crate) trait Sink {
    /// An integer or an enum. A negative number is cast to `u64` first, as protobuf has it.
    fn integer(&mut self, number: u32, value: u64);

    /// A repeated integer field. It is *unpacked*, as Paddle writes it: each value has its own key.
    fn integers(&mut self, number: u32, values: &[u64]);

    /// A string or bytes field, which is copied.
    fn bytes(&mut self, number: u32, value: &[u8]);

    /// A bytes field that is shared, not copied, if it is large.
    fn buffer(&mut self, number: u32, value: &Buffer);

    /// A nested message, whose own fields are those that `fields` lists.
    fn message(&mut self, number: u32, fields: impl FnOnce(&mut Self) -> Result<()>) -> Result<()>;
}

/// The lengths of a message and of the messages nested in it. It is the sink of the first pass.
#[derive(Default)]
pub(crate) struct Sizes {
    len: u64,
    /// The part of `len` that is in large buffers, which the output will share.
    shared_len: u64,
    /// The length of each nested message, in the order of their starts.
    nested_lens: SmallVec<[u64; 4]>,
}

impl Sizes {
    /// Measures `message`. Fails if it cannot list its fields.
    #[inline]
    pub(crate) fn of(message: &impl WriteFields) -> Result<Self> {
        let mut sizes = Self::default();
        message.write_fields(&mut sizes)?;
        Ok(sizes)
    }

    /// The length of the encoded message.
    #[inline]
    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// The part of the length that writing copies.
    #[inline]
    pub(crate) fn merged_len(&self) -> u64 {
        self.len - self.shared_len
    }

    /// Writes the `message` that was measured.
    #[inline]
    pub(crate) fn write(&self, message: &impl WriteFields, out: &mut Pieces) -> Result<()> {
        out.reserve(self.merged_len());
        let mut writer = Writer {
            nested_lens: self.nested_lens.iter(),
            out,
        };
        message.write_fields(&mut writer)
    }
}

impl Sink for Sizes {
    #[inline]
    fn integer(&mut self, number: u32, value: u64) {
        self.len += key_len(number) + varint::encoded_len(value);
    }

    #[inline]
    fn integers(&mut self, number: u32, values: &[u64]) {
        let keys_len = key_len(number) * values.len() as u64;
        let values_len: u64 = values.iter().map(|&value| varint::encoded_len(value)).sum();
        self.len += keys_len + values_len;
    }

    #[inline]
    fn bytes(&mut self, number: u32, value: &[u8]) {
        // The key and the length take as much as an integer field would.
        self.integer(number, value.len() as u64);
        self.len += value.len() as u64;
    }

    fn buffer(&mut self, number: u32, value: &Buffer) {
        self.bytes(number, value);
        let len = value.len() as u64;
        self.shared_len += len - Pieces::merged_len(len);
    }

    #[inline]
    fn message(&mut self, number: u32, fields: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        // The writer needs this length before those of the messages inside, so it gets its slot
        // before they do.
        let slot = self.nested_lens.len();
        let len_before = self.len;
        self.nested_lens.push(0);

        fields(self)?;
        let nested_len = self.len - len_before;
        self.nested_lens[slot] = nested_len;

        // The key and the length take as much as an integer field would.
        self.integer(number, nested_len);
        Ok(())
    }
}

/// The sink of the second pass.
struct Writer<'a> {
    /// The lengths of the nested messages that have yet to start.
    nested_lens: std::slice::Iter<'a, u64>,
    out: &'a mut Pieces,
}

impl Writer<'_> {
    /// Writes a whole integer field, or the key and the length of a delimited one.
    #[inline(always)]
    fn key_and_varint(&mut self, number: u32, wire_type: WireType, value: u64) {
        let key = encode_key(number, wire_type);

        // Most take a byte each, and a copy of fixed length needs no call to `memcpy`.
        if key < u64::from(MORE) && value < u64::from(MORE) {
            self.out.push_copy(&[key as u8, value as u8]);
            return;
        }

        let mut field = [0; MAX_FIELD_LEN];
        let len = put_field(&mut field, key, value);
        self.out.push_copy(&field[..len]);
    }
}

impl Sink for Writer<'_> {
    #[inline(always)]
    fn integer(&mut self, number: u32, value: u64) {
        self.key_and_varint(number, WireType::Varint, value);
    }

    #[inline]
    fn integers(&mut self, number: u32, values: &[u64]) {
        /// A long list is encoded on the stack, and appended this many values at a time.
        const BATCH_COUNT: usize = 64;

        if values.len() < BATCH_COUNT {
            for &value in values {
                self.integer(number, value);
            }
            return;
        }

        let key = encode_key(number, WireType::Varint);
        let mut encoded = [0; BATCH_COUNT * MAX_FIELD_LEN];
        for batch in values.chunks(BATCH_COUNT) {
            let mut len = 0;
            for &value in batch {
                // Most offsets of a long LoD level take three bytes, so that case has no loop.
                let takes_three_bytes = (1 << 14..1 << 21).contains(&value);
                if key < u64::from(MORE) && takes_three_bytes {
                    let low = value as u8 | MORE;
                    let middle = (value >> 7) as u8 | MORE;
                    let high = (value >> 14) as u8;
                    encoded[len..len + 4].copy_from_slice(&[key as u8, low, middle, high]);
                    len += 4;
                } else {
                    len += put_field(&mut encoded[len..], key, value);
                }
            }
            self.out.push_copy(&encoded[..len]);
        }
    }

    #[inline(always)]
    fn bytes(&mut self, number: u32, value: &[u8]) {
        self.key_and_varint(number, WireType::Delimited, value.len() as u64);
        self.out.push_copy(value);
    }

    fn buffer(&mut self, number: u32, value: &Buffer) {
        self.key_and_varint(number, WireType::Delimited, value.len() as u64);
        self.out.push(value);
    }

    #[inline]
    fn message(&mut self, number: u32, fields: impl FnOnce(&mut Self) -> Result<()>) -> Result<()> {
        let nested_len = self.nested_lens.next();
        let nested_len = *nested_len.expect("the same fields were measured");
        self.key_and_varint(number, WireType::Delimited, nested_len);
        fields(self)
    }
}

/// Writes two varints at the start of `out`, and returns their length.
#[inline(always)]
fn put_field(out: &mut [u8], key: u64, value: u64) -> usize {
    let key_end = varint::put(key, out, 0);
    varint::put(value, out, key_end)
}

/// The length of the key of the field `number`, which is the same for every wire type.
#[inline]
fn key_len(number: u32) -> u64 {
    varint::encoded_len(encode_key(number, WireType::Varint))
}
