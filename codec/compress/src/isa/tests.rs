//! Holds the kernels of every instruction set that this CPU has to plain models of the format.
//!
//! Together the tests reach every `unsafe` block of the crate that this CPU can run, at odd lengths
//! and alignments. Inputs and outputs end exactly where their allocation does, so that the address
//! sanitizer sees any access past them.
//!
//! Under Miri the cases are fewer, and non-temporal stores are left out, since it cannot run inline
//! assembly. It detects only the instructions that are enabled with `-C target-feature`.

use varwire_core::DType;
use varwire_core::copy::Fence;

use super::{Isa, Prefetcher, Stores};
use crate::cursor::Source;
use crate::level::{Block, Level, MAX_COLUMN_COUNT, Table};
use crate::{Codec, Compression};

/// Counts of symbols around the edges of a vector, of a row of vectors, and of a block.
const COUNTS: &[usize] = if cfg!(miri) {
    &[1, 9, 257, 519]
} else {
    &[
        1, 2, 7, 8, 9, 31, 33, 63, 65, 255, 256, 257, 511, 512, 519, 1001, 16_377, 16_383, 16_384,
    ]
};

/// Counts of floats whose rows are whole AVX2 vectors. Only some are whole AVX-512 vectors.
const JOINED_COUNTS: &[usize] = if cfg!(miri) {
    &[256, 512]
} else {
    &[256, 512, 768, 1536, 16_384]
};

/// Distances from a multiple of 64, which suit both kinds of non-temporal store, one, or neither.
const MISALIGNMENTS: &[usize] = if cfg!(miri) {
    &[0, 1]
} else {
    &[0, 1, 2, 16, 33, 48, 63]
};

const STORES: &[Stores] = if cfg!(miri) {
    &[Stores::Cached]
} else {
    &[Stores::Cached, Stores::NonTemporal]
};

/// The byte that memory holds before a kernel writes to it. As a plane, it is all escapes.
const DIRT: u8 = 0xFF;

/// The symbols that the tables have slots for, the most frequent first. Their low four bits are
/// distinct, and so are their high four.
const RANKED: [u8; 16] = [
    0x78, 0x87, 0x69, 0x96, 0x5A, 0xA5, 0x4B, 0xB4, 0x3C, 0xC3, 0x2D, 0xD2, 0x1E, 0xE1, 0x0F, 0xF0,
];

#[test]
fn encode_level_packs_the_codes_and_collects_the_escapes() {
    for case in level_cases(COUNTS) {
        let count = case.symbols.len();
        for &isa in Isa::all() {
            for slot_shift in [0, 4] {
                let table = Table::new(case.code_bits, slot_shift, &RANKED, 0);
                let mut planes = block_of(&[]);
                let mut escaped = block_of(&[]);

                let escape_count = isa.encode_level(
                    &mut block_of(&case.symbols),
                    count,
                    &table,
                    &mut planes,
                    &mut escaped,
                    &mut Prefetcher::idle(),
                );

                let context = format!("{isa:?}, {count} codes of {} bits", case.code_bits);
                assert!(escaped[..escape_count] == case.escaped, "{context}");
                for (plane, expected) in planes.chunks(MAX_COLUMN_COUNT).zip(&case.planes) {
                    assert!(plane.starts_with(expected), "{context}");
                }
            }
        }
    }
}

#[test]
fn decode_level_gives_the_symbols_whatever_follows_the_planes() {
    for case in level_cases(COUNTS) {
        let count = case.symbols.len();
        // With nothing after it, the last plane ends inside a vector.
        for following_len in [0, 64] {
            let payload = case.payload(following_len);
            let level = case.parse(&payload);
            for &isa in Isa::all() {
                let mut out = block_of(&[]);

                let escape_count = isa.decode_level(&level, &block_of(&case.escaped), &mut out);

                let context = format!("{isa:?}, {count} codes of {} bits", case.code_bits);
                assert_eq!(escape_count, case.escaped.len(), "{context}");
                assert!(out[..count] == case.symbols, "{context}");
            }
        }
    }
}

#[test]
fn split_floats_gives_the_fields_of_whole_vectors() {
    check_split_floats::<2>();
    check_split_floats::<4>();
}

fn check_split_floats<const W: usize>() {
    for &count in COUNTS {
        let fields: [Vec<u8>; W] = std::array::from_fn(|field| noise(count, field as u64));
        let floats = floats_of(&fields);
        for &misalignment in MISALIGNMENTS {
            let mut input = Misaligned::new(floats.len(), misalignment);
            input.bytes().copy_from_slice(&floats);
            let (elements, _) = input.bytes().as_chunks::<W>();
            for &isa in vector_sets() {
                let mut blocks = vec![Block::ZERO; W];

                let split_count = isa.split_floats(elements, &mut blocks, &mut Prefetcher::idle());

                let context = format!("{isa:?}, {count} floats of {W} bytes at {misalignment}");
                assert!(
                    split_count <= count && count - split_count < 64,
                    "{context}"
                );
                for (block, field) in blocks.iter().zip(&fields) {
                    assert!(block[..split_count] == field[..split_count], "{context}");
                }
            }
        }
    }
}

#[test]
fn join_floats_gives_the_elements_with_either_kind_of_store() {
    for case in level_cases(JOINED_COUNTS) {
        for &misalignment in MISALIGNMENTS {
            for &stores in STORES {
                check_join_floats::<2>(&case, misalignment, stores);
                check_join_floats::<4>(&case, misalignment, stores);
            }
        }
    }
}

/// Joins floats whose exponents are the symbols of `case`.
fn check_join_floats<const W: usize>(case: &LevelCase, misalignment: usize, stores: Stores) {
    let count = case.symbols.len();
    let mut fields: [Vec<u8>; W] = std::array::from_fn(|field| noise(count, field as u64));
    fields[0] = case.symbols.clone();
    let other_fields: Vec<&[u8]> = fields[1..].iter().map(Vec::as_slice).collect();
    let expected = floats_of(&fields);
    let payload = case.payload(0);
    let level = case.parse(&payload);
    let escaped = block_of(&case.escaped);

    for &isa in vector_sets() {
        assert!(isa.can_join_floats(count));
        let mut out = Misaligned::new(count * W, misalignment);
        let (elements, _) = out.bytes().as_chunks_mut::<W>();
        let prefetcher = Prefetcher::new([payload.as_ptr(); 2], 64);

        // SAFETY: the count was accepted above, and the fence below comes before `out` is read.
        #[allow(unsafe_code)]
        let escape_count = unsafe {
            isa.join_floats(
                &level,
                &escaped,
                &other_fields,
                elements,
                stores,
                prefetcher,
            )
        };
        if stores.is_non_temporal() {
            drop(Fence);
        }

        let context = format!("{isa:?}, {count} of {W} bytes at {misalignment}, {stores:?}");
        assert_eq!(escape_count, case.escaped.len(), "{context}");
        assert!(out.bytes() == expected, "{context}");
        assert!(out.is_untouched_before(), "{context}");
    }
}

#[test]
fn nonzero_masks_has_a_bit_for_each_byte_that_is_not_zero() {
    // Group `g` has a single byte that is not zero, in lane `g`. The last group has no zeros.
    let mut flags = vec![[0; 64]; 64];
    let mut expected = Vec::new();
    for (lane, group) in flags.iter_mut().enumerate() {
        group[lane] = [1, 0x7F, 0x80][lane % 3];
        expected.push(1 << lane);
    }
    flags.push([0xFF; 64]);
    expected.push(u64::MAX);

    for &isa in Isa::all() {
        let mut masks = vec![0x5555; flags.len()];
        isa.nonzero_masks(&flags, &mut masks);
        assert_eq!(masks, expected, "{isa:?}");
    }
}

/// This reaches the loops that `vectorize` compiles, and the `fields` codec's call of the kernel.
#[test]
fn whole_chunks_are_alike_on_every_set() {
    // The first count suits `join_floats`, and the second leaves a tail for the portable code.
    for count in [512, 777] {
        let exponents = skewed_symbols(count, 0);
        let low_bytes = [noise(count, 1), noise(count, 2), noise(count, 3)];
        let [mantissas, second_bytes, first_bytes] = low_bytes;
        let halves = floats_of(&[exponents.clone(), mantissas.clone()]);
        let singles = floats_of(&[exponents, mantissas, second_bytes, first_bytes]);
        check_chunk(Compression::Auto, DType::BF16, &halves, Codec::Fields);
        check_chunk(Compression::Auto, DType::F32, &singles, Codec::Fields);

        let mut ids = Vec::new();
        let mut mostly_zeros = vec![0; 4 * count];
        for (index, byte) in noise(count, 4).into_iter().enumerate() {
            ids.extend((1000 * index as u32 + u32::from(byte)).to_le_bytes());
            if byte < 32 {
                mostly_zeros[4 * index..][..4].copy_from_slice(&noise(4, index as u64));
            }
        }
        check_chunk(Compression::Auto, DType::U32, &ids, Codec::Integers);
        check_chunk(Compression::Lz4, DType::U32, &ids, Codec::Lz4Planes);
        check_chunk(Compression::Auto, DType::F32, &mostly_zeros, Codec::Sparse);
    }
}

/// Checks that every set makes the same payload of `data` with `codec`, and decodes it again.
fn check_chunk(compression: Compression, dtype: DType, data: &[u8], codec: Codec) {
    let compress = |isa: Isa| {
        let mut out = vec![DIRT; data.len()];
        let (chosen, len) = isa.compress(compression, dtype, data, &mut out).unwrap();
        assert_eq!(chosen, codec, "{isa:?}, {dtype}");
        out[..len].to_vec()
    };
    let payload = compress(Isa::SCALAR);

    for &isa in Isa::all() {
        assert!(compress(isa) == payload, "{isa:?}, {codec:?}, {dtype}");
        for &misalignment in MISALIGNMENTS {
            for &stores in STORES {
                let mut out = Misaligned::new(data.len(), misalignment);
                let streamed = stores.is_non_temporal();

                isa.decompress(codec, &payload, out.bytes(), streamed)
                    .unwrap();

                let context = format!("{isa:?}, {codec:?}, {dtype} at {misalignment}, {stores:?}");
                assert!(out.bytes() == data, "{context}");
                assert!(out.is_untouched_before(), "{context}");
            }
        }
    }
}

/// Some symbols, and the level that the specification makes of them with the table [`RANKED`].
struct LevelCase {
    code_bits: u8,
    symbols: Vec<u8>,
    planes: Vec<Vec<u8>>,
    escaped: Vec<u8>,
}

/// For each count and each size of code, levels with some escapes, with none, and with only those.
fn level_cases(counts: &[usize]) -> Vec<LevelCase> {
    let mut cases = Vec::new();
    for &count in counts {
        for code_bits in 1..=4 {
            let seed = code_bits.into();
            cases.push(LevelCase::new(code_bits, skewed_symbols(count, seed)));
            if !cfg!(miri) {
                cases.push(LevelCase::new(code_bits, vec![RANKED[0]; count]));
                cases.push(LevelCase::new(code_bits, vec![0; count]));
            }
        }
    }
    cases
}

impl LevelCase {
    /// Follows "Symbol streams" in `format-spec/codecs.md`, one code at a time.
    fn new(code_bits: u8, symbols: Vec<u8>) -> Self {
        let escape = (1 << code_bits) - 1;
        let column_count = symbols.len().div_ceil(8);
        let mut planes = vec![vec![0; column_count]; code_bits.into()];
        let mut escaped = Vec::new();

        for (index, &symbol) in symbols.iter().enumerate() {
            let rank = RANKED[..escape].iter().position(|&coded| coded == symbol);
            if rank.is_none() {
                escaped.push(symbol);
            }

            let code = rank.unwrap_or(escape) as u8;
            let row = index / column_count;
            let column = index % column_count;
            match code_bits {
                1 => planes[0][column] |= code << row,
                2 | 3 => planes[row / 4][column] |= (code & 0b11) << (2 * (row % 4)),
                _ => planes[row / 2][column] |= code << (4 * (row % 2)),
            }
            if code_bits == 3 {
                planes[2][column] |= (code >> 2) << row;
            }
        }
        Self {
            code_bits,
            symbols,
            planes,
            escaped,
        }
    }

    /// The level's bytes after its mode, and then `following_len` bytes of dirt.
    fn payload(&self, following_len: usize) -> Box<[u8]> {
        let table_len = (1 << self.code_bits) - 1;
        let mut payload = RANKED[..table_len].to_vec();
        payload.extend((self.escaped.len() as u16).to_le_bytes());
        payload.extend(self.planes.concat());
        payload.extend(vec![DIRT; following_len]);
        payload.into()
    }

    fn parse<'a>(&self, payload: &'a [u8]) -> Level<'a> {
        let mut source = Source::new(payload);
        Level::parse(&mut source, self.code_bits, self.symbols.len()).unwrap()
    }
}

/// Dirty bytes that start at a chosen distance from a multiple of 64, and end where their
/// allocation does.
struct Misaligned {
    memory: Box<[u8]>,
    start: usize,
}

impl Misaligned {
    fn new(len: usize, misalignment: usize) -> Self {
        // An allocation's address cannot be chosen, so this tries starts until one suits the
        // address that it gets. The misses are kept meanwhile, so that the addresses change.
        let mut misses = Vec::new();
        loop {
            let start = misalignment + 16 * (misses.len() / 4 % 4);
            let memory: Box<[u8]> = vec![DIRT; start + len].into();
            if (memory.as_ptr().addr() + start) % 64 == misalignment {
                return Self { memory, start };
            }
            misses.push(memory);
        }
    }

    fn bytes(&mut self) -> &mut [u8] {
        &mut self.memory[self.start..]
    }

    fn is_untouched_before(&self) -> bool {
        self.memory[..self.start].iter().all(|&byte| byte == DIRT)
    }
}

/// The sets that have kernels for floats.
fn vector_sets() -> &'static [Isa] {
    &Isa::all()[1..]
}

/// A block that starts with `bytes`, and is dirty after them.
fn block_of(bytes: &[u8]) -> Box<Block> {
    let mut block = Box::new(Block::ZERO);
    block.fill(DIRT);
    block[..bytes.len()].copy_from_slice(bytes);
    block
}

/// The bytes of the bf16 or f32 elements that have these fields, by the specification's masks.
fn floats_of<const W: usize>(fields: &[Vec<u8>; W]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for index in 0..fields[0].len() {
        for low_field in fields[2..].iter().rev() {
            bytes.push(low_field[index]);
        }
        let exponent = u16::from(fields[0][index]);
        let sign = u16::from(fields[1][index] >> 7);
        let mantissa = u16::from(fields[1][index] & 0x7F);
        bytes.extend((sign << 15 | exponent << 7 | mantissa).to_le_bytes());
    }
    bytes
}

/// Symbols that are mostly the first few of [`RANKED`], with some of the rest and some of any kind.
fn skewed_symbols(count: usize, seed: u64) -> Vec<u8> {
    let dice = noise(count, !seed);
    let mut symbols = noise(count, seed);
    for (symbol, die) in symbols.iter_mut().zip(dice) {
        match die % 8 {
            0 => {}
            1 => *symbol = RANKED[usize::from(*symbol % 16)],
            _ => *symbol = RANKED[usize::from(*symbol % 3)],
        }
    }
    symbols
}

/// Bytes that look random, from a linear congruential generator.
fn noise(len: usize, seed: u64) -> Vec<u8> {
    let mut state = seed.wrapping_add(1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    let mut bytes = Vec::with_capacity(len);
    for _ in 0..len {
        state = state.wrapping_mul(0x5851_F42D_4C95_7F2D).wrapping_add(1);
        bytes.push((state >> 56) as u8);
    }
    bytes
}
