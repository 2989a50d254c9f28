//! Plans the levels of a stream from a sample of its symbols.
//!
//! The symbols are *ranked*, the most frequent first. Each level gives its codes to the next few
//! ranks: one if its codes have one bit, three if they have two, and so on. So all there is to
//! choose is the size of each level's codes.

use super::MAX_LEVEL_COUNT;
use crate::level::{MAX_CODE_BITS, SLOT_COUNT, Table, escape_code, slot_of};

/// About how many symbols are counted for a plan.
const SAMPLE_COUNT: usize = 1500;

/// About how many symbols a first glance takes in. If over half of them are distinct, coding cannot
/// pay, and they need not be counted.
const GLANCE_COUNT: usize = 96;

/// The bytes of a level besides its table and its planes: the mode and the count of escapes.
const LEVEL_HEADER_LEN: u32 = 3;

/// To be worth its time, a level must save this many bytes, and also one bit in every
/// [`SYMBOLS_PER_SAVED_BIT`] symbols.
const MIN_SAVED_LEN: u32 = 24;
const SYMBOLS_PER_SAVED_BIT: u32 = 16;

/// The tables of a stream's levels, from the outermost inwards.
pub(super) struct Plan {
    tables: [Table; MAX_LEVEL_COUNT],
    level_count: usize,
}

impl Plan {
    /// The plan for a stream that is to be raw or constant.
    pub(super) fn without_levels() -> Self {
        Self {
            tables: Default::default(),
            level_count: 0,
        }
    }

    /// The plan that is likely to code `symbols` shortest.
    pub(super) fn new(symbols: &[u8]) -> Self {
        let mut plan = Self::without_levels();
        if looks_random(symbols) {
            return plan;
        }

        let mut counts = [0u16; 256];
        let sample = sample(symbols, SAMPLE_COUNT);
        let sampled_count = 8 * sample.len() as u32;
        for &eight in sample {
            for symbol in each_symbol(eight) {
                counts[symbol] += 1;
            }
        }

        let ranking = Ranking::new(&counts);
        let ranked_symbols = ranking.tallies.map(Tally::symbol);
        let ranked_counts = ranking.tallies.map(Tally::count);
        let code_bits_at = best_code_bits(ranked_counts, sampled_count, symbols.len() as u32);

        let mut rank = 0;
        while plan.level_count < MAX_LEVEL_COUNT
            && rank < SLOT_COUNT
            && let Some(code_bits) = code_bits_at[rank]
        {
            let table = Table::new(code_bits, ranking.slot_shift, &ranked_symbols, rank);
            rank += table.coded_symbols().len();
            plan.tables[plan.level_count] = table;
            plan.level_count += 1;
        }
        plan
    }

    /// A table for each level, in order.
    pub(super) fn tables(&self) -> &[Table] {
        &self.tables[..self.level_count]
    }
}

/// About `count` of the symbols, spread evenly. They come in groups of eight neighbours, which is
/// several times faster than one by one.
#[inline(always)]
fn sample(symbols: &[u8], count: usize) -> impl ExactSizeIterator<Item = &[u8; 8]> {
    let (eights, _) = symbols.as_chunks::<8>();
    // An odd stride does not stay in one column of a matrix.
    let stride = (symbols.len() / count) | 1;
    eights.iter().step_by(stride)
}

/// The symbols of a group, as indexes. They are shifted out of one word, which takes a single load.
#[inline(always)]
fn each_symbol(eight: [u8; 8]) -> impl Iterator<Item = usize> {
    let word = u64::from_le_bytes(eight);
    (0..8).map(move |index| usize::from((word >> (8 * index)) as u8))
}

/// Whether a glance finds too many distinct symbols for short codes to pay.
#[inline(always)]
fn looks_random(symbols: &[u8]) -> bool {
    let mut seen = [0u8; 256];
    for &eight in sample(symbols, GLANCE_COUNT) {
        for symbol in each_symbol(eight) {
            seen[symbol] = 1;
        }
    }
    // A glance takes in fewer than 256 symbols, so the sum fits in a byte, which is fastest.
    let distinct_count: u8 = seen.iter().sum();
    usize::from(distinct_count) > GLANCE_COUNT / 2
}

/// The symbols that can get a code: the most frequent one in each slot of a [`Table`].
struct Ranking {
    /// Which four bits of a symbol pick its slot.
    slot_shift: u8,
    /// The most frequent symbol comes first.
    tallies: [Tally; SLOT_COUNT],
}

impl Ranking {
    /// Picks the slots by the low or by the high bits, whichever covers more of the sample.
    #[inline(always)]
    fn new(counts: &[u16; 256]) -> Self {
        let by_low_bits = Self::unsorted(counts, 0);
        let by_high_bits = Self::unsorted(counts, 4);
        let mut ranking = if by_high_bits.covered_count() > by_low_bits.covered_count() {
            by_high_bits
        } else {
            by_low_bits
        };
        ranking.tallies.sort_unstable_by(|a, b| b.cmp(a));
        ranking
    }

    /// The most frequent symbol of each slot, in the order of the slots.
    #[inline(always)]
    fn unsorted(counts: &[u16; 256], slot_shift: u8) -> Self {
        let mut tallies = [Tally::new(0, 0); SLOT_COUNT];
        for (symbol, &count) in counts.iter().enumerate() {
            let symbol = symbol as u8;
            let best = &mut tallies[slot_of(symbol, slot_shift)];
            *best = best.higher(Tally::new(count, symbol));
        }
        Self {
            slot_shift,
            tallies,
        }
    }

    /// How many of the sampled symbols have a slot to themselves.
    #[inline(always)]
    fn covered_count(&self) -> u32 {
        self.tallies.iter().map(|tally| tally.count()).sum()
    }
}

/// A symbol and how often it was sampled. They share one integer, with the count above the symbol,
/// so that a single comparison orders tallies by count and breaks ties by symbol.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Tally(u32);

impl Tally {
    #[inline(always)]
    fn new(count: u16, symbol: u8) -> Self {
        Self(u32::from(count) << 8 | u32::from(symbol))
    }

    #[inline(always)]
    fn count(self) -> u32 {
        self.0 >> 8
    }

    #[inline(always)]
    fn symbol(self) -> u8 {
        self.0 as u8
    }

    #[inline(always)]
    fn higher(self, other: Self) -> Self {
        Self(self.0.max(other.0))
    }
}

/// For each rank, the best size of code for a level that starts there. `None` means that the
/// symbols from that rank on are best left raw or constant.
///
/// The cost of a level is that of its own codes, plus the least cost of the ranks after those that
/// it codes. So the ranks are solved from the last to the first. Costs are in bits, for the sample.
fn best_code_bits(
    ranked_counts: [u32; SLOT_COUNT],
    sampled_count: u32,
    stream_count: u32,
) -> [Option<u8>; SLOT_COUNT] {
    // How many sampled symbols reach a level that starts at the current rank. Those that have no
    // slot pass through every level, and end up raw.
    let mut reaching_count = sampled_count - ranked_counts.iter().sum::<u32>();
    let mut least_costs = [8 * reaching_count; SLOT_COUNT + 1];
    let mut code_bits_at = [None; SLOT_COUNT];

    for rank in (0..SLOT_COUNT).rev() {
        reaching_count += ranked_counts[rank];

        // Without a further level, the symbols are raw. But if earlier levels have left only one
        // symbol, a constant stream holds it for next to nothing.
        let is_constant = rank > 0 && reaching_count == ranked_counts[rank];
        least_costs[rank] = if is_constant { 0 } else { 8 * reaching_count };

        for code_bits in 1..=MAX_CODE_BITS {
            let table_len = escape_code(code_bits);
            let next_rank = (rank + usize::from(table_len)).min(SLOT_COUNT);

            // The fixed bytes are paid once for the stream, so the sample bears only its share.
            let fixed_len = u32::from(table_len) + LEVEL_HEADER_LEN + MIN_SAVED_LEN;
            let fixed_cost = 8 * fixed_len * sampled_count / stream_count;
            let time_cost = reaching_count / SYMBOLS_PER_SAVED_BIT;
            let codes_cost = u32::from(code_bits) * reaching_count;

            let cost = codes_cost + fixed_cost + time_cost + least_costs[next_rank];
            if cost < least_costs[rank] {
                least_costs[rank] = cost;
                code_bits_at[rank] = Some(code_bits);
            }
        }
    }
    code_bits_at
}
