//! Reads and writes the codes of "Bits" in `format-spec/patch.md`. Bits fill each byte from its lowest.

use varwire_core::{Error, Result};

/// A load of eight bytes has at least this many bits after any position in its first.
const WINDOW_BITS: u32 = 56;

pub(crate) struct BitWriter<'a> {
    out: &'a mut Vec<u8>,
    /// Fewer than 32 bits that are not in `out` yet.
    pending: u64,
    pending_count: u32,
}

impl<'a> BitWriter<'a> {
    pub(crate) fn new(out: &'a mut Vec<u8>) -> Self {
        Self {
            out,
            pending: 0,
            pending_count: 0,
        }
    }

    /// Writes the lowest `count` bits of `value`, which are at most 32.
    #[inline]
    pub(crate) fn bits(&mut self, value: u32, count: u32) {
        self.pending |= (u64::from(value) & low_mask(count)) << self.pending_count;
        self.pending_count += count;
        if self.pending_count >= 32 {
            self.out
                .extend_from_slice(&(self.pending as u32).to_le_bytes());
            self.pending >>= 32;
            self.pending_count -= 32;
        }
    }

    #[inline]
    fn unary(&mut self, mut value: u32) {
        while value >= 32 {
            self.bits(0, 32);
            value -= 32;
        }
        self.bits(1 << value, value + 1);
    }

    #[inline]
    pub(crate) fn rice(&mut self, value: u32, order: u32) {
        self.unary(value >> order);
        self.bits(value, order);
    }

    /// `value` must be below 2^31.
    #[inline]
    pub(crate) fn golomb(&mut self, value: u32, order: u32) {
        let high = (value >> order) + 1;
        self.unary(high.ilog2());
        self.bits(high, high.ilog2());
        self.bits(value, order);
    }

    /// Pads the last byte with zeros.
    pub(crate) fn finish(self) {
        let len = self.pending_count.div_ceil(8) as usize;
        self.out
            .extend_from_slice(&self.pending.to_le_bytes()[..len]);
    }
}

/// It reads zeros past the end, so call [`finish`](Self::finish) before trusting what it has read.
pub(crate) struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0 }
    }

    /// Reads at most 32 bits.
    #[inline]
    pub(crate) fn bits(&mut self, count: u32) -> u32 {
        let value = self.window() & low_mask(count);
        self.position += count as usize;
        value as u32
    }

    #[inline]
    fn unary(&mut self) -> Result<u64> {
        let start = self.position;
        loop {
            let zero_count = self.window().trailing_zeros();
            if zero_count < WINDOW_BITS {
                self.position += zero_count as usize + 1;
                return Ok((self.position - start - 1) as u64);
            }
            self.position += WINDOW_BITS as usize;
            if self.position > 8 * self.bytes.len() {
                return Err(invalid("ends early"));
            }
        }
    }

    /// `order` is below 32, and a block has fewer than 2^32 bits, so this cannot overflow.
    #[inline]
    pub(crate) fn rice(&mut self, order: u32) -> Result<u64> {
        Ok((self.unary()? << order) | u64::from(self.bits(order)))
    }

    #[inline]
    pub(crate) fn golomb(&mut self, order: u32) -> Result<u64> {
        let bit_count = self.unary()?;
        if bit_count >= 32 {
            return Err(invalid("has a difference that is too large"));
        }
        let high = (1 << bit_count) | u64::from(self.bits(bit_count as u32));
        Ok(((high - 1) << order) | u64::from(self.bits(order)))
    }

    /// Fails unless all bytes have been read, but for zeros that pad the last.
    pub(crate) fn finish(self) -> Result<()> {
        if self.position > 8 * self.bytes.len() {
            return Err(invalid("ends early"));
        }
        if self.position.div_ceil(8) < self.bytes.len() || self.window() != 0 {
            return Err(invalid("has bits after its last change"));
        }
        Ok(())
    }

    #[inline]
    fn window(&self) -> u64 {
        let rest = self.bytes.get(self.position / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(&bytes) => bytes,
            None => std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)),
        };
        u64::from_le_bytes(word) >> (self.position % 8)
    }
}

#[inline]
fn low_mask(count: u32) -> u64 {
    (1 << count) - 1
}

#[cold]
pub(crate) fn invalid(fault: &str) -> Error {
    Error::malformed(format!("a block of the patch {fault}"))
}
