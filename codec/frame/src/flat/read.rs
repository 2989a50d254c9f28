//! Verifies and reads a FlatBuffer: bounds, alignment, terminators, UTF-8, and how far it expands.

use std::cell::Cell;

use varwire_core::{Error, Result};

pub(crate) struct Flat<'a> {
    bytes: &'a [u8],
    /// Several offsets can point at one object, so each visit is charged against this.
    allowance: Cell<usize>,
}

#[derive(Clone, Copy)]
pub(crate) struct Table<'a> {
    flat: &'a Flat<'a>,
    at: usize,
    /// The offset of each field in the table, by id; 0 if it is absent.
    fields: &'a [[u8; 2]],
}

impl<'a> Flat<'a> {
    #[inline]
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self {
            bytes,
            allowance: Cell::new(bytes.len().saturating_mul(4).saturating_add(4096)),
        }
    }

    #[inline]
    pub(crate) fn root(&'a self) -> Result<Table<'a>> {
        self.table(self.follow(0)?)
    }

    #[inline(always)]
    fn scalar<const N: usize>(&self, at: usize) -> Result<[u8; N]> {
        match self.bytes.get(at..).and_then(<[u8]>::first_chunk) {
            Some(&bytes) if at.is_multiple_of(N) => Ok(bytes),
            _ => Err(misplaced(at)),
        }
    }

    #[inline(always)]
    fn follow(&self, at: usize) -> Result<usize> {
        Ok(at.saturating_add(u32::from_le_bytes(self.scalar(at)?) as usize))
    }

    #[inline(always)]
    fn visit(&self, at: usize, len: usize) -> Result<&'a [u8]> {
        let left = self.allowance.get().checked_sub(len.saturating_add(4));
        let bytes = self
            .bytes
            .get(at..at.saturating_add(len))
            .ok_or_else(|| misplaced(at))?;
        self.allowance
            .set(left.ok_or_else(|| invalid("it uses its objects too many times over"))?);
        Ok(bytes)
    }

    #[inline(always)]
    fn table(&'a self, at: usize) -> Result<Table<'a>> {
        let vtable = at.wrapping_sub(i32::from_le_bytes(self.scalar(at)?) as usize);
        match self
            .visit(vtable, u16::from_le_bytes(self.scalar(vtable)?).into())?
            .as_chunks()
        {
            ([_vtable_len, _table_len, fields @ ..], []) => Ok(Table {
                flat: self,
                at,
                fields,
            }),
            _ => Err(invalid("a vtable has an impossible length")),
        }
    }

    /// Where a vector's elements start, and their bytes.
    #[inline(always)]
    fn vector<const N: usize>(&self, at: usize) -> Result<(usize, &'a [[u8; N]])> {
        let count = u32::from_le_bytes(self.scalar(at)?) as usize;
        if count > 0 && !(at + 4).is_multiple_of(N) {
            return Err(misplaced(at));
        }
        Ok((
            at + 4,
            self.visit(at + 4, count.saturating_mul(N))?.as_chunks().0,
        ))
    }

    #[inline(always)]
    fn string(&self, at: usize) -> Result<&'a str> {
        let (start, bytes) = self.vector::<1>(at)?;
        if self.bytes.get(start + bytes.len()) != Some(&0) {
            return Err(invalid("a string does not end in a zero byte"));
        }
        str::from_utf8(bytes.as_flattened()).map_err(|_| invalid("a string is not UTF-8"))
    }
}

/// Each method takes a field's id. An absent string or vector is empty.
impl<'a> Table<'a> {
    #[inline(always)]
    pub(crate) fn has(&self, id: usize) -> bool {
        self.place(id).is_some()
    }

    #[inline(always)]
    pub(crate) fn u8(&self, id: usize, default: u8) -> Result<u8> {
        let Some(at) = self.place(id) else {
            return Ok(default);
        };
        self.flat.scalar(at).map(u8::from_le_bytes)
    }

    #[inline(always)]
    pub(crate) fn u32(&self, id: usize) -> Result<u32> {
        let Some(at) = self.place(id) else {
            return Ok(0);
        };
        self.flat.scalar(at).map(u32::from_le_bytes)
    }

    #[inline(always)]
    pub(crate) fn u64(&self, id: usize) -> Result<Option<u64>> {
        let Some(at) = self.place(id) else {
            return Ok(None);
        };
        Ok(Some(u64::from_le_bytes(self.flat.scalar(at)?)))
    }

    #[inline(always)]
    pub(crate) fn string(&self, id: usize) -> Result<&'a str> {
        let Some(at) = self.place(id) else {
            return Ok("");
        };
        self.flat.string(self.flat.follow(at)?)
    }

    #[inline(always)]
    pub(crate) fn table(&self, id: usize) -> Result<Option<Self>> {
        let Some(at) = self.place(id) else {
            return Ok(None);
        };
        self.flat.table(self.flat.follow(at)?).map(Some)
    }

    #[inline(always)]
    pub(crate) fn numbers(
        &self,
        id: usize,
    ) -> Result<impl ExactSizeIterator<Item = u64> + use<'a>> {
        Ok(self
            .vector(id)?
            .1
            .iter()
            .map(|&number| u64::from_le_bytes(number)))
    }

    #[inline(always)]
    pub(crate) fn strings(
        &self,
        id: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<&'a str>> + use<'a>> {
        let flat = self.flat;
        Ok(self.targets(id)?.map(move |at| flat.string(at)))
    }

    #[inline(always)]
    pub(crate) fn tables(
        &self,
        id: usize,
    ) -> Result<impl ExactSizeIterator<Item = Result<Self>> + use<'a>> {
        let flat = self.flat;
        Ok(self.targets(id)?.map(
            #[inline(always)]
            move |at| flat.table(at),
        ))
    }

    #[inline(always)]
    fn targets(&self, id: usize) -> Result<impl ExactSizeIterator<Item = usize> + use<'a>> {
        let (start, offsets) = self.vector(id)?;
        let offsets = offsets
            .iter()
            .map(|&offset| u32::from_le_bytes(offset) as usize);
        Ok(offsets
            .enumerate()
            .map(move |(index, offset)| offset.saturating_add(start + 4 * index)))
    }

    #[inline(always)]
    fn vector<const N: usize>(&self, id: usize) -> Result<(usize, &'a [[u8; N]])> {
        let Some(at) = self.place(id) else {
            return Ok((0, &[]));
        };
        self.flat.vector(self.flat.follow(at)?)
    }

    #[inline(always)]
    fn place(&self, id: usize) -> Option<usize> {
        let offset = u16::from_le_bytes(*self.fields.get(id)?);
        (offset > 0).then(|| self.at + usize::from(offset))
    }
}

#[cold]
fn misplaced(at: usize) -> Error {
    invalid(&format!(
        "the object at its byte {at} is out of bounds or misaligned"
    ))
}

#[cold]
fn invalid(reason: &str) -> Error {
    Error::malformed(format_args!(
        "the header is not a valid FlatBuffer: {reason}"
    ))
}
