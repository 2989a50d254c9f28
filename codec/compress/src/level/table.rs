//! The table in which an encoder looks up the code of each symbol.
//!
//! A vector byte shuffle can look up 16 entries, but there are 256 symbols. So half of a symbol's
//! bits, the low four or the high four, pick one of 16 *slots*, and each slot belongs to a single
//! symbol. Any other symbol that falls in the slot is escaped. The frequent exponents of floats are
//! consecutive numbers, so they seldom compete for a slot.

use super::{MAX_CODE_BITS, escape_code};

pub(crate) const SLOT_COUNT: usize = 16;

/// The codes of one level.
#[derive(Default)]
pub(crate) struct Table {
    /// The size of a code, which is `w` in the specification.
    pub(crate) code_bits: u8,
    /// The symbol of each code. The entries from the escape on are unused.
    pub(crate) symbols: [u8; 16],
    /// Which four bits of a symbol pick its slot: 0 for the low ones, or 4 for the high ones. Only
    /// the vector kernels need it.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    pub(crate) slot_shift: u8,
    /// The symbol that each slot belongs to.
    pub(crate) slot_symbols: [u8; SLOT_COUNT],
    /// The code of that symbol, which may be the escape.
    pub(crate) slot_codes: [u8; SLOT_COUNT],
}

/// The slot that `symbol` falls in.
#[inline(always)]
pub(crate) fn slot_of(symbol: u8, slot_shift: u8) -> usize {
    usize::from(symbol >> slot_shift) % SLOT_COUNT
}

impl Table {
    /// Gives the codes 0, 1, 2 and so on to the symbols from `ranked[first_rank]` on, for as long
    /// as the codes last. `ranked` has one symbol for each slot, the most frequent first.
    pub(crate) fn new(
        code_bits: u8,
        slot_shift: u8,
        ranked: &[u8; SLOT_COUNT],
        first_rank: usize,
    ) -> Self {
        debug_assert!((1..=MAX_CODE_BITS).contains(&code_bits));
        debug_assert!(first_rank < SLOT_COUNT);

        let mut table = Self {
            code_bits,
            slot_shift,
            ..Self::default()
        };
        let escape = usize::from(table.escape());
        for (rank, &symbol) in ranked.iter().enumerate() {
            // A rank before `first_rank` wraps round to a huge number, and so gets the escape too.
            let code = rank.wrapping_sub(first_rank).min(escape);
            let slot = slot_of(symbol, slot_shift);
            table.slot_symbols[slot] = symbol;
            table.slot_codes[slot] = code as u8;
            table.symbols[code] = symbol;
        }
        table
    }

    #[inline(always)]
    pub(crate) fn escape(&self) -> u8 {
        escape_code(self.code_bits)
    }

    /// The symbols that have a code of their own, in the order of their codes.
    #[inline(always)]
    pub(crate) fn coded_symbols(&self) -> &[u8] {
        &self.symbols[..usize::from(self.escape())]
    }
}
