//! The chunk codecs. The golden frames hold their decoders to the specification, and the unit tests
//! of `varwire-compress` check each kernel by itself.

use proptest::prelude::*;
use varwire::{DType, Encoder, Message, Variable, bf16, frame};
use varwire_compress::{Codec, Compression, Isa};
use varwire_tests::strategies::{noise, seeded};
use varwire_tests::tensors::{Texture, any_tensor, tensor, values};
use varwire_tests::{regular, skipped};

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn every_instruction_set_gives_the_same_bytes_and_gets_the_data_back(
        sent in any_tensor(),
        compression in any_compression(),
        output in any_output(),
    ) {
        let compressed = compress(Isa::SCALAR, compression, &sent);
        for &isa in Isa::all() {
            assert!(compress(isa, compression, &sent) == compressed, "{isa:?}");
        }

        if let Some(chunk) = compressed {
            assert!(chunk.payload.len() < sent.bytes().len());
            for &isa in Isa::all() {
                let decoded = decompress(isa, &chunk, output);
                assert!(decoded.as_deref() == Some(sent.bytes()), "{isa:?}");
            }
        }
    }

    #[test]
    fn a_damaged_payload_is_refused_or_decoded_alike_with_nothing_stale(
        sent in any_tensor(),
        compression in any_compression(),
        output in any_output(),
        damage in any_damage(),
    ) {
        let Some(mut chunk) = compress(Isa::best(), compression, &sent) else {
            return Ok(());
        };
        damage.apply_to(&mut chunk.payload);

        let expected = decompress(Isa::SCALAR, &chunk, output);
        for &isa in Isa::all() {
            assert!(decompress(isa, &chunk, output) == expected, "{isa:?}");
        }
    }
}

#[test]
fn the_vector_kernels_are_tested_where_the_cpu_has_them() {
    #[cfg(target_arch = "x86_64")]
    let vector_sets = [
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("AVX-512 VBMI2", is_x86_feature_detected!("avx512vbmi2")),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let vector_sets = [("AVX2", false), ("AVX-512 VBMI2", false)];

    // Every CPU has the scalar set.
    let mut expected_count = 1;
    for (name, is_present) in vector_sets {
        if is_present {
            expected_count += 1;
        } else {
            let reason = format!("this CPU has no {name}, so those kernels were not run");
            skipped(&reason);
        }
    }
    assert_eq!(Isa::all().len(), expected_count);
}

#[test]
fn auto_picks_a_codec_that_suits_the_data() {
    use DType::{BF16, F8E5M2, F16, F32, F64, I64};
    use Texture::{Noise, Repeats, Rising, Sparse, Weights, Widened};
    const ELEMENT_COUNT: usize = 1 << 16;

    // The last column bounds the bits that an element takes in the payload. It follows from the
    // bits that the texture leaves unpredictable.
    let cases = [
        (Weights, BF16, Codec::Fields, 11.0),
        (Weights, F32, Codec::Fields, 27.0),
        (Weights, F16, Codec::Fields, 14.2),
        (Weights, F64, Codec::Fields, 57.0),
        (Weights, F8E5M2, Codec::Fields, 6.2),
        (Widened, F32, Codec::Fields, 11.0),
        (Sparse(30), F32, Codec::Sparse, 42.0 / 30.0),
        (Rising(128), I64, Codec::Integers, 7.3),
        (Repeats(100), F32, Codec::Lz4, 32.0 / 50.0),
    ];
    for (texture, dtype, expected_codec, max_bits) in cases {
        let sent = tensor(texture, dtype, ELEMENT_COUNT, 1);

        let chunk = compress(Isa::best(), Compression::Auto, &sent).unwrap();

        let bits = 8.0 * chunk.payload.len() as f64 / ELEMENT_COUNT as f64;
        assert_eq!(chunk.codec, expected_codec, "{texture:?} {dtype}");
        assert!(bits < max_bits, "{texture:?} {dtype} took {bits} bits");
    }

    let incompressible = tensor(Noise, F32, ELEMENT_COUNT, 1);
    assert!(compress(Isa::best(), Compression::Auto, &incompressible).is_none());
}

#[test]
fn auto_is_never_much_larger_than_lz4_on_regular_tensors() {
    let frame_len = |compression, message: &Message| {
        let mut encoder = frame::Encoder::with_compression(compression);
        encoder.encode(message).unwrap().byte_len()
    };

    let mut failures = Vec::new();
    // These are a short chunk, a middling one, and a full one with a tail.
    for len in [3_000, 40_000, 300_000] {
        regular::for_each(len, |name, variable| {
            let message = Message::new("m").with("x", variable.clone()).unwrap();
            let auto_len = frame_len(Compression::Auto, &message);
            let lz4_len = frame_len(Compression::Lz4, &message);
            if auto_len > lz4_len + lz4_len / 4 {
                let failure = format!("{name} of {len} bytes: {auto_len} against {lz4_len}");
                failures.push(failure);
            }
        });
    }
    assert!(failures.is_empty(), "{failures:#?}");
}

#[test]
fn special_floats_keep_their_bits() {
    let specials: [u32; 7] = [
        0x8000_0000, // minus zero
        0x7FC0_1234, // a quiet NaN with a payload
        0xFF80_0001, // a negative signalling NaN
        0x7F80_0000, // infinity
        0xFF80_0000, // minus infinity
        0x0000_0001, // the subnormal nearest to zero
        0x807F_FFFF, // the negative subnormal furthest from zero
    ];
    for texture in [Texture::Weights, Texture::Sparse(50)] {
        let mut sent = tensor(texture, DType::F32, 20_000, 2);
        let floats = sent.values_mut::<f32>().unwrap();
        for (float, &bits) in floats.iter_mut().step_by(97).zip(specials.iter().cycle()) {
            *float = f32::from_bits(bits);
        }
        assert_shrinks_and_comes_back(&sent);
    }
}

#[test]
fn extreme_integers_keep_their_bits() {
    let mut ids: Vec<i64> = (0..5000).collect();
    // The difference between these two neighbours overflows.
    ids[7] = i64::MIN;
    ids[8] = i64::MAX;
    ids[300] = -1;
    ids[4999] = i64::MIN;
    assert_shrinks_and_comes_back(&Variable::dense(&[5000], ids).unwrap());
}

#[test]
fn every_bf16_keeps_its_bits() {
    let mut floats: Vec<bf16> = (0..=u16::MAX).map(bf16::from_bits).collect();
    // As many weights follow, so that the chunk is sure to shrink.
    let weights = values(Texture::Weights, DType::BF16, 1 << 16, 3);
    let (elements, _) = weights.as_chunks();
    for &element in elements {
        floats.push(bf16::from_le_bytes(element));
    }
    assert_shrinks_and_comes_back(&Variable::dense(&[1 << 17], floats).unwrap());
}

#[track_caller]
fn assert_shrinks_and_comes_back(sent: &Variable) {
    let output = Output {
        misalignment: 0,
        streamed: true,
    };
    let chunk = compress(Isa::best(), Compression::Auto, sent).unwrap();
    let decoded = decompress(Isa::best(), &chunk, output).unwrap();
    assert!(decoded == sent.bytes());
}

/// A compressed chunk.
#[derive(PartialEq)]
struct Chunk {
    codec: Codec,
    payload: Vec<u8>,
    decoded_len: usize,
}

/// How a decoder's output is written.
#[derive(Clone, Copy, Debug)]
struct Output {
    /// How far it starts past a multiple of 64.
    misalignment: usize,
    /// Whether it goes around the cache.
    streamed: bool,
}

/// Changes to a payload.
#[derive(Debug)]
struct Damage {
    /// Positions, which wrap round, and the bytes to write there.
    overwrites: Vec<(usize, u8)>,
    /// How much is cut off the end.
    cut_len: usize,
}

impl Damage {
    fn apply_to(&self, payload: &mut Vec<u8>) {
        let len = payload.len();
        for &(position, byte) in &self.overwrites {
            payload[position % len] = byte;
        }
        payload.truncate(len.saturating_sub(self.cut_len));
    }
}

/// Compresses a variable's values as one chunk, into dirty memory. The scalar set gets other dirt
/// than the vector sets, so a byte that is left unwritten makes their payloads differ.
fn compress(isa: Isa, compression: Compression, variable: &Variable) -> Option<Chunk> {
    let dirt_seed = u64::from(isa == Isa::SCALAR);
    let mut payload = noise(variable.byte_len(), dirt_seed);
    let data = variable.bytes();

    let (codec, payload_len) = isa.compress(compression, variable.dtype(), data, &mut payload)?;

    payload.truncate(payload_len);
    Some(Chunk {
        codec,
        payload,
        decoded_len: data.len(),
    })
}

/// Decodes into the middle of dirty memory, and asserts that no byte around the output changes.
/// Here too the scalar set gets other dirt than the vector sets.
fn decompress(isa: Isa, chunk: &Chunk, output: Output) -> Option<Vec<u8>> {
    let dirt = if isa == Isa::SCALAR { 0xAA } else { 0x55 };
    let mut memory = vec![dirt; chunk.decoded_len + 128];
    let start = memory.as_ptr().align_offset(64) + output.misalignment;
    let (before, rest) = memory.split_at_mut(start);
    let (out, after) = rest.split_at_mut(chunk.decoded_len);

    let result = isa.decompress(chunk.codec, &chunk.payload, out, output.streamed);

    let mut around = before.iter().chain(after.iter());
    assert!(around.all(|&byte| byte == dirt), "it wrote out of bounds");
    result.ok()?;
    Some(out.to_vec())
}

fn any_compression() -> impl Strategy<Value = Compression> {
    prop_oneof![5 => Just(Compression::Auto), 1 => Just(Compression::Lz4)]
}

fn any_output() -> impl Strategy<Value = Output> {
    // Non-temporal stores need a multiple of 64 with AVX-512, and of 16 with AVX2.
    let misalignment = prop_oneof![Just(0), Just(16), 0..64usize];
    (misalignment, any::<bool>()).prop_map(|(misalignment, streamed)| Output {
        misalignment,
        streamed,
    })
}

fn any_damage() -> impl Strategy<Value = Damage> {
    // Half of the positions are near the start, where a payload has its modes and counts.
    let position = prop_oneof![0..24usize, any::<usize>()];
    let overwrites = proptest::collection::vec((position, any::<u8>()), 1..4);
    let cut_len = prop_oneof![4 => Just(0), 1 => 1..40usize];
    (overwrites, cut_len).prop_map(|(overwrites, cut_len)| Damage {
        overwrites,
        cut_len,
    })
}
