//! The chunk codecs. The golden frames hold their decoders to the specification.

use proptest::prelude::*;
use varwire::{DType, Encoder, Message, Variable, frame};
use varwire_compress::{Codec, Compression, Isa};
use varwire_tests::regular;
use varwire_tests::strategies::{noise, seeded};
use varwire_tests::tensors::{Texture, any_tensor, tensor, values};

fn compress(isa: Isa, how: Compression, variable: &Variable) -> Option<(Codec, Vec<u8>)> {
    let mut out = noise(variable.byte_len(), u64::from(isa == Isa::SCALAR));
    let (codec, len) = isa.compress(how, variable.dtype(), variable.bytes(), &mut out)?;
    Some((codec, out[..len].to_vec()))
}

/// Decodes into dirty memory that is `shift` bytes past a multiple of 64.
fn decompress(
    isa: Isa,
    codec: Codec,
    payload: &[u8],
    len: usize,
    shift: usize,
    streamed: bool,
) -> Option<Vec<u8>> {
    let mut memory = vec![if isa == Isa::SCALAR { 0xAA } else { 0x55 }; len + 128];
    let start = memory.as_ptr().align_offset(64) + shift;
    isa.decompress(codec, payload, &mut memory[start..][..len], streamed)
        .ok()?;
    assert!(
        memory[..start]
            .iter()
            .chain(&memory[start + len..])
            .all(|&byte| byte == memory[len + 127])
    );
    Some(memory[start..][..len].to_vec())
}

fn how() -> impl Strategy<Value = Compression> {
    prop_oneof![5 => Just(Compression::Auto), 1 => Just(Compression::Lz4)]
}

fn shift() -> impl Strategy<Value = usize> {
    prop_oneof![Just(0), Just(16), 0..64usize]
}

proptest! {
    #![proptest_config(seeded(1500))]

    #[test]
    fn every_instruction_set_gives_the_same_bytes_and_gets_the_data_back(sent in any_tensor(), how in how(), shift in shift(), streamed: bool) {
        let compressed = compress(Isa::SCALAR, how, &sent);
        assert!(Isa::all().iter().all(|&isa| compressed == compress(isa, how, &sent)));
        if let Some((codec, payload)) = compressed {
            assert!(payload.len() < sent.bytes().len());
            for &isa in Isa::all() {
                assert!(decompress(isa, codec, &payload, sent.bytes().len(), shift, streamed).as_deref() == Some(sent.bytes()));
            }
        }
    }

    #[test]
    fn a_damaged_payload_is_refused_or_decoded_alike_with_nothing_stale(
        sent in any_tensor(), how in how(), shift in shift(), streamed: bool,
        damage in proptest::collection::vec((prop_oneof![0..24usize, any::<usize>()], any::<u8>()), 1..4), cut in prop_oneof![4 => Just(0), 1 => 1..40usize],
    ) {
        let Some((codec, mut payload)) = compress(Isa::best(), how, &sent) else { return Ok(()) };
        let len = payload.len();
        damage.into_iter().for_each(|(at, byte)| payload[at % len] = byte);
        payload.truncate(len.saturating_sub(cut));
        let decoded = |isa| decompress(isa, codec, &payload, sent.bytes().len(), shift, streamed);
        assert!(Isa::all().iter().all(|&isa| decoded(isa) == decoded(Isa::SCALAR)));
    }
}

#[test]
fn the_vector_kernels_are_tested_where_the_cpu_has_them() {
    #[cfg(target_arch = "x86_64")]
    let present = [
        is_x86_feature_detected!("avx2"),
        is_x86_feature_detected!("avx512vbmi2"),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let present = [false; 2];
    assert_eq!(
        Isa::all().len(),
        1 + present.iter().filter(|&&has| has).count()
    );
    for (name, _) in ["AVX2", "AVX-512 VBMI2"]
        .iter()
        .zip(present)
        .filter(|(_, has)| !has)
    {
        varwire_tests::skipped(&format!(
            "this CPU has no {name}, so those kernels were not run"
        ));
    }
}

/// Each bound follows from the bits that the texture leaves unpredictable.
#[test]
fn auto_picks_a_codec_that_suits_the_data() {
    let cases = [
        (Texture::Weights, DType::BF16, Codec::Fields, 16.0 / 11.0),
        (Texture::Weights, DType::F32, Codec::Fields, 32.0 / 27.0),
        (Texture::Weights, DType::F16, Codec::Fields, 16.0 / 14.2),
        (Texture::Weights, DType::F64, Codec::Fields, 64.0 / 57.0),
        (Texture::Weights, DType::F8E5M2, Codec::Fields, 8.0 / 6.2),
        (Texture::Widened, DType::F32, Codec::Fields, 32.0 / 11.0),
        (
            Texture::Sparse(30),
            DType::F32,
            Codec::Sparse,
            30.0 * 32.0 / 42.0,
        ),
        (
            Texture::Rising(128),
            DType::I64,
            Codec::Integers,
            64.0 / 7.3,
        ),
        (Texture::Repeats(100), DType::F32, Codec::Lz4, 50.0),
    ];
    for (texture, dtype, expected, least_ratio) in cases {
        let sent = tensor(texture, dtype, 1 << 16, 1);
        let (codec, payload) = compress(Isa::best(), Compression::Auto, &sent).unwrap();
        let ratio = sent.byte_len() as f64 / payload.len() as f64;
        assert!(
            codec == expected && ratio > least_ratio,
            "{texture:?} {dtype}: {codec:?} gave {ratio}"
        );
    }
    assert_eq!(
        compress(
            Isa::best(),
            Compression::Auto,
            &tensor(Texture::Noise, DType::F32, 1 << 16, 1)
        ),
        None
    );
}

#[test]
fn auto_is_never_much_larger_than_lz4_on_regular_tensors() {
    let frame_len = |how, message: &Message| {
        frame::Encoder::with_compression(how)
            .encode(message)
            .unwrap()
            .byte_len()
    };
    let mut too_large = Vec::new();
    // A short chunk, a middling one, and a full one with a tail.
    for len in [3_000, 40_000, 300_000] {
        regular::for_each(len, |name, variable| {
            let message = Message::new("m").with("x", variable.clone()).unwrap();
            let auto_len = frame_len(Compression::Auto, &message);
            let lz4_len = frame_len(Compression::Lz4, &message);
            if 4 * auto_len > 5 * lz4_len {
                too_large.push(format!(
                    "{name} of {len} bytes: {auto_len} against {lz4_len}"
                ));
            }
        });
    }
    assert!(too_large.is_empty(), "{too_large:#?}");
}

#[test]
fn special_values_keep_their_bits() {
    let specials = [
        0x8000_0000u32,
        0x7FC0_1234,
        0xFF80_0001,
        0x7F80_0000,
        0xFF80_0000,
        1,
        0x807F_FFFF,
    ];
    let mut cases = Vec::new();
    for texture in [Texture::Weights, Texture::Sparse(50)] {
        let mut floats = tensor(texture, DType::F32, 20_000, 2);
        floats
            .values_mut::<f32>()
            .unwrap()
            .iter_mut()
            .step_by(97)
            .zip(specials.iter().cycle())
            .for_each(|(x, &bits)| *x = f32::from_bits(bits));
        cases.push(floats);
    }
    let mut ids: Vec<i64> = (0..5000).collect();
    (ids[7], ids[8], ids[300], ids[4999]) = (i64::MIN, i64::MAX, -1, i64::MIN);
    cases.push(Variable::dense(&[5000], ids).unwrap());
    let mut halves: Vec<_> = (0..=u16::MAX).map(varwire::bf16::from_bits).collect();
    halves.extend(
        values(Texture::Weights, DType::BF16, 1 << 16, 3)
            .as_chunks()
            .0
            .iter()
            .map(|&bits| varwire::bf16::from_le_bytes(bits)),
    );
    cases.push(Variable::dense(&[1 << 17], halves).unwrap());
    for sent in cases {
        let (codec, payload) = compress(Isa::best(), Compression::Auto, &sent).unwrap();
        assert!(
            decompress(Isa::best(), codec, &payload, sent.bytes().len(), 0, true).unwrap()
                == sent.bytes()
        );
    }
}
