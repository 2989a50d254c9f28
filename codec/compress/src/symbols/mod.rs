//! Symbol streams: bytes as short codes, in levels, where the highest code means "see the next".
//!
//! Huffman coding would be about 1% smaller and half as fast.

mod block;
mod decode;
mod encode;
mod grid;
mod plan;

pub(crate) use block::{BLOCK_COUNT, Block, Scratch};
pub(crate) use decode::{Level, Parsed};
pub(crate) use encode::StreamEncoder;
pub(crate) use grid::Row;
pub(crate) use plan::Table;

const CONSTANT: u8 = 0;
const RAW: u8 = 8;
const MAX_LEVELS: usize = 6;
