//! The codecs `lz4` and `lz4-planes` of `format-spec/codecs.md`: LZ4, of the bytes as they are or
//! of their planes.
//!
//! A *plane* is one byte of every element: plane 0 has all the lowest bytes, plane 1 the next, and
//! so on. Where only some bytes of the elements repeat, the planes bring those together.

use lz4_flex::block;
use varwire_core::DType;

use crate::cursor::{ReadResult, Sink, Source};
use crate::word::{as_elements, as_elements_mut, by_width, to_word, width_of};
use crate::workspace::Workspace;

/// Writes `data` as one LZ4 block. Gives `None` if that does not fit in the sink.
pub(super) fn encode(workspace: &mut Workspace, data: &[u8], sink: &mut Sink) -> Option<()> {
    // lz4_flex insists on room for its worst case, which is more than the sink has.
    let worst_len = block::get_maximum_output_size(data.len());
    workspace.with_scratch(worst_len, |_, buffer| {
        let len = block::compress_into(data, buffer).ok()?;
        sink.put(&buffer[..len])
    })
}

/// Decodes one LZ4 block into all of `out`.
pub(super) fn decode(payload: &[u8], out: &mut [u8]) -> ReadResult<()> {
    match block::decompress_into(payload, out) {
        Ok(len) if len == out.len() => Ok(()),
        _ => Err("it is not an LZ4 block of the right length"),
    }
}

/// Writes the width, and then the planes of `data` as one LZ4 block. Elements of one byte are
/// their own plane, so the format does not allow them here. Gives `None` for those, and if the
/// block does not fit in the sink.
pub(super) fn encode_planes(
    workspace: &mut Workspace,
    dtype: DType,
    data: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    let width = width_of(dtype);
    if width == 1 {
        return None;
    }
    sink.put(&[width as u8])?;

    workspace.with_scratch(data.len(), |workspace, planes| {
        // `vectorize` compiles the loop for this CPU's vector instructions, and `by_width!` picks
        // the copy of it that has this width as a constant.
        workspace.isa.vectorize(
            #[inline(always)]
            || by_width!(width, split_into_planes(data, planes)),
        );
        encode(workspace, planes, sink)
    })
}

/// Reads what [`encode_planes`] writes.
pub(super) fn decode_planes(
    workspace: &mut Workspace,
    source: &mut Source,
    out: &mut [u8],
) -> ReadResult<()> {
    let width = source.take_width(out.len())?;
    if width == 1 {
        return Err("the width is 1");
    }

    workspace.with_scratch(out.len(), |workspace, planes| {
        decode(source.take_rest(), planes)?;
        workspace.isa.vectorize(
            #[inline(always)]
            || by_width!(width, join_planes(planes, out)),
        );
        Ok(())
    })
}

/// Writes the `W` planes of `data`, one after another.
#[inline(always)]
fn split_into_planes<const W: usize>(data: &[u8], planes: &mut [u8]) {
    let elements = as_elements::<W>(data);
    for plane_index in 0..W {
        let plane = &mut planes[plane_index * elements.len()..];
        for (byte, element) in plane.iter_mut().zip(elements) {
            // Shifting the whole element, where indexing would do, suits vector instructions.
            *byte = (to_word(element) >> (8 * plane_index)) as u8;
        }
    }
}

/// Undoes [`split_into_planes`].
#[inline(always)]
fn join_planes<const W: usize>(planes: &[u8], out: &mut [u8]) {
    let elements = as_elements_mut::<W>(out);
    let count = elements.len();
    // With each plane cut to exactly `count` bytes, the loop needs no bounds checks.
    let planes: [&[u8]; W] = std::array::from_fn(|plane| &planes[plane * count..][..count]);
    for (index, element) in elements.iter_mut().enumerate() {
        *element = std::array::from_fn(|plane| planes[plane][index]);
    }
}
