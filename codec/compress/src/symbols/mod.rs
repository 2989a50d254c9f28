//! Symbol streams, which store up to 16,384 bytes with short codes for the frequent ones.
//!
//! A stream's first byte is its mode. A *constant* stream is one symbol repeated, and a *raw* one
//! is the symbols as they are. Modes 1 to 4 are a [level](crate::level) of codes with that many
//! bits, followed by an inner stream of the symbols that the level has no code for. So the rarer a
//! symbol is, the more levels it passes through, and the more bits it takes.
//!
//! Huffman coding would be about 1% smaller and half as fast. See "Symbol streams" in
//! `format-spec/codecs.md`.

mod decode;
mod encode;
mod plan;

pub(crate) use decode::ParsedStream;
pub(crate) use encode::StreamEncoder;

use crate::level::Block;

const CONSTANT_MODE: u8 = 0;
const RAW_MODE: u8 = 8;

/// The most levels that may lie one inside another.
const MAX_LEVEL_COUNT: usize = 6;

/// The memory in which the levels of a stream are encoded or decoded.
///
/// What one level escapes is what the next level holds. So `symbols` and `escaped` change places
/// from level to level, and they are boxed to make that cheap.
pub(crate) struct Scratch {
    /// The packed codes of the level being encoded.
    planes: Box<Block>,
    /// The symbols of the current level.
    symbols: Box<Block>,
    /// Those of its symbols that it has no code for.
    escaped: Box<Block>,
}

impl Scratch {
    pub(crate) fn new() -> Self {
        Self {
            planes: Box::new(Block::ZERO),
            symbols: Box::new(Block::ZERO),
            escaped: Box::new(Block::ZERO),
        }
    }
}
