//! Reads symbol streams.

use super::{Block, CONSTANT, MAX_LEVELS, RAW, Scratch};
use crate::Isa;
use crate::cursor::{Decoded, Source};

const WRONG_ESCAPES: &str = "a stream's count of escapes is wrong";

/// One level of a stream.
#[derive(Clone, Copy, Default)]
pub(crate) struct Level<'a> {
    pub(crate) width: u8,
    /// The symbol of each code.
    pub(crate) table: [u8; 16],
    pub(crate) count: usize,
    escapes: usize,
    planes: &'a [u8],
}

impl<'a> Level<'a> {
    fn parse(source: &mut Source<'a>, width: u8, count: usize) -> Decoded<Self> {
        let (mut table, table_len) = ([0; 16], (1 << width) - 1);
        table[..table_len].copy_from_slice(source.take(table_len)?);
        let (escapes, planes) = (u16::from_le_bytes(source.array()?).into(), source.0);
        source.take(count.div_ceil(8) * usize::from(width))?;
        if escapes > count {
            Err(WRONG_ESCAPES)
        } else {
            Ok(Self {
                width,
                table,
                count,
                escapes,
                planes,
            })
        }
    }

    #[inline(always)]
    pub(crate) fn highest(&self) -> u8 {
        (1 << self.width) - 1
    }

    /// A plane, and whatever follows it in the payload.
    #[inline(always)]
    pub(crate) fn plane(&self, index: usize) -> &[u8] {
        &self.planes[index * self.count.div_ceil(8)..]
    }

    /// Fails unless decoding took exactly the escapes that were announced.
    pub(crate) fn check(&self, taken: usize) -> Decoded<()> {
        if taken == self.escapes {
            Ok(())
        } else {
            Err(WRONG_ESCAPES)
        }
    }
}

/// A stream whose extent is known, and whose codes are still to be read.
pub(crate) struct Parsed<'a> {
    levels: [Level<'a>; MAX_LEVELS],
    depth: usize,
    innermost: Innermost<'a>,
}

enum Innermost<'a> {
    Raw(&'a [u8]),
    Constant { symbol: u8, count: usize },
}

impl<'a> Parsed<'a> {
    /// Parses a stream of `count` symbols, from 1 to `BLOCK_COUNT`.
    pub(crate) fn new(source: &mut Source<'a>, mut count: usize) -> Decoded<Self> {
        let (mut levels, mut depth) = ([Level::default(); MAX_LEVELS], 0);
        let innermost = loop {
            match if count == 0 { RAW } else { source.byte()? } {
                RAW => break Innermost::Raw(source.take(count)?),
                CONSTANT => {
                    break Innermost::Constant {
                        symbol: source.byte()?,
                        count,
                    };
                }
                width @ 1..=4 => {
                    let level = levels
                        .get_mut(depth)
                        .ok_or("streams are nested too deeply")?;
                    *level = Level::parse(source, width, count)?;
                    (count, depth) = (level.escapes, depth + 1);
                }
                _ => return Err("a stream has an unknown mode"),
            }
        };
        Ok(Self {
            levels,
            depth,
            innermost,
        })
    }

    /// The symbols. They are written to `out` unless they lie in the payload as they are.
    pub(crate) fn decode<'b>(
        &self,
        isa: Isa,
        scratch: &mut Scratch,
        out: &'b mut Block,
    ) -> Decoded<&'b [u8]>
    where
        'a: 'b,
    {
        let count = match (self.decode_inner(isa, scratch)?, &self.innermost) {
            (Some((level, escaped)), _) => level
                .check(isa.decode_level(level, escaped, out))
                .map(|()| level.count)?,
            (None, Innermost::Raw(symbols)) => return Ok(symbols),
            (None, constant) => constant.write(out),
        };
        Ok(&out[..count])
    }

    /// The outermost level, if there is one, and the symbols that its escapes stand for.
    pub(crate) fn decode_inner<'b>(
        &self,
        isa: Isa,
        scratch: &'b mut Scratch,
    ) -> Decoded<Option<(&Level<'a>, &'b Block)>> {
        let Some((outermost, inner_levels)) = self.levels[..self.depth].split_first() else {
            return Ok(None);
        };
        let [inner, outer, _] = &mut scratch.0;
        self.innermost.write(inner);
        for level in inner_levels.iter().rev() {
            level.check(isa.decode_level(level, inner, outer))?;
            std::mem::swap(inner, outer);
        }
        Ok(Some((outermost, inner)))
    }
}

impl Innermost<'_> {
    /// Returns how many symbols that is.
    fn write(&self, out: &mut Block) -> usize {
        match *self {
            Self::Raw(symbols) => {
                out[..symbols.len()].copy_from_slice(symbols);
                symbols.len()
            }
            Self::Constant { symbol, count } => {
                out[..count].fill(symbol);
                count
            }
        }
    }
}
