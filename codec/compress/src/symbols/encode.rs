//! Writes symbol streams, level by level, as a [`Plan`] says.

use super::plan::Plan;
use super::{CONSTANT_MODE, MAX_LEVEL_COUNT, RAW_MODE, Scratch};
use crate::cursor::Sink;
use crate::isa::{Isa, Prefetcher};
use crate::level::{Block, MAX_COLUMN_COUNT, MAX_SYMBOL_COUNT, Table, column_count};

/// Fewer symbols than this are not worth a plan.
const MIN_PLANNED_COUNT: usize = 32;

/// When a plan's last level has escaped this many symbols or more, they get a further plan.
const MIN_REPLANNED_COUNT: usize = 1024;

/// Writes streams that are likely to be alike, such as one field of each block of a chunk.
///
/// Planning costs half as much as coding, so it keeps a plan for as long as that still fits.
#[derive(Default)]
pub(crate) struct StreamEncoder {
    kept: Option<KeptPlan>,
}

/// A plan, and the length that it gave the stream that it was made for.
struct KeptPlan {
    plan: Plan,
    stream_len: usize,
}

impl StreamEncoder {
    /// Writes the first `count` symbols of `block` as a stream, which is at most one byte longer
    /// than they are. The bytes of `block` after them may be overwritten.
    pub(crate) fn encode(
        &mut self,
        isa: Isa,
        block: &mut Block,
        count: usize,
        scratch: &mut Scratch,
        prefetcher: &mut Prefetcher,
        sink: &mut Sink,
    ) -> Option<()> {
        debug_assert!((1..=MAX_SYMBOL_COUNT).contains(&count));
        let start = sink.len();
        let raw_len = 1 + count;

        // Writes the stream over any earlier attempt. Gives its length, unless raw is shorter.
        let mut attempt = |plan: &Plan, block: &mut Block, sink: &mut Sink| {
            sink.truncate(start);
            write_levels(isa, block, count, plan, scratch, prefetcher, sink)?;
            let stream_len = sink.len() - start;
            if stream_len > raw_len {
                return None;
            }
            Some(stream_len)
        };

        if let Some(kept) = &self.kept
            && let Some(stream_len) = attempt(&kept.plan, block, sink)
            && kept.still_fits(stream_len)
        {
            return Some(());
        }
        self.kept = None;

        let symbols = &block[..count];
        let plan = if count < MIN_PLANNED_COUNT || is_constant(symbols) {
            Plan::without_levels()
        } else {
            Plan::new(symbols)
        };
        let Some(stream_len) = attempt(&plan, block, sink) else {
            sink.truncate(start);
            return write_raw(&block[..count], sink);
        };

        // A plan without levels would seem to fit any stream, so it is not kept.
        if !plan.tables().is_empty() {
            self.kept = Some(KeptPlan { plan, stream_len });
        }
        Some(())
    }
}

impl KeptPlan {
    /// Whether a later stream came out within about 3% of the first one's length. If it is longer
    /// or shorter than that, the symbols have changed, and a new plan may do better.
    fn still_fits(&self, stream_len: usize) -> bool {
        stream_len.abs_diff(self.stream_len) <= self.stream_len / 32
    }
}

/// Writes a level for each table of `plan`, and then what is left as a raw stream. It ends sooner
/// if a level escapes nothing, or only one symbol over and over.
fn write_levels(
    isa: Isa,
    outermost: &mut Block,
    mut count: usize,
    plan: &Plan,
    scratch: &mut Scratch,
    prefetcher: &mut Prefetcher,
    sink: &mut Sink,
) -> Option<()> {
    let mut tables = plan.tables().iter();
    let mut further_plan;
    let mut depth = 0;

    while count > 0 {
        let block = if depth == 0 {
            &mut *outermost
        } else {
            &mut *scratch.symbols
        };
        let symbols = &block[..count];
        if is_constant(symbols) {
            return sink.put(&[CONSTANT_MODE, symbols[0]]);
        }

        // A plan has codes for at most 16 symbols, so it can leave much that is worth coding.
        if tables.len() == 0 && depth > 0 && count >= MIN_REPLANNED_COUNT {
            further_plan = Plan::new(symbols);
            tables = further_plan.tables().iter();
        }
        let table = match tables.next() {
            Some(table) if depth < MAX_LEVEL_COUNT => table,
            _ => return write_raw(symbols, sink),
        };

        let planes = &mut *scratch.planes;
        let escaped = &mut *scratch.escaped;
        let escape_count = isa.encode_level(block, count, table, planes, escaped, prefetcher);
        write_level(table, count, escape_count, planes, sink)?;

        // What this level has escaped are the symbols of the next.
        std::mem::swap(&mut scratch.symbols, &mut scratch.escaped);
        count = escape_count;
        depth += 1;
    }
    Some(())
}

/// Writes one level of `count` codes: its mode, its table, its count of escapes and its planes.
#[inline]
fn write_level(
    table: &Table,
    count: usize,
    escape_count: usize,
    planes: &Block,
    sink: &mut Sink,
) -> Option<()> {
    sink.put(&[table.code_bits])?;
    sink.put(table.coded_symbols())?;
    sink.put(&(escape_count as u16).to_le_bytes())?;

    let plane_count = usize::from(table.code_bits);
    for plane in planes.chunks(MAX_COLUMN_COUNT).take(plane_count) {
        sink.put(&plane[..column_count(count)])?;
    }
    Some(())
}

fn write_raw(symbols: &[u8], sink: &mut Sink) -> Option<()> {
    sink.put(&[RAW_MODE])?;
    sink.put(symbols)
}

/// Whether all the symbols are the same. There must be at least one.
fn is_constant(symbols: &[u8]) -> bool {
    // This compares each symbol with the one before it, in a single `memcmp`.
    symbols[1..] == symbols[..symbols.len() - 1]
}
