//! Codecs 1 and 2: LZ4, of the bytes as they are or of their planes.

use lz4_flex::block;
use varwire_core::DType;

use crate::Workspace;
use crate::cursor::{Decoded, Sink, Source};
use crate::word::{by_width, width_of};

pub(crate) fn encode(work: &mut Workspace, data: &[u8], sink: &mut Sink) -> Option<()> {
    // lz4_flex insists on room for its worst case.
    work.lend(block::get_maximum_output_size(data.len()), |_, room| {
        let len = block::compress_into(data, room).ok()?;
        sink.put(&room[..len])
    })
}

pub(crate) fn decode(payload: &[u8], out: &mut [u8]) -> Decoded<()> {
    match block::decompress_into(payload, out) {
        Ok(len) if len == out.len() => Ok(()),
        _ => Err("it is not an LZ4 block of the right length"),
    }
}

pub(crate) fn encode_planes(
    work: &mut Workspace,
    dtype: DType,
    data: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    let width = width_of(dtype);
    sink.put(&[width as u8]).filter(|()| width > 1)?;
    work.lend(data.len(), |work, planes| {
        work.isa.vectorize(
            #[inline(always)]
            || by_width!(width, split(data, planes)),
        );
        encode(work, planes, sink)
    })
}

pub(crate) fn decode_planes(
    work: &mut Workspace,
    source: &mut Source,
    out: &mut [u8],
) -> Decoded<()> {
    let width = source.width(out.len())?;
    if width == 1 {
        return Err("the width is 1");
    }
    work.lend(out.len(), |work, planes| {
        decode(source.take_rest(), planes)?;
        work.isa.vectorize(
            #[inline(always)]
            || by_width!(width, join(planes, out)),
        );
        Ok(())
    })
}

#[inline(always)]
fn split<const W: usize>(data: &[u8], planes: &mut [u8]) {
    let elements = data.as_chunks::<W>().0;
    for index in 0..W {
        for (byte, element) in planes[index * elements.len()..].iter_mut().zip(elements) {
            *byte = (crate::word::load(element) >> (8 * index)) as u8;
        }
    }
}

#[inline(always)]
fn join<const W: usize>(planes: &[u8], out: &mut [u8]) {
    let elements = out.as_chunks_mut::<W>().0;
    let count = elements.len();
    let planes: [&[u8]; W] = std::array::from_fn(|index| &planes[index * count..][..count]);
    for (at, element) in elements.iter_mut().enumerate() {
        *element = std::array::from_fn(|index| planes[index][at]);
    }
}
