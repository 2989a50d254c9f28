//! Codec 3: each bit field of the elements as a symbol stream of its own.
//!
//! The elements are taken in blocks of 16,384. A [layout] cuts each element into fields of at most
//! a byte, and the block is stored as one stream for each field. In trained weights only the
//! exponent is predictable, so its stream shrinks and the others end up raw. In floats that were
//! widened from a shorter type, the low fields end up constant.

mod layout;

use varwire_core::DType;
use varwire_core::copy::{Fence, Stream};
use varwire_core::number::Component;

use crate::cursor::{ReadResult, Sink, Source, check_whole_elements};
use crate::isa::{Isa, Prefetcher, Stores};
use crate::level::{Block, MAX_SYMBOL_COUNT};
use crate::symbols::{ParsedStream, StreamEncoder};
use crate::word::{as_elements, as_elements_mut};
use crate::workspace::Workspace;
use layout::{BF16, Bytes, F8E4M3, F8E5M2, F16, F32, F64, Layout};

/// Elements are joined in a buffer of this size, which stays in the first-level cache.
const TILE_LEN: usize = 2048;

/// Writes the id of the layout that suits `dtype`, and then the streams of each block. What is not
/// a float with a layout of its own is taken as bytes.
pub(super) fn encode(
    workspace: &mut Workspace,
    dtype: DType,
    data: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    let Component::Float(float) = dtype.component() else {
        return encode_as::<_, _, Bytes>(workspace, data, sink);
    };
    match (float.exponent_bits, float.mantissa_bits) {
        // A byte of fp4 is two elements. The masks of f8e4m3 give each field the magnitude of one
        // of them and the sign of the other, and so 16 symbols, which a stream can all code.
        (2, 1) => encode_as::<_, _, F8E4M3>(workspace, data, sink),
        (4, 3) => encode_as::<_, _, F8E4M3>(workspace, data, sink),
        (5, 2) => encode_as::<_, _, F8E5M2>(workspace, data, sink),
        (5, 10) => encode_as::<_, _, F16>(workspace, data, sink),
        (8, 7) => encode_as::<_, _, BF16>(workspace, data, sink),
        (8, 23) => encode_as::<_, _, F32>(workspace, data, sink),
        (11, 52) => encode_as::<_, _, F64>(workspace, data, sink),
        _ => encode_as::<_, _, Bytes>(workspace, data, sink),
    }
}

/// Reads what [`encode`] writes.
pub(super) fn decode(
    workspace: &mut Workspace,
    source: &mut Source,
    out: &mut [u8],
    stores: Stores,
) -> ReadResult<()> {
    match source.byte()? {
        Bytes::ID => decode_as::<_, _, Bytes>(workspace, source, out, stores),
        F8E4M3::ID => decode_as::<_, _, F8E4M3>(workspace, source, out, stores),
        F8E5M2::ID => decode_as::<_, _, F8E5M2>(workspace, source, out, stores),
        F16::ID => decode_as::<_, _, F16>(workspace, source, out, stores),
        BF16::ID => decode_as::<_, _, BF16>(workspace, source, out, stores),
        F32::ID => decode_as::<_, _, F32>(workspace, source, out, stores),
        F64::ID => decode_as::<_, _, F64>(workspace, source, out, stores),
        _ => Err("the layout is unknown"),
    }
}

/// Encodes with the layout `L`, which cuts elements of `W` bytes into `N` fields.
fn encode_as<const W: usize, const N: usize, L: Layout<W, N>>(
    workspace: &mut Workspace,
    data: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    sink.put(&[L::ID])?;

    let isa = workspace.isa;
    let scratch = &mut workspace.scratch;
    let fields = Block::first::<N>(&mut workspace.blocks);
    // Each field has an encoder of its own, which carries its plan from block to block.
    let mut encoders: [StreamEncoder; N] = std::array::from_fn(|_| StreamEncoder::default());

    for elements in as_elements::<W>(data).chunks(MAX_SYMBOL_COUNT) {
        // The next block and the room for this one's streams are fetched during the work. The
        // kernels take a little over two steps for 32 elements, so a step is worth 14 elements.
        let next_block = elements.as_ptr_range().end.cast();
        let step_len = 14 * W.min(4);
        let mut prefetcher = Prefetcher::new([next_block, sink.room().as_ptr()], step_len);

        // A kernel splits as many elements as fill whole vectors, and portable code does the rest.
        let split_count = if L::HAS_KERNELS {
            isa.split_floats(elements, fields, &mut prefetcher)
        } else {
            0
        };
        isa.vectorize(
            #[inline(always)]
            || layout::split::<W, N, L>(elements, split_count, fields),
        );

        for (field, encoder) in fields.iter_mut().zip(&mut encoders) {
            encoder.encode(isa, field, elements.len(), scratch, &mut prefetcher, sink)?;
        }
    }
    Some(())
}

/// Decodes with the layout `L`, which cuts elements of `W` bytes into `N` fields.
fn decode_as<const W: usize, const N: usize, L: Layout<W, N>>(
    workspace: &mut Workspace,
    source: &mut Source,
    out: &mut [u8],
    stores: Stores,
) -> ReadResult<()> {
    check_whole_elements(out.len(), W)?;
    let isa = workspace.isa;
    let scratch = &mut workspace.scratch;
    let payload_len = source.rest().len();

    // Non-temporal stores are completed when this is dropped, however the function ends. One fence
    // serves the whole chunk, since a fence after each block would take a twentieth of the time.
    let _fence = if stores.is_non_temporal() {
        Some(Fence)
    } else {
        None
    };

    for elements in as_elements_mut::<W>(out).chunks_mut(MAX_SYMBOL_COUNT) {
        let count = elements.len();
        let unread = source.rest();
        let blocks = Block::first::<N>(&mut workspace.blocks);
        let (first_block, other_blocks) = blocks.split_at_mut(1);

        // The first field, which is a float's exponent, is only parsed for now.
        let first_stream = ParsedStream::parse(source, count)?;
        let mut fields: [&[u8]; N] = [&[]; N];
        for (field, block) in fields[1..].iter_mut().zip(other_blocks) {
            let stream = ParsedStream::parse(source, count)?;
            *field = stream.decode(isa, scratch, block)?;
        }

        // The fast way: a kernel decodes the outermost level of the exponents, and joins them with
        // the other fields while they are still in registers.
        if L::HAS_KERNELS
            && isa.can_join_floats(count)
            && let Some(level) = first_stream.outermost_level()
        {
            let escaped = first_stream.decode_escaped(isa, scratch)?;
            let streams = &unread[..unread.len() - source.rest().len()];
            let prefetcher = next_payload_prefetcher(streams, payload_len, count);

            // SAFETY: `can_join_floats` has accepted the count. This function holds the fence, and
            // does not touch these elements again.
            #[allow(unsafe_code)]
            let escape_count = unsafe {
                isa.join_floats(level, escaped, &fields[1..], elements, stores, prefetcher)
            };
            level.check_escape_count(escape_count)?;
        } else {
            fields[0] = first_stream.decode(isa, scratch, &mut first_block[0])?;
            join_in_tiles::<W, N, L>(isa, fields, elements, stores);
        }
    }
    Ok(())
}

/// A prefetcher for the part of the next chunk's payload that matches `streams`, the streams of one
/// block of `count` elements. That payload usually follows this one in memory, is about as long,
/// and is about to be checksummed.
#[inline(always)]
fn next_payload_prefetcher(streams: &[u8], payload_len: usize, count: usize) -> Prefetcher {
    // The kernel takes a step for every 32 elements. Each step fetches in two places, half a step
    // apart, since a step can be longer than a cache line.
    let step_len = 1 + streams.len() * 32 / count;
    let start = streams.as_ptr().wrapping_add(payload_len);
    Prefetcher::new([start, start.wrapping_add(step_len / 2)], step_len)
}

/// Joins `fields` into `elements` with the portable code. That code has only ordinary stores, so it
/// fills a small buffer, the *tile*, which is then copied out with the stores that were asked for.
#[inline(always)]
fn join_in_tiles<const W: usize, const N: usize, L: Layout<W, N>>(
    isa: Isa,
    fields: [&[u8]; N],
    elements: &mut [[u8; W]],
    stores: Stores,
) {
    let count = elements.len();
    let out = elements.as_flattened_mut();
    let mut buffer = [0; TILE_LEN];

    Stream::scope(out, stores.is_non_temporal(), |out| {
        for start in (0..count).step_by(TILE_LEN / W) {
            let tile_len = TILE_LEN.min((count - start) * W);
            let tile = &mut buffer[..tile_len];
            let tile_fields = fields.map(|field| &field[start..]);
            isa.vectorize(
                #[inline(always)]
                || layout::join::<W, N, L>(tile_fields, as_elements_mut(tile)),
            );
            out.write(start * W, tile);
        }
    });
}
