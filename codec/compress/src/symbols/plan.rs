//! Ranks a stream's symbols from a sample, and picks the widths that code them shortest.

use super::MAX_LEVELS;

const SAMPLES: usize = 1500;

/// If a first look at this many symbols finds over half of them distinct, coding cannot pay.
const GLANCE: usize = 96;

/// The levels for a stream. The default has none.
#[derive(Default)]
pub(super) struct Plan {
    tables: [Table; MAX_LEVELS],
    level_count: usize,
}

/// The codes of one level. A symbol can only be in the slot `symbol >> shift & 15`, so that one byte
/// shuffle looks it up.
#[derive(Default)]
pub(crate) struct Table {
    pub(crate) width: u8,
    /// The symbol of each code.
    pub(crate) symbols: [u8; 16],
    pub(crate) shift: u8,
    pub(crate) slot_symbols: [u8; 16],
    pub(crate) slot_codes: [u8; 16],
}

impl Table {
    /// The level that starts at `first_rank`. `ranked` has a symbol for each slot, the most frequent first.
    fn new(width: u8, shift: u8, ranked: &[u8; 16], first_rank: usize) -> Self {
        let mut table = Self {
            width,
            shift,
            ..Self::default()
        };
        for (rank, &symbol) in ranked.iter().enumerate() {
            let code = rank.wrapping_sub(first_rank).min(table.highest().into());
            let slot = usize::from(symbol >> shift & 15);
            table.slot_symbols[slot] = symbol;
            table.slot_codes[slot] = code as u8;
            table.symbols[code] = symbol;
        }
        table
    }

    #[inline(always)]
    pub(crate) fn highest(&self) -> u8 {
        (1 << self.width) - 1
    }
}

impl Plan {
    pub(super) fn new(symbols: &[u8]) -> Self {
        // Eight at a time, which is several times faster. An odd stride does not stay in one column.
        let (eights, mut seen) = (symbols.as_chunks::<8>().0, [0u8; 256]);
        let sample = |count: usize| {
            eights
                .iter()
                .step_by((symbols.len() / count) | 1)
                .map(|&eight| u64::from_le_bytes(eight))
        };
        let each = |eight: u64| (0..8).map(move |at| usize::from((eight >> (8 * at)) as u8));
        sample(GLANCE).for_each(|eight| each(eight).for_each(|symbol| seen[symbol] = 1));
        if usize::from(
            seen.iter()
                .fold(0u8, |count, &seen| count.wrapping_add(seen)),
        ) > GLANCE / 2
        {
            return Self::default();
        }
        let mut counts = [0u16; 256];
        sample(SAMPLES).for_each(|eight| each(eight).for_each(|symbol| counts[symbol] += 1));

        let (low, high) = (busiest(&counts, 0), busiest(&counts, 4));
        let coverage = |slots: &[u32; 16]| slots.iter().map(|slot| slot >> 8).sum::<u32>();
        let (shift, mut slots) = if coverage(&high) > coverage(&low) {
            (4, high)
        } else {
            (0, low)
        };
        slots.sort_unstable_by(|a, b| b.cmp(a));
        let widths = widths(
            slots.map(|slot| slot >> 8),
            8 * sample(SAMPLES).len() as u32,
            symbols.len() as u32,
        );
        let ranked = slots.map(|slot| slot as u8);

        let mut plan = Self::default();
        let mut rank = 0;
        for table in &mut plan.tables {
            let Some(&width) = widths.get(rank).filter(|&&width| width > 0) else {
                break;
            };
            *table = Table::new(width, shift, &ranked, rank);
            rank += usize::from(table.highest());
            plan.level_count += 1;
        }
        plan
    }

    /// A table for each level, in order.
    pub(super) fn tables(&self) -> &[Table] {
        &self.tables[..self.level_count]
    }
}

/// For each slot, the most frequent of its symbols: its count, then the symbol in the low byte.
#[inline(always)]
fn busiest(counts: &[u16; 256], shift: u8) -> [u32; 16] {
    let mut slots = [0; 16];
    for (symbol, &count) in (0..).zip(counts) {
        let slot = &mut slots[(symbol >> shift & 15) as usize];
        *slot = (u32::from(count) << 8 | symbol).max(*slot);
    }
    slots
}

/// The best width at each rank, working back from the last. Costs are bits for the sample.
fn widths(counts: [u32; 16], sample_count: u32, stream_count: u32) -> [u8; 16] {
    let mut left = sample_count - counts.iter().sum::<u32>();
    let (mut costs, mut widths) = ([8 * left; 17], [0; 16]);
    for rank in (0..16).rev() {
        left += counts[rank];
        // When one symbol is all that is left, a constant stream holds it for nothing.
        costs[rank] = if rank > 0 && left == counts[rank] {
            0
        } else {
            8 * left
        };
        for width in 1..=4 {
            let highest = (1 << width) - 1;
            // A level has a header, and should save enough to be worth its time.
            let overhead = 8 * (highest + 3 + 24) * sample_count / stream_count + left / 16;
            let cost = width * left + overhead + costs[(rank + highest as usize).min(16)];
            if cost < costs[rank] {
                (costs[rank], widths[rank]) = (cost, width as u8);
            }
        }
    }
    widths
}
