//! Writes symbol streams.

use super::plan::Plan;
use super::{Block, CONSTANT, MAX_LEVELS, RAW, Row, Scratch};
use crate::cursor::Sink;
use crate::isa::{Ahead, Isa};

/// Fewer symbols than this are not worth a plan of their own.
const MIN_PLANNED: usize = 32;
/// Nor are fewer than this, when they are what a plan has left over.
const MIN_REPLANNED: usize = 1024;

/// Writes streams that are likely to be alike, such as one field of each block of a chunk.
#[derive(Default)]
pub(crate) struct StreamEncoder {
    /// The latest plan and the size that it reached. Planning costs half as much as coding.
    proven: Option<(Plan, usize)>,
}

impl StreamEncoder {
    /// Writes the first `count` symbols, which is 1 or more. It takes at most one byte more than they do.
    pub(crate) fn encode(
        &mut self,
        isa: Isa,
        block: &mut Block,
        count: usize,
        scratch: &mut Scratch,
        ahead: &mut Ahead,
        sink: &mut Sink,
    ) -> Option<()> {
        let start = sink.len();
        let mut attempt = |plan: &Plan, block: &mut Block, sink: &mut Sink| {
            sink.rewind(start);
            let len = encode_levels(isa, block, count, plan, scratch, ahead, sink)
                .map(|()| sink.len() - start);
            len.filter(|&len| len <= count + 1)
        };
        if let Some((plan, proven_len)) = &self.proven
            && attempt(plan, block, sink)
                .is_some_and(|len| len.abs_diff(*proven_len) <= proven_len / 32)
        {
            return Some(());
        }
        let symbols = &block[..count];
        let plan = if count < MIN_PLANNED || is_constant(symbols) {
            Plan::default()
        } else {
            Plan::new(symbols)
        };
        let len = attempt(&plan, block, sink);
        self.proven = len
            .filter(|_| !plan.tables().is_empty())
            .map(|len| (plan, len));
        len.map(drop).or_else(|| {
            sink.rewind(start);
            put_raw(&block[..count], sink)
        })
    }
}

fn encode_levels(
    isa: Isa,
    first: &mut Block,
    mut count: usize,
    plan: &Plan,
    scratch: &mut Scratch,
    ahead: &mut Ahead,
    sink: &mut Sink,
) -> Option<()> {
    let [planes, current, escaped] = &mut scratch.0;
    let mut tables = plan.tables().iter();
    let mut later_plan;
    for depth in 0.. {
        let block = if depth == 0 {
            &mut *first
        } else {
            &mut **current
        };
        let symbols = &block[..count];
        if is_constant(symbols) {
            return sink.put(&[CONSTANT, symbols[0]]);
        }
        if tables.len() == 0 && depth > 0 && count >= MIN_REPLANNED {
            later_plan = Plan::new(symbols);
            tables = later_plan.tables().iter();
        }
        let Some(table) = tables.next().filter(|_| depth < MAX_LEVELS) else {
            return put_raw(symbols, sink);
        };
        let escapes = isa.encode_level(block, count, table, planes, escaped, ahead);
        sink.put(&[table.width])?;
        sink.put(&table.symbols[..table.highest().into()])?;
        sink.put(&(escapes as u16).to_le_bytes())?;
        for plane in planes.chunks(Row::MAX_LEN).take(table.width.into()) {
            sink.put(&plane[..count.div_ceil(8)])?;
        }
        if escapes == 0 {
            break;
        }
        count = escapes;
        std::mem::swap(current, escaped);
    }
    Some(())
}

fn is_constant(symbols: &[u8]) -> bool {
    symbols[1..] == symbols[..symbols.len() - 1]
}

fn put_raw(symbols: &[u8], sink: &mut Sink) -> Option<()> {
    sink.put(&[RAW])?;
    sink.put(symbols)
}
