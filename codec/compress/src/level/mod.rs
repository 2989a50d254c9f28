//! One level of a symbol stream, and the memory that the kernels encode and decode it in.
//!
//! A *symbol* is a byte. A level gives each of its symbols a *code* of 1 to 4 bits. Every code but
//! the highest stands for one frequent symbol. The highest is the *escape*, which says that the
//! symbol is found in the next level. With codes of two bits, and the table `a b c`:
//!
//! ```text
//! symbols   a b x a c y a
//! codes     0 1 3 0 2 3 0
//! escaped       x     y
//! ```
//!
//! The codes are packed into *planes*, as [`grid`] describes. See "Symbol streams" in
//! `format-spec/codecs.md`.

mod block;
mod grid;
mod table;

pub(crate) use block::{Block, MAX_SYMBOL_COUNT};
pub(crate) use grid::{HIGH_BIT_PLANE, MAX_COLUMN_COUNT, ROW_COUNT, Row, column_count};
pub(crate) use table::{SLOT_COUNT, Table, slot_of};

use crate::cursor::{ReadResult, Source};

/// The size of the longest codes.
pub(crate) const MAX_CODE_BITS: u8 = 4;

const WRONG_ESCAPES: &str = "a stream's count of escapes is wrong";

/// A level that has been parsed from a payload, and whose codes are still packed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Level<'a> {
    /// The size of a code, which is `w` in the specification.
    pub(crate) code_bits: u8,
    /// The symbol of each code. The entries from the escape on are unused.
    pub(crate) symbols: [u8; 16],
    /// How many codes there are.
    pub(crate) count: usize,
    /// How many of the codes the payload claims to be escapes.
    pub(crate) escape_count: usize,
    /// The planes, and all that follows them in the payload. A vector kernel may read on into that,
    /// and ignores what it finds there.
    planes: &'a [u8],
}

/// The codes of one row as a vector kernel wants them: `byte >> shift & escape` of each byte.
#[cfg(target_arch = "x86_64")]
pub(crate) struct PackedRow<'a, const N: usize> {
    /// The bytes, in vectors of `N`. The last vector may run past the end of the row.
    pub(crate) vectors: &'a [[u8; N]],
    pub(crate) shift: u8,
    /// The escape code. All its bits are set, so it is also the mask of a code.
    pub(crate) escape: u8,
}

/// The highest code of this size.
#[inline(always)]
pub(crate) const fn escape_code(code_bits: u8) -> u8 {
    (1 << code_bits) - 1
}

impl<'a> Level<'a> {
    /// Parses a level of `count` codes, whose mode byte has been read already.
    pub(crate) fn parse(source: &mut Source<'a>, code_bits: u8, count: usize) -> ReadResult<Self> {
        debug_assert!((1..=MAX_CODE_BITS).contains(&code_bits));
        debug_assert!((1..=MAX_SYMBOL_COUNT).contains(&count));

        let table_len = usize::from(escape_code(code_bits));
        let mut symbols = [0; 16];
        symbols[..table_len].copy_from_slice(source.take(table_len)?);
        let escape_count = usize::from(u16::from_le_bytes(source.array()?));

        // There is a plane for each bit of a code.
        let planes = source.rest();
        source.take(usize::from(code_bits) * column_count(count))?;

        if escape_count > count {
            return Err(WRONG_ESCAPES);
        }
        Ok(Self {
            code_bits,
            symbols,
            count,
            escape_count,
            planes,
        })
    }

    /// Fails unless decoding met as many escapes as the payload claims.
    pub(crate) fn check_escape_count(&self, met_count: usize) -> ReadResult<()> {
        if met_count != self.escape_count {
            return Err(WRONG_ESCAPES);
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn escape(&self) -> u8 {
        escape_code(self.code_bits)
    }

    /// The rows of the level's grid, in order.
    #[inline(always)]
    pub(crate) fn rows(&self) -> impl Iterator<Item = Row> + use<> {
        Row::all(self.count, self.code_bits)
    }

    /// Writes the codes of a row to `codes`, one to a byte.
    #[inline(always)]
    pub(crate) fn unpack_row(&self, row: &Row, codes: &mut [u8]) {
        debug_assert_eq!(codes.len(), row.count);
        for (code, byte) in codes.iter_mut().zip(self.plane(row.plane)) {
            *code = (byte >> row.shift) & row.mask;
        }
        if self.code_bits == 3 {
            for (code, byte) in codes.iter_mut().zip(self.plane(HIGH_BIT_PLANE)) {
                let high_bit = (byte >> row.index) & 1;
                *code |= high_bit << 2;
            }
        }
    }

    /// The codes of a row in whole vectors of `N` bytes.
    ///
    /// They are usually read where they lie in the payload. That cannot be done if they have three
    /// bits, which lie in two planes, or if the payload ends inside the last vector. Then they are
    /// unpacked into `buffer`. It starts as `None`, so that the usual case need not clear it.
    #[cfg(target_arch = "x86_64")]
    #[inline(always)]
    pub(crate) fn packed_row<'b, const N: usize>(
        &'b self,
        row: &Row,
        buffer: &'b mut Option<[u8; MAX_COLUMN_COUNT]>,
    ) -> PackedRow<'b, N> {
        let vector_count = row.count.div_ceil(N);
        let (in_payload, _) = self.plane(row.plane).as_chunks::<N>();
        if let Some(vectors) = in_payload.get(..vector_count)
            && self.code_bits != 3
        {
            return PackedRow {
                vectors,
                shift: row.shift,
                escape: row.mask,
            };
        }

        let codes = buffer.insert([0; MAX_COLUMN_COUNT]);
        self.unpack_row(row, &mut codes[..row.count]);
        let (in_buffer, _) = codes.as_chunks::<N>();
        PackedRow {
            vectors: &in_buffer[..vector_count],
            shift: 0,
            escape: self.escape(),
        }
    }

    /// A plane, and all that follows it in the payload.
    #[inline(always)]
    fn plane(&self, index: usize) -> &[u8] {
        &self.planes[index * column_count(self.count)..]
    }
}
