//! Reads symbol streams, in two steps.
//!
//! Parsing goes from the outermost level inwards, and finds where each level lies. Decoding then
//! goes from the inside out, since a level needs the symbols that its escapes stand for.

use super::{CONSTANT_MODE, MAX_LEVEL_COUNT, RAW_MODE, Scratch};
use crate::cursor::{ReadResult, Source};
use crate::isa::Isa;
use crate::level::{Block, Level, MAX_CODE_BITS, MAX_SYMBOL_COUNT};

/// A stream whose extent is known, and whose codes are still to be decoded.
pub(crate) struct ParsedStream<'a> {
    /// The levels, from the outermost inwards. Only the first `level_count` are in use.
    levels: [Level<'a>; MAX_LEVEL_COUNT],
    level_count: usize,
    innermost: Innermost<'a>,
}

/// What lies inside all the levels. If there are no levels, it is the whole stream.
enum Innermost<'a> {
    Raw(&'a [u8]),
    Constant { symbol: u8, count: usize },
}

impl<'a> ParsedStream<'a> {
    /// Parses a stream of `count` symbols, and leaves `source` at its end.
    pub(crate) fn parse(source: &mut Source<'a>, mut count: usize) -> ReadResult<Self> {
        debug_assert!((1..=MAX_SYMBOL_COUNT).contains(&count));
        let mut levels = [Level::default(); MAX_LEVEL_COUNT];
        let mut level_count = 0;

        let innermost = loop {
            // A level without escapes has no inner stream, not even a mode byte.
            if count == 0 {
                break Innermost::Raw(&[]);
            }
            match source.byte()? {
                RAW_MODE => break Innermost::Raw(source.take(count)?),
                CONSTANT_MODE => {
                    let symbol = source.byte()?;
                    break Innermost::Constant { symbol, count };
                }
                code_bits @ 1..=MAX_CODE_BITS => {
                    if level_count == MAX_LEVEL_COUNT {
                        return Err("streams are nested too deeply");
                    }
                    let level = Level::parse(source, code_bits, count)?;
                    levels[level_count] = level;
                    level_count += 1;
                    count = level.escape_count;
                }
                _ => return Err("a stream has an unknown mode"),
            }
        };
        Ok(Self {
            levels,
            level_count,
            innermost,
        })
    }

    /// The stream's symbols. Those of a raw stream are borrowed from the payload, and all others
    /// are written to `out`.
    pub(crate) fn decode<'b>(
        &self,
        isa: Isa,
        scratch: &mut Scratch,
        out: &'b mut Block,
    ) -> ReadResult<&'b [u8]>
    where
        'a: 'b,
    {
        if let Some(level) = self.outermost_level() {
            let escaped = self.decode_escaped(isa, scratch)?;
            let escape_count = isa.decode_level(level, escaped, out);
            level.check_escape_count(escape_count)?;
            return Ok(&out[..level.count]);
        }

        match self.innermost {
            Innermost::Raw(symbols) => Ok(symbols),
            Innermost::Constant { symbol, count } => {
                out[..count].fill(symbol);
                Ok(&out[..count])
            }
        }
    }

    /// The first level, unless the stream is raw or constant.
    #[inline]
    pub(crate) fn outermost_level(&self) -> Option<&Level<'a>> {
        self.levels[..self.level_count].first()
    }

    /// Decodes everything inside the [outermost level](Self::outermost_level), which must exist.
    /// Returns the symbols that its escapes stand for.
    pub(crate) fn decode_escaped<'b>(
        &self,
        isa: Isa,
        scratch: &'b mut Scratch,
    ) -> ReadResult<&'b Block> {
        debug_assert!(self.level_count > 0);
        match self.innermost {
            Innermost::Raw(symbols) => scratch.escaped[..symbols.len()].copy_from_slice(symbols),
            Innermost::Constant { symbol, count } => scratch.escaped[..count].fill(symbol),
        }

        let inner_levels = &self.levels[1..self.level_count];
        for level in inner_levels.iter().rev() {
            let escape_count = isa.decode_level(level, &scratch.escaped, &mut scratch.symbols);
            level.check_escape_count(escape_count)?;
            // This level's symbols are what the level around it has escaped.
            std::mem::swap(&mut scratch.escaped, &mut scratch.symbols);
        }
        Ok(&scratch.escaped)
    }
}
