//! Codec 4: elements that are mostly zero.
//!
//! Only the non-zero elements are *listed*. Each has a *step*, a byte that counts the zeros before
//! it. For the elements `0 0 a b 0 c 0 0`, the steps are 2, 0, 1 and the listed elements are
//! `a b c`. The steps are stored as symbol streams, and the listed elements through another codec.

use varwire_core::DType;

use crate::codec::Codec;
use crate::codecs;
use crate::cursor::{Fault, ReadResult, Sink, Source};
use crate::isa::{Isa, Prefetcher, Stores};
use crate::level::{Block, MAX_SYMBOL_COUNT};
use crate::symbols::{ParsedStream, StreamEncoder};
use crate::word::{as_elements, as_elements_mut, by_width, to_word, width_of};
use crate::workspace::Workspace;

/// The step that passes over this many zeros and lists nothing. Longer gaps are made of these.
const LONG_STEP: u8 = 255;

/// The encoder searches a *group* of so many elements with one `u64`, which has a bit for each.
const GROUP_COUNT: usize = 64;

/// It finds those bits for a *tile* of so many groups at a time.
const GROUPS_PER_TILE: usize = 16;
const TILE_COUNT: usize = GROUPS_PER_TILE * GROUP_COUNT;

const CACHE_LINE_LEN: usize = 64;

const TOO_FAR: &str = "the steps go past the end";

/// How much [`list_nonzero`] has written.
struct Listing {
    step_count: usize,
    listed_len: usize,
}

/// Writes the width, the steps and the listed elements.
pub(super) fn encode(
    workspace: &mut Workspace,
    dtype: DType,
    data: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    let width = width_of(dtype);
    // At worst every element is listed, and has a step.
    let max_step_count = data.len() / width;
    workspace.with_scratch(data.len() + max_step_count, |workspace, buffer| {
        let (listed, steps) = buffer.split_at_mut(data.len());
        let listing = by_width!(width, list_nonzero(workspace.isa, data, steps, listed));

        sink.put(&[width as u8])?;
        sink.put(&(listing.step_count as u32).to_le_bytes())?;
        write_steps(workspace, &steps[..listing.step_count], sink)?;
        write_listed(workspace, dtype, &listed[..listing.listed_len], sink)
    })
}

/// Copies the non-zero elements of `data` to `listed`, and writes their steps to `steps`.
///
/// A branch on each element would often be mispredicted. So vector instructions first make a mask
/// of the non-zero elements, and the loop then visits only the bits that are set.
fn list_nonzero<const W: usize>(
    isa: Isa,
    data: &[u8],
    steps: &mut [u8],
    listed: &mut [u8],
) -> Listing {
    let elements = as_elements::<W>(data);
    let listed = as_elements_mut::<W>(listed);
    let mut step_count = 0;
    let mut listed_count = 0;
    // The position that the steps so far lead to.
    let mut reached = 0;

    for (tile_index, tile) in elements.chunks(TILE_COUNT).enumerate() {
        let masks = nonzero_masks(isa, tile);

        // The next tile arrives from memory while this one is listed, two cache lines at a step.
        let next_tile = tile.as_ptr_range().end.cast::<u8>();
        let starts = [next_tile, next_tile.wrapping_add(CACHE_LINE_LEN)];
        let mut prefetcher = Prefetcher::new(starts, 2 * CACHE_LINE_LEN);

        for (group_index, mut mask) in masks.into_iter().enumerate() {
            // A group takes up `W` cache lines.
            for _ in 0..W.div_ceil(2) {
                prefetcher.step();
            }

            let group_start = tile_index * TILE_COUNT + group_index * GROUP_COUNT;
            while mask != 0 {
                let position = group_start + mask.trailing_zeros() as usize;
                while position - reached >= usize::from(LONG_STEP) {
                    steps[step_count] = LONG_STEP;
                    step_count += 1;
                    reached += usize::from(LONG_STEP);
                }

                let element = elements[position];
                steps[step_count] = (position - reached) as u8;
                step_count += 1;
                listed[listed_count] = element;
                listed_count += 1;
                reached = position + 1;

                // This clears the lowest bit that is set.
                mask &= mask - 1;
            }
        }
    }
    Listing {
        step_count,
        listed_len: listed_count * W,
    }
}

/// For each group of a tile, a mask whose bit `i` is set if element `i` is not zero.
#[inline(always)]
fn nonzero_masks<const W: usize>(isa: Isa, tile: &[[u8; W]]) -> [u64; GROUPS_PER_TILE] {
    // Going by way of a byte for each element lets one kernel serve every width.
    let mut flags = [[0; GROUP_COUNT]; GROUPS_PER_TILE];
    let mut masks = [0; GROUPS_PER_TILE];
    isa.vectorize(
        #[inline(always)]
        || {
            for (flag, element) in flags.as_flattened_mut().iter_mut().zip(tile) {
                *flag = u8::from(to_word(element) != 0);
            }
        },
    );
    isa.nonzero_masks(&flags, &mut masks);
    masks
}

/// Writes the steps as symbol streams.
fn write_steps(workspace: &mut Workspace, steps: &[u8], sink: &mut Sink) -> Option<()> {
    for symbols in steps.chunks(MAX_SYMBOL_COUNT) {
        let [block] = Block::first(&mut workspace.blocks);
        block[..symbols.len()].copy_from_slice(symbols);
        StreamEncoder::default().encode(
            workspace.isa,
            block,
            symbols.len(),
            &mut workspace.scratch,
            &mut Prefetcher::idle(),
            sink,
        )?;
    }
    Some(())
}

/// Writes the id of the inner codec, and its payload for the listed elements.
fn write_listed(
    workspace: &mut Workspace,
    dtype: DType,
    listed: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    let (id, room) = sink.room().split_first_mut()?;

    // The dense codec gets no more room than the elements take as they are. If that is too little,
    // they are stored as they are.
    let mut codec = codecs::dense_codec(dtype);
    let dense_room_len = room.len().min(listed.len());
    let mut len = codecs::encode(codec, workspace, dtype, listed, &mut room[..dense_room_len]);
    if len.is_none() {
        codec = Codec::None;
        len = codecs::encode(codec, workspace, dtype, listed, room);
    }

    *id = codec.id();
    sink.claim(1 + len?)?;
    Some(())
}

/// Reads what [`encode`] writes.
pub(super) fn decode(
    workspace: &mut Workspace,
    source: &mut Source,
    out: &mut [u8],
) -> Result<(), Fault> {
    let width = source.take_width(out.len())?;
    let step_count = u32::from_le_bytes(source.array()?) as usize;
    // Each step covers at least one element. This check also bounds the buffer below.
    if step_count > out.len() / width {
        return Err(Fault::Invalid(TOO_FAR));
    }

    let max_listed_len = step_count * width;
    workspace.with_scratch(step_count + max_listed_len, |workspace, buffer| {
        let (steps, listed) = buffer.split_at_mut(step_count);
        read_steps(workspace, source, steps)?;

        let listed_count = steps.iter().filter(|&&step| step != LONG_STEP).count();
        let listed = &mut listed[..listed_count * width];
        read_listed(workspace, source, listed)?;

        by_width!(width, scatter(steps, listed, out))?;
        Ok(())
    })
}

/// Fills `steps` from their symbol streams.
fn read_steps(workspace: &mut Workspace, source: &mut Source, steps: &mut [u8]) -> ReadResult<()> {
    for symbols in steps.chunks_mut(MAX_SYMBOL_COUNT) {
        let [block] = Block::first(&mut workspace.blocks);
        let stream = ParsedStream::parse(source, symbols.len())?;
        let decoded = stream.decode(workspace.isa, &mut workspace.scratch, block)?;
        symbols.copy_from_slice(decoded);
    }
    Ok(())
}

/// Fills `listed` from the rest of the payload, through the inner codec.
fn read_listed(
    workspace: &mut Workspace,
    source: &mut Source,
    listed: &mut [u8],
) -> Result<(), Fault> {
    let codec = Codec::from_id(source.byte()?).map_err(Fault::UnknownCodec)?;
    // A sparse payload within a sparse payload would let the recursion go to any depth.
    if codec == Codec::Sparse || (listed.is_empty() && codec != Codec::None) {
        return Err(Fault::Invalid("the inner codec is not allowed"));
    }
    // The elements are read again at once, so they should stay in the cache.
    codecs::decode(codec, workspace, source.take_rest(), listed, Stores::Cached)
}

/// Puts each listed element where its step leads, and zeros everywhere else.
fn scatter<const W: usize>(steps: &[u8], listed: &[u8], out: &mut [u8]) -> ReadResult<()> {
    out.fill(0);
    let elements = as_elements_mut::<W>(out);
    let mut listed = as_elements::<W>(listed).iter();

    let mut position = 0;
    for &step in steps {
        position += usize::from(step);
        if step != LONG_STEP
            && let Some(element) = listed.next()
        {
            let place = elements.get_mut(position).ok_or(TOO_FAR)?;
            *place = *element;
            position += 1;
        }
    }

    // Long steps at the end list nothing, so the loop has not checked them.
    if position > elements.len() {
        return Err(TOO_FAR);
    }
    Ok(())
}
