//! Verifies and reads a FlatBuffer in one pass, in safe code.
//!
//! The `flatbuffers` crate verifies a whole buffer first and then reads it with unsafe accessors.
//! This reader is written by hand because it is hot: for a small message, walking the header twice
//! would be a large part of decoding. It also lets each count be checked against the limits before
//! its elements are visited. Tests hold it to what the crate's verifier accepts and reads.
//!
//! A FlatBuffer has three kinds of object, and each is reached by an offset that counts forward
//! from where the offset itself lies:
//!
//! - A *vector* is a count and then the elements.
//! - A *string* is a vector of bytes and then a zero byte.
//! - A *table* is the distance back to its *vtable* and then its fields. The vtable lists where in
//!   the table each field lies, with 0 for a field that is absent.

use std::cell::Cell;

use varwire_core::{Error, Result};

/// A field of a table, as the place of its entry in the vtable. These are the `VT_` constants of
/// the generated code.
pub(super) type Field = flatbuffers::VOffsetT;

/// The size of an offset, and of the count of a vector.
const WORD_LEN: usize = 4;

/// The size of each entry of a vtable. The first two are its own length and the table's.
const ENTRY_LEN: usize = 2;

/// A FlatBuffer that has not been verified.
pub(super) struct Flat<'a> {
    bytes: &'a [u8],
    /// How many more bytes may be visited. Many offsets can point at one object, so without this a
    /// small header could stand for a huge message. The specification gives the allowance.
    allowance: Cell<usize>,
}

/// A table whose vtable has been verified. Each field is verified when it is read.
#[derive(Clone, Copy)]
pub(super) struct Table<'a> {
    flat: &'a Flat<'a>,
    start: usize,
    vtable: &'a [[u8; ENTRY_LEN]],
}

/// A vector whose elements of `N` bytes lie within the buffer.
struct Vector<'a, const N: usize> {
    /// The position of the first element.
    start: usize,
    elements: &'a [[u8; N]],
}

impl<'a> Flat<'a> {
    #[inline]
    pub(super) fn new(bytes: &'a [u8]) -> Self {
        let allowance = bytes.len().saturating_mul(4).saturating_add(4096);
        Self {
            bytes,
            allowance: Cell::new(allowance),
        }
    }

    /// The table that the buffer's first offset points at.
    #[inline]
    pub(super) fn root(&'a self) -> Result<Table<'a>> {
        self.table(self.follow(0)?)
    }

    /// The bytes of the number at `position`, which must be aligned to its size.
    #[inline(always)]
    fn scalar<const N: usize>(&self, position: usize) -> Result<[u8; N]> {
        if position.is_multiple_of(N)
            && let Some(rest) = self.bytes.get(position..)
            && let Some(&bytes) = rest.first_chunk()
        {
            return Ok(bytes);
        }
        Err(misplaced(position))
    }

    /// Where the offset at `position` points. Whoever reads there checks the bounds.
    #[inline(always)]
    fn follow(&self, position: usize) -> Result<usize> {
        let offset = u32::from_le_bytes(self.scalar(position)?);
        Ok(position.saturating_add(offset as usize))
    }

    /// The `len` bytes at `position`. They are charged to the allowance, with one word for the
    /// offset that led to them.
    #[inline(always)]
    fn visit(&self, position: usize, len: usize) -> Result<&'a [u8]> {
        let Some(bytes) = self.bytes.get(position..position.saturating_add(len)) else {
            return Err(misplaced(position));
        };
        let Some(left) = self.allowance.get().checked_sub(len + WORD_LEN) else {
            return Err(invalid("it uses its objects too many times over"));
        };
        self.allowance.set(left);
        Ok(bytes)
    }

    #[inline(always)]
    fn table(&'a self, start: usize) -> Result<Table<'a>> {
        // The distance is signed. One that leads before the buffer wraps, and is out of bounds.
        let distance = i32::from_le_bytes(self.scalar(start)?);
        let vtable_start = start.wrapping_sub(distance as usize);
        let vtable_len = u16::from_le_bytes(self.scalar(vtable_start)?);
        let (vtable, odd_byte) = self.visit(vtable_start, vtable_len.into())?.as_chunks();
        if vtable.len() < 2 || !odd_byte.is_empty() {
            return Err(invalid("a vtable has an impossible length"));
        }
        Ok(Table {
            flat: self,
            start,
            vtable,
        })
    }

    #[inline(always)]
    fn vector<const N: usize>(&self, position: usize) -> Result<Vector<'a, N>> {
        let count = u32::from_le_bytes(self.scalar(position)?) as usize;
        let start = position + WORD_LEN;
        if count > 0 && !start.is_multiple_of(N) {
            return Err(misplaced(position));
        }
        let (elements, _) = self.visit(start, count.saturating_mul(N))?.as_chunks();
        Ok(Vector { start, elements })
    }

    #[inline(always)]
    fn string(&self, position: usize) -> Result<&'a str> {
        let vector = self.vector::<1>(position)?;
        let bytes = vector.elements.as_flattened();
        if self.bytes.get(vector.start + bytes.len()) != Some(&0) {
            return Err(invalid("a string does not end in a zero byte"));
        }
        str::from_utf8(bytes).map_err(|_| invalid("a string is not UTF-8"))
    }
}

/// An absent string or vector is empty.
impl<'a> Table<'a> {
    #[inline(always)]
    pub(super) fn has(&self, field: Field) -> bool {
        self.position_of(field).is_some()
    }

    #[inline(always)]
    pub(super) fn u8_or(&self, field: Field, default: u8) -> Result<u8> {
        match self.position_of(field) {
            Some(position) => Ok(u8::from_le_bytes(self.flat.scalar(position)?)),
            None => Ok(default),
        }
    }

    #[inline(always)]
    pub(super) fn u32_or(&self, field: Field, default: u32) -> Result<u32> {
        match self.position_of(field) {
            Some(position) => Ok(u32::from_le_bytes(self.flat.scalar(position)?)),
            None => Ok(default),
        }
    }

    #[inline(always)]
    pub(super) fn u64_or(&self, field: Field, default: u64) -> Result<u64> {
        match self.position_of(field) {
            Some(position) => Ok(u64::from_le_bytes(self.flat.scalar(position)?)),
            None => Ok(default),
        }
    }

    #[inline(always)]
    pub(super) fn string(&self, field: Field) -> Result<&'a str> {
        match self.position_of(field) {
            Some(position) => self.flat.string(self.flat.follow(position)?),
            None => Ok(""),
        }
    }

    #[inline(always)]
    pub(super) fn table(&self, field: Field) -> Result<Option<Self>> {
        match self.position_of(field) {
            Some(position) => Ok(Some(self.flat.table(self.flat.follow(position)?)?)),
            None => Ok(None),
        }
    }

    /// The elements of a vector of `u64`s.
    #[inline(always)]
    pub(super) fn numbers(
        &self,
        field: Field,
    ) -> Result<impl ExactSizeIterator<Item = u64> + use<'a>> {
        let elements = self.vector(field)?.elements;
        Ok(elements.iter().map(|&bytes| u64::from_le_bytes(bytes)))
    }

    /// The elements of a vector of strings, each verified when it is reached.
    #[inline(always)]
    pub(super) fn strings(
        &self,
        field: Field,
    ) -> Result<impl ExactSizeIterator<Item = Result<&'a str>> + use<'a>> {
        let flat = self.flat;
        Ok(self.targets(field)?.map(move |target| flat.string(target)))
    }

    /// The elements of a vector of tables, each verified when it is reached.
    #[inline(always)]
    pub(super) fn tables(
        &self,
        field: Field,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        let flat = self.flat;
        Ok(self.targets(field)?.map(
            #[inline(always)]
            move |target| flat.table(target),
        ))
    }

    /// Where each offset in a vector of offsets points.
    #[inline(always)]
    fn targets(&self, field: Field) -> Result<impl ExactSizeIterator<Item = usize> + use<'a>> {
        let Vector { start, elements } = self.vector::<WORD_LEN>(field)?;
        Ok(elements.iter().enumerate().map(move |(index, &offset)| {
            let position = start + index * WORD_LEN;
            position.saturating_add(u32::from_le_bytes(offset) as usize)
        }))
    }

    #[inline(always)]
    fn vector<const N: usize>(&self, field: Field) -> Result<Vector<'a, N>> {
        match self.position_of(field) {
            Some(position) => self.flat.vector(self.flat.follow(position)?),
            None => Ok(Vector {
                start: 0,
                elements: &[],
            }),
        }
    }

    /// Where a field lies in the buffer, unless it is absent.
    #[inline(always)]
    fn position_of(&self, field: Field) -> Option<usize> {
        // A vtable may end early, and the fields beyond its end are absent too.
        let entry = self.vtable.get(usize::from(field) / ENTRY_LEN)?;
        match u16::from_le_bytes(*entry) {
            0 => None,
            offset => Some(self.start + usize::from(offset)),
        }
    }
}

#[cold]
fn misplaced(position: usize) -> Error {
    let reason = format!("the object at its byte {position} is out of bounds or misaligned");
    invalid(&reason)
}

#[cold]
fn invalid(reason: &str) -> Error {
    Error::malformed(format!("the header is not a valid FlatBuffer: {reason}"))
}
