//! What changing a few words does to the CRC-32 of a tensor, found without reading the others.
//!
//! A CRC is a remainder of polynomials. Flipping some bits of a word adds those bits to it, times
//! x^8 for each byte from the word's start to the tensor's end. Polynomials are reflected, as in zlib:
//! bit 31 is the coefficient of x^0.

use std::sync::LazyLock;

const POLYNOMIAL: u32 = 0xEDB8_8320;
const ONE: u32 = 1 << 31;
const ONE_BYTE: u32 = ONE >> 8;

/// Distances are split into a number of *pages* of this size, and a rest.
const PAGE_LEN: u64 = 4096;

struct Tables {
    /// x^8 to the power of each distance within a page.
    within_page: Vec<u32>,
    /// Entry `[k][n]` moves by `n * 256^k` pages.
    pages: [[u32; 256]; 7],
    /// Each byte of a word, times x^32.
    overflow: [[u32; 256]; 4],
}

static TABLES: LazyLock<Tables> = LazyLock::new(Tables::new);

/// The exclusive or of a tensor's checksums before and after some changes.
pub struct CrcChange {
    tables: &'static Tables,
    tensor_len: u64,
    /// The sum over the earlier pages.
    sum: u32,
    /// The page of the latest word, counted from the end, and its words' sum, not yet reduced.
    page: u64,
    page_sum: u64,
}

impl CrcChange {
    /// No change yet, to a tensor of this size.
    pub fn new(tensor_len: u64) -> Self {
        Self {
            tables: &TABLES,
            tensor_len,
            sum: 0,
            page: 0,
            page_sum: 0,
        }
    }

    /// Flips these bits of the word at the byte `offset`. Neighbours are fastest one after another.
    #[inline]
    pub fn flip(&mut self, offset: u64, bits: u32) {
        let distance = self.tensor_len - offset;
        if distance / PAGE_LEN != self.page {
            self.sum = self.value();
            self.page = distance / PAGE_LEN;
            self.page_sum = 0;
        }
        self.page_sum ^= product(
            bits,
            self.tables.within_page[(distance % PAGE_LEN) as usize],
        );
    }

    /// The change so far.
    #[inline]
    pub fn value(&self) -> u32 {
        let mut moved = self.tables.reduce(self.page_sum);
        let mut page = self.page;
        for powers in &self.tables.pages {
            if page == 0 {
                break;
            }
            moved = self
                .tables
                .reduce(product(moved, powers[page as usize % 256]));
            page /= 256;
        }
        self.sum ^ moved
    }
}

impl Tables {
    fn new() -> Self {
        let times_x = |value: u32| (value >> 1) ^ ((value & 1) * POLYNOMIAL);
        let times_x32 = |value: u32| (0..32).fold(value, |value, _| times_x(value));
        let mut tables = Self {
            within_page: Vec::new(),
            pages: [[0; 256]; 7],
            overflow: std::array::from_fn(|index| {
                std::array::from_fn(|byte| times_x32((byte as u32) << (8 * index)))
            }),
        };

        let mut power = ONE;
        for _ in 0..PAGE_LEN {
            tables.within_page.push(power);
            power = tables.reduce(product(power, ONE_BYTE));
        }
        for digit in 0..tables.pages.len() {
            let step = power;
            power = ONE;
            for count in 0..256 {
                tables.pages[digit][count] = power;
                power = tables.reduce(product(power, step));
            }
        }
        tables
    }

    /// The remainder of a product, whose low half has the coefficients from x^32 up.
    #[inline]
    fn reduce(&self, product: u64) -> u32 {
        let mut remainder = (product >> 32) as u32;
        for (table, byte) in self.overflow.iter().zip((product as u32).to_le_bytes()) {
            remainder ^= table[usize::from(byte)];
        }
        remainder
    }
}

/// Multiplies without carries. With only every fourth bit of each factor, at most eight ones add up
/// in any place, so an ordinary multiplication carries only into the gaps.
#[inline]
fn product(a: u32, b: u32) -> u64 {
    const EVERY_FOURTH: u64 = 0x1111_1111_1111_1111;
    let comb = |value: u32, phase: usize| u64::from(value) & (EVERY_FOURTH << phase);
    let mut result = 0;
    for phase in 0..4 {
        let mut sum = 0;
        for a_phase in 0..4 {
            sum ^= comb(a, a_phase) * comb(b, (4 + phase - a_phase) % 4);
        }
        result |= sum & (EVERY_FOURTH << phase);
    }
    // Two reflected factors of 32 bits give 63, and x^0 belongs in the 64th.
    result << 1
}

#[cfg(test)]
mod tests {
    use crc32fast::Hasher;

    use super::*;

    #[test]
    fn it_agrees_with_checksumming_the_bytes() {
        let mut bytes = vec![0x5A; 3 << 20];
        let before = crc32fast::hash(&bytes);
        let mut change = CrcChange::new(bytes.len() as u64);
        for offset in (0..bytes.len() - 3).step_by(1021).chain([bytes.len() - 4]) {
            let bits = (offset as u32).wrapping_mul(0x9E37_79B9) | ((offset as u32 % 2) * u32::MAX);
            for (byte, flipped) in bytes[offset..].iter_mut().zip(bits.to_le_bytes()) {
                *byte ^= flipped;
            }
            change.flip(offset as u64, bits);
        }
        assert_eq!(before ^ change.value(), crc32fast::hash(&bytes));
    }

    #[test]
    fn it_reaches_across_any_length() {
        for exponent in 0..62 {
            let following_len = (1u64 << exponent) + 5;
            let crc_after = |first: u8| {
                let mut hasher = Hasher::new_with_initial(crc32fast::hash(&[first]));
                hasher.combine(&Hasher::new_with_initial_len(7, following_len));
                hasher.finalize()
            };
            let mut change = CrcChange::new(1 + following_len);
            change.flip(0, 0xC1);
            assert_eq!(
                change.value(),
                crc_after(0) ^ crc_after(0xC1),
                "2^{exponent}"
            );
        }
    }
}
