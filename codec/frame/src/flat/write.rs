//! Builds a FlatBuffer front to back: each object after the one that points at it.

use smallvec::SmallVec;
use varwire_core::memory::try_reserve;
use varwire_core::{Error, Result};

/// Memory is kept for the next buffer only up to this size.
const MAX_KEPT_LEN: usize = 1 << 20;

/// Every field is written as eight bytes, of which those past its end are zero.
const SLACK_LEN: usize = 8;

/// One field of a table.
#[derive(Clone, Copy)]
pub(crate) struct Slot {
    len: usize,
    value: u64,
}

impl Slot {
    pub(crate) const ABSENT: Self = Self { len: 0, value: 0 };
    /// Its object is written later, through its [`Link`].
    pub(crate) const OFFSET: Self = Self { len: 4, value: 0 };

    /// A `u8`, `u32` or `u64`.
    #[inline(always)]
    pub(crate) fn of<T: Into<u64>>(value: T) -> Self {
        Self {
            len: size_of::<T>(),
            value: value.into(),
        }
    }

    #[inline(always)]
    pub(crate) fn when(self, is_present: bool) -> Self {
        if is_present { self } else { Self::ABSENT }
    }
}

/// The place of an offset that is still to be pointed at its object. An absent field has none, and
/// its strings and vectors are not written.
#[derive(Clone, Copy)]
pub(crate) struct Link(Option<usize>);

#[derive(Debug, Default)]
pub(crate) struct Builder {
    /// Zero beyond `len`, so padding needs no writing.
    bytes: Vec<u8>,
    len: usize,
    max_len: u64,
    /// The place of each vtable, under a key made of its fields' sizes.
    vtables: SmallVec<[(u64, usize); 8]>,
}

impl Builder {
    /// Starts a buffer within `max_header_len`, and returns the link to its root.
    #[inline]
    pub(crate) fn begin(&mut self, max_len: u64) -> Result<Link> {
        if self.bytes.len() > MAX_KEPT_LEN {
            (self.bytes, self.len) = (Vec::new(), 0);
        }
        self.bytes[..self.len].fill(0);
        self.vtables.clear();
        (self.len, self.max_len) = (0, max_len);
        self.claim(4, 4, 0).map(|at| Link(Some(at)))
    }

    #[inline]
    pub(crate) fn bytes(&self) -> &[u8] {
        &self.bytes[..self.len]
    }

    /// Writes a table whose field ids are the positions in `slots`.
    #[inline(always)]
    pub(crate) fn table<const N: usize>(
        &mut self,
        link: Link,
        slots: [Slot; N],
    ) -> Result<[Link; N]> {
        // These loops have no branch, so they unroll, and most fields are placed when compiling.
        let (mut starts, mut len, mut key, mut sizes) = ([0; N], 4usize, 0, 0);
        for id in 0..N {
            let size = slots[id].len;
            starts[id] = len + (len.wrapping_neg() & size.saturating_sub(1));
            (len, key, sizes) = (
                starts[id] + size,
                key | (size as u64) << (4 * id),
                sizes | size,
            );
        }
        let vtable = match self.vtables.iter().find(|&&(other, _)| other == key) {
            Some(&(_, vtable)) => vtable,
            None => self.vtable(key, len, starts)?,
        };
        let at = self.object(link, len, if sizes >= 8 { 8 } else { 4 }, 0)?;
        self.put(at, ((at - vtable) as u32).to_le_bytes());
        let (table, mut links) = (&mut self.bytes[at..][..len + SLACK_LEN], [Link(None); N]);
        for id in 0..N {
            table[starts[id]..][..8].copy_from_slice(&slots[id].value.to_le_bytes());
            links[id] = Link((slots[id].len > 0).then_some(at + starts[id]));
        }
        Ok(links)
    }

    #[inline(always)]
    pub(crate) fn string(&mut self, link: Link, text: &str) -> Result<()> {
        if link.0.is_some() {
            let at = self.vector(link, text.len(), text.len() + 1, 4)?;
            self.bytes[at..][..text.len()].copy_from_slice(text.as_bytes());
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn numbers(
        &mut self,
        link: Link,
        numbers: impl ExactSizeIterator<Item = u64>,
    ) -> Result<()> {
        if link.0.is_some() {
            let at = self.vector(link, numbers.len(), 8 * numbers.len(), 8)?;
            numbers
                .enumerate()
                .for_each(|(index, number)| self.put(at + 8 * index, number.to_le_bytes()));
        }
        Ok(())
    }

    /// Writes a vector of the strings or tables that `write` makes of `items`.
    #[inline(always)]
    pub(crate) fn objects<I: ExactSizeIterator>(
        &mut self,
        link: Link,
        items: I,
        mut write: impl FnMut(&mut Self, Link, I::Item) -> Result<()>,
    ) -> Result<()> {
        if link.0.is_some() {
            let at = self.vector(link, items.len(), 4 * items.len(), 4)?;
            for (index, item) in items.enumerate() {
                write(self, Link(Some(at + 4 * index)), item)?;
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn vtable<const N: usize>(
        &mut self,
        key: u64,
        table_len: usize,
        starts: [usize; N],
    ) -> Result<usize> {
        let at = self.claim(4 + 2 * N, 2, 0)?;
        let entries = self.bytes[at..][..4 + 2 * N].as_chunks_mut().0;
        (entries[0], entries[1]) = (
            (4 + 2 * N as u16).to_le_bytes(),
            (table_len as u16).to_le_bytes(),
        );
        for id in 0..N {
            let is_present = key >> (4 * id) & 15 > 0;
            entries[2 + id] = (starts[id] as u16 * u16::from(is_present)).to_le_bytes();
        }
        self.vtables.push((key, at));
        Ok(at)
    }

    /// Returns where the elements go.
    #[inline(always)]
    fn vector(&mut self, link: Link, count: usize, len: usize, alignment: usize) -> Result<usize> {
        let at = self.object(link, 4 + len, alignment, 4)?;
        self.put(at, (count as u32).to_le_bytes());
        Ok(at + 4)
    }

    #[inline(always)]
    fn object(
        &mut self,
        link: Link,
        len: usize,
        alignment: usize,
        lead_len: usize,
    ) -> Result<usize> {
        let at = self.claim(len, alignment, lead_len)?;
        if let Some(place) = link.0 {
            self.put(place, ((at - place) as u32).to_le_bytes());
        }
        Ok(at)
    }

    /// Appends `len` zero bytes, which are aligned after the first `lead_len` of them.
    #[inline(always)]
    fn claim(&mut self, len: usize, alignment: usize, lead_len: usize) -> Result<usize> {
        let at = self.len + ((self.len + lead_len).wrapping_neg() & (alignment - 1));
        if at + len + SLACK_LEN > self.bytes.len() {
            self.grow(at + len)?;
        }
        self.len = at + len;
        Ok(at)
    }

    /// The bytes never grow further than the limit allows, so this is the one place that checks it.
    #[cold]
    fn grow(&mut self, len: usize) -> Result<()> {
        match len as u64 {
            len if len > self.max_len => {
                return Err(Error::over_limit("max_header_len", len, self.max_len));
            }
            len if len > super::MAX_LEN => {
                return Err(Error::unrepresentable("a header holds under 2 GiB"));
            }
            _ => {}
        }
        let new_len = (2 * len as u64)
            .max(256)
            .min(self.max_len.min(super::MAX_LEN)) as usize
            + SLACK_LEN;
        let more = new_len - self.bytes.len();
        try_reserve(&mut self.bytes, more)?;
        self.bytes.resize(new_len, 0);
        Ok(())
    }

    #[inline(always)]
    fn put<const N: usize>(&mut self, at: usize, bytes: [u8; N]) {
        self.bytes[at..at + N].copy_from_slice(&bytes);
    }
}
