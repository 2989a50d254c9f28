//! Codec 4: the steps between non-zero elements, then those elements through another codec.

use varwire_core::DType;

use crate::cursor::{Decoded, Fault, Sink, Source};
use crate::isa::Ahead;
use crate::symbols::{BLOCK_COUNT, Block, Parsed, StreamEncoder};
use crate::word::{by_width, load, width_of};
use crate::{Codec, Isa, Workspace, choose};

/// The step that passes over this many zeros and lists nothing.
const LONG_STEP: u8 = 255;

pub(crate) fn encode(
    work: &mut Workspace,
    dtype: DType,
    data: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    let width = width_of(dtype);
    work.lend(data.len() + data.len() / width, |work, memory| {
        let (listed, steps) = memory.split_at_mut(data.len());
        let (step_count, listed_len) = by_width!(width, list(work.isa, data, steps, listed));
        sink.put(&[width as u8])?;
        sink.put(&(step_count as u32).to_le_bytes())?;
        for steps in steps[..step_count].chunks(BLOCK_COUNT) {
            let [block] = Block::first(&mut work.fields);
            block[..steps.len()].copy_from_slice(steps);
            StreamEncoder::default().encode(
                work.isa,
                block,
                steps.len(),
                &mut work.symbols,
                &mut Ahead::default(),
                sink,
            )?;
        }
        let (listed, codec) = (&listed[..listed_len], choose::dense_codec(dtype));
        let (id, room) = sink.room().split_first_mut()?;
        let room_len = room.len().min(listed_len);
        let (codec, len) = match codec.encode(work, dtype, listed, &mut room[..room_len]) {
            Some(len) => (codec, len),
            None => (Codec::None, Codec::None.encode(work, dtype, listed, room)?),
        };
        *id = codec.id();
        sink.claim(1 + len).map(drop)
    })
}

/// Returns the number of steps, and the size of the listed elements.
fn list<const W: usize>(
    isa: Isa,
    data: &[u8],
    steps: &mut [u8],
    listed: &mut [u8],
) -> (usize, usize) {
    const GROUPS: usize = 16;
    let (elements, listed) = (data.as_chunks::<W>().0, listed.as_chunks_mut::<W>().0);
    let (mut step_count, mut listed_count, mut next) = (0, 0, 0);
    for (tile, start) in elements.chunks(64 * GROUPS).zip((0..).step_by(64 * GROUPS)) {
        let (mut flags, mut masks) = ([[0; 64]; GROUPS], [0; GROUPS]);
        isa.vectorize(
            #[inline(always)]
            || {
                for (flag, element) in flags.as_flattened_mut().iter_mut().zip(tile) {
                    *flag = u8::from(load(element) != 0);
                }
            },
        );
        isa.nonzero_masks(&flags, &mut masks);
        // The next tile arrives from memory while this one's elements are listed.
        let next_tile = tile.as_ptr_range().end.cast::<u8>();
        let mut ahead = Ahead::new([next_tile, next_tile.wrapping_add(64)], 128);
        for (mut mask, start) in masks.into_iter().zip((start..).step_by(64)) {
            for _ in 0..W.div_ceil(2) {
                ahead.step();
            }
            while mask != 0 {
                let at: usize = start + mask.trailing_zeros() as usize;
                while at - next >= LONG_STEP.into() {
                    steps[step_count] = LONG_STEP;
                    (step_count, next) = (step_count + 1, next + usize::from(LONG_STEP));
                }
                (steps[step_count], listed[listed_count]) = ((at - next) as u8, elements[at]);
                (step_count, listed_count, next) = (step_count + 1, listed_count + 1, at + 1);
                mask &= mask - 1;
            }
        }
    }
    (step_count, listed_count * W)
}

pub(crate) fn decode(
    work: &mut Workspace,
    source: &mut Source,
    out: &mut [u8],
) -> Result<(), Fault> {
    let width = source.width(out.len())?;
    let step_count = u32::from_le_bytes(source.array()?) as usize;
    if step_count > out.len() / width {
        return Err(TOO_FAR.into());
    }
    work.lend(step_count * (1 + width), |work, memory| {
        let (steps, listed) = memory.split_at_mut(step_count);

        for steps in steps.chunks_mut(BLOCK_COUNT) {
            let [block] = Block::first(&mut work.fields);
            steps.copy_from_slice(Parsed::new(source, steps.len())?.decode(
                work.isa,
                &mut work.symbols,
                block,
            )?);
        }
        let listed = &mut listed[..width * steps.iter().filter(|&&step| step != LONG_STEP).count()];
        let codec = Codec::from_id(source.byte()?).map_err(Fault::Unknown)?;
        if codec == Codec::Sparse || codec != Codec::None && listed.is_empty() {
            return Err("the inner codec is not allowed".into());
        }
        codec.decode(work, source.take_rest(), listed, false)?;
        Ok(by_width!(width, scatter(steps, listed, out))?)
    })
}

const TOO_FAR: &str = "the steps go past the end";

fn scatter<const W: usize>(steps: &[u8], listed: &[u8], out: &mut [u8]) -> Decoded<()> {
    out.fill(0);
    let (out, mut listed, mut next) = (
        out.as_chunks_mut::<W>().0,
        listed.as_chunks::<W>().0.iter(),
        0,
    );
    for &step in steps {
        next += usize::from(step);
        if step != LONG_STEP
            && let Some(element) = listed.next()
        {
            *out.get_mut(next).ok_or(TOO_FAR)? = *element;
            next += 1;
        }
    }
    if next <= out.len() {
        Ok(())
    } else {
        Err(TOO_FAR)
    }
}
