//! Makes the checksums of a mutated frame right again, as a hostile writer would.

use varwire::{Bytes, Decoder, ErrorKind, frame};

use super::wires::frame_decoding;

const MAX_UNITS: u32 = 40;

/// Repairs the first frame. Its header is changed in a flag that readers ignore, so every unit's CRC
/// fails in turn, and each error tells where that unit ends.
pub fn frame(input: &[u8]) -> Vec<u8> {
    let mut bytes = input.to_vec();
    let Some((prefix, rest)) = bytes.split_first_chunk_mut::<24>() else {
        return bytes;
    };
    prefix[7] ^= 0x80;
    let header_len =
        u64::from_le_bytes(prefix[8..16].try_into().unwrap()).min(rest.len() as u64) as usize;
    let prefix_crc = crc(0, &[&prefix[..16]]);
    let header_crc = crc(prefix_crc, &[&rest[..header_len]]);
    prefix[16..].copy_from_slice(
        [prefix_crc, header_crc]
            .map(u32::to_le_bytes)
            .as_flattened(),
    );

    let mut end = 24 + header_len;
    for seed in (1..=MAX_UNITS).map(|unit| header_crc.wrapping_add(unit)) {
        let Err(error) =
            frame::Decoder::with_options(frame_decoding()).decode(Bytes::copy_from_slice(&bytes))
        else {
            break;
        };
        let at = error.offset().unwrap() as usize;
        let (computed, unit_end) = match error.kind() {
            _ if at < end => break,
            ErrorKind::Checksum {
                what: "the section",
            } => (crc(seed, &[&bytes[end.next_multiple_of(64)..at]]), at + 4),
            ErrorKind::Checksum { what: "a chunk" } => {
                let unit_end =
                    at + 4 + u32::from_le_bytes(bytes[at - 8..at - 4].try_into().unwrap()) as usize;
                (
                    crc(seed, &[&bytes[at - 12..at], &bytes[at + 4..unit_end]]),
                    unit_end,
                )
            }
            _ => break,
        };
        bytes[at..at + 4].copy_from_slice(&computed.to_le_bytes());
        end = unit_end;
    }
    bytes
}

fn crc(seed: u32, parts: &[&[u8]]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    parts.iter().for_each(|part| hasher.update(part));
    hasher.finalize()
}
