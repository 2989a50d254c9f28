//! The chunk codecs, on every instruction set that this CPU has.

use varwire::DType;
use varwire_compress::{Codec, Compression, Isa};

use super::bounded;

/// The input is a byte of choices, a byte for the dtype, the decoded length in three, and a payload.
pub fn check(codecs: &[Codec], input: &[u8]) {
    let Some((&[choices, dtype, a, b, c], payload)) = input.split_first_chunk() else {
        return;
    };
    let (codec, len) = (
        codecs[usize::from(choices) % codecs.len()],
        u32::from_le_bytes([a, b, c & 1, 0]) as usize,
    );
    let decoded = decompress(codec, payload, len, choices);

    // What decodes is data that suits this codec, and anything else is just data.
    let (data, dtype) = (
        decoded.as_deref().unwrap_or(payload),
        DType::ALL[usize::from(dtype) % DType::ALL.len()],
    );
    let data = &data[..data.len() - data.len() % (dtype.bits() as usize / 8)];
    let how = if codecs.contains(&Codec::Lz4) {
        Compression::Lz4
    } else {
        Compression::Auto
    };
    let compressed = on_every_set(|isa, dirt| {
        let mut out = vec![dirt; data.len()];
        isa.compress(how, dtype, data, &mut out)
            .map(|(codec, len)| (codec, out[..len].to_vec()))
    });
    if let Some((codec, payload)) = compressed {
        assert!(payload.len() < data.len());
        assert!(decompress(codec, &payload, data.len(), choices).as_deref() == Some(data));
    }
}

/// Decodes into dirty memory, at an alignment and through the kind of stores that `choices` picks.
fn decompress(codec: Codec, payload: &[u8], len: usize, choices: u8) -> Option<Vec<u8>> {
    on_every_set(|isa, dirt| {
        let mut memory = vec![dirt; len + 192];
        let start = memory.as_ptr().addr().wrapping_neg() % 64
            + [0, 16, 1, 63][usize::from(choices >> 2 & 3)];
        let result = bounded(payload.len(), || {
            isa.decompress(
                codec,
                payload,
                &mut memory[start..][..len],
                choices & 2 != 0,
            )
        });
        assert!(
            memory[..start]
                .iter()
                .chain(&memory[start + len..])
                .all(|&byte| byte == dirt),
            "it wrote out of bounds"
        );
        result.ok().map(|()| memory[start..][..len].to_vec())
    })
}

/// Each run gets its own dirt, so that a stale byte shows even where there is only one set.
fn on_every_set<T: PartialEq>(work: impl Fn(Isa, u8) -> T) -> T {
    let (expected, all) = (work(Isa::SCALAR, 0xA5), Isa::all());
    for (&isa, dirt) in all[usize::from(all.len() > 1)..].iter().zip(1..) {
        assert!(
            work(isa, dirt) == expected,
            "{isa:?} differs from the scalar code"
        );
    }
    expected
}
