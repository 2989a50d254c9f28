//! Codec 3: each bit field of the elements as a symbol stream of its own.
//!
//! In trained weights only the exponent is predictable, and the other fields end up raw. In floats
//! that were widened, the low fields end up constant.

use varwire_core::DType;
use varwire_core::copy::{Fence, Stream};

use crate::Workspace;
use crate::cursor::{Decoded, Sink, Source, check_width};
use crate::isa::Ahead;
use crate::symbols::{BLOCK_COUNT, Block, Parsed, StreamEncoder};
use crate::word::{load, store};

/// Elements are joined in a buffer of this size, which stays in the first-level cache.
const TILE_LEN: usize = 2048;

/// The masks of `N` fields, which cover a word of `W` bytes.
trait Layout<const W: usize, const N: usize> {
    const MASKS: [u64; N];
}

macro_rules! layouts {
    ($($id:literal $name:ident for $dtypes:pat => $width:literal $masks:expr;)*) => {
        $(
            struct $name;
            impl Layout<$width, { $masks.len() }> for $name {
                const MASKS: [u64; $masks.len()] = $masks;
            }
        )*

        pub(crate) fn encode(work: &mut Workspace, dtype: DType, data: &[u8], sink: &mut Sink) -> Option<()> {
            use DType::*;
            match dtype {
                $($dtypes => sink.put(&[$id]).and_then(|()| encode_as::<_, _, $name>(work, data, sink)),)*
            }
        }

        pub(crate) fn decode(work: &mut Workspace, source: &mut Source, out: &mut [u8], streamed: bool) -> Decoded<()> {
            match source.byte()? {
                $($id => decode_as::<_, _, $name>(work, source, out, streamed),)*
                _ => Err("the layout is unknown"),
            }
        }
    };
}

layouts! {
    1 E4m3 for F8E4M3 => 1 [0x78u64, 0x87];
    2 E5m2 for F8E5M2 => 1 [0x7Cu64, 0x83];
    3 Half for F16 => 2 [0x7C00u64, 0x807F, 0x0380];
    4 Brain for BF16 => 2 [0x7F80u64, 0x807F];
    5 Single for F32 | C64 => 4 [0x7F80_0000u64, 0x807F_0000, 0xFF00, 0xFF];
    6 Double for F64 | C128 => 8 [
        0x0FF0u64 << 48, 0xF000 << 48, 0x000F << 48,
        0xFF << 40, 0xFF << 32, 0xFF << 24, 0xFF << 16, 0xFF << 8, 0xFF,
    ];
    0 Plain for _ => 1 [0xFFu64];
}

/// Whether these are the fields of bf16 or f32, which have kernels of their own.
fn is_common<const W: usize, const N: usize, L: Layout<W, N>>() -> bool {
    matches!(L::MASKS[0], 0x7F80 | 0x7F80_0000)
}

fn encode_as<const W: usize, const N: usize, L: Layout<W, N>>(
    work: &mut Workspace,
    data: &[u8],
    sink: &mut Sink,
) -> Option<()> {
    let (isa, fields) = (work.isa, Block::first::<N>(&mut work.fields));
    let mut encoders: [StreamEncoder; N] = std::array::from_fn(|_| StreamEncoder::default());
    for elements in data.as_chunks::<W>().0.chunks(BLOCK_COUNT) {
        // The next block and this one's output are fetched in a little over two steps for 32 elements.
        let mut ahead = Ahead::new(
            [elements.as_ptr_range().end.cast(), sink.room().as_ptr()],
            14 * W.min(4),
        );
        let done = if is_common::<W, N, L>() {
            isa.split_floats(elements, fields, &mut ahead)
        } else {
            0
        };
        isa.vectorize(
            #[inline(always)]
            || split::<W, N, L>(elements, done, fields),
        );
        for (field, encoder) in fields.iter_mut().zip(&mut encoders) {
            encoder.encode(
                isa,
                field,
                elements.len(),
                &mut work.symbols,
                &mut ahead,
                sink,
            )?;
        }
    }
    Some(())
}

fn decode_as<const W: usize, const N: usize, L: Layout<W, N>>(
    work: &mut Workspace,
    source: &mut Source,
    out: &mut [u8],
    streamed: bool,
) -> Decoded<()> {
    let (isa, payload_len) = (work.isa, source.0.len());
    check_width(W, out.len())?;
    // One for the whole chunk: a fence after each block took a twentieth of the time.
    let _fence = if streamed { Some(Fence) } else { None };
    for elements in out.as_chunks_mut::<W>().0.chunks_mut(BLOCK_COUNT) {
        let (count, before, mut fields) = (elements.len(), source.0, [&[][..]; N]);
        let (first, (first_block, other_blocks)) = (
            Parsed::new(source, count)?,
            Block::first::<N>(&mut work.fields).split_at_mut(1),
        );
        for (field, block) in fields[1..].iter_mut().zip(other_blocks) {
            *field = Parsed::new(source, count)?.decode(isa, &mut work.symbols, block)?;
        }
        if is_common::<W, N, L>()
            && isa.joins_floats(count)
            && let Some((level, escaped)) = first.decode_inner(isa, &mut work.symbols)?
        {
            // The like part of the next chunk, which usually follows and is checksummed first.
            let (next, step_len) = (
                before.as_ptr().wrapping_add(payload_len),
                1 + (before.len() - source.0.len()) * 32 / count,
            );
            let ahead = Ahead::new([next, next.wrapping_add(step_len / 2)], step_len);
            // SAFETY: this function holds the fence, and touches these elements no more.
            #[allow(unsafe_code)]
            let taken =
                unsafe { isa.join_floats(level, escaped, &fields[1..], elements, streamed, ahead) };
            level.check(taken)?;
            continue;
        }
        fields[0] = first.decode(isa, &mut work.symbols, &mut first_block[0])?;
        let mut tile = [0; TILE_LEN];
        Stream::scope(elements.as_flattened_mut(), streamed, |out| {
            for at in (0..count).step_by(TILE_LEN / W) {
                let tile = &mut tile[..TILE_LEN.min((count - at) * W)];
                let fields = fields.map(|field| &field[at..]);
                isa.vectorize(
                    #[inline(always)]
                    || join::<W, N, L>(fields, tile.as_chunks_mut().0),
                );
                out.write(at * W, tile);
            }
        });
    }
    Ok(())
}

#[inline(always)]
fn split<const W: usize, const N: usize, L: Layout<W, N>>(
    elements: &[[u8; W]],
    start: usize,
    fields: &mut [Block; N],
) {
    for (at, element) in (start..elements.len().min(BLOCK_COUNT)).zip(&elements[start..]) {
        for (field, mask) in fields.iter_mut().zip(L::MASKS) {
            let [low, high] = runs(mask);
            field[at] = low.gather(load(element)) | high.gather(load(element));
        }
    }
}

#[inline(always)]
fn join<const W: usize, const N: usize, L: Layout<W, N>>(
    fields: [&[u8]; N],
    elements: &mut [[u8; W]],
) {
    let count = elements.len();
    let mut trimmed = fields;
    trimmed
        .iter_mut()
        .for_each(|field| *field = &field[..count]);
    for (at, element) in elements.iter_mut().enumerate() {
        let mut word = 0;
        for (field, mask) in trimmed.iter().zip(L::MASKS) {
            let [low, high] = runs(mask);
            word |= low.scatter(field[at]) | high.scatter(field[at]);
        }
        *element = store(word);
    }
}

/// Adjacent bits of a word, and how far they move down into their field.
#[derive(Clone, Copy)]
struct Run {
    mask: u64,
    shift: u32,
}

/// A mask has at most two runs. Masks are constants, so this is worked out when compiling.
#[inline(always)]
fn runs(mask: u64) -> [Run; 2] {
    let high = mask & mask.wrapping_add(mask & mask.wrapping_neg());
    let low = mask ^ high;
    let high_shift = high.trailing_zeros() - low.count_ones();
    [
        Run {
            mask: low,
            shift: low.trailing_zeros(),
        },
        Run {
            mask: high,
            shift: high_shift,
        },
    ]
}

impl Run {
    #[inline(always)]
    fn gather(self, word: u64) -> u8 {
        ((word & self.mask) >> self.shift) as u8
    }

    #[inline(always)]
    fn scatter(self, field: u8) -> u64 {
        u64::from(field) << self.shift & self.mask
    }
}
