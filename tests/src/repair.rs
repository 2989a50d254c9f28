//! Makes the checksums of a damaged frame right again, as a hostile writer would. The damage then
//! reaches the code behind the checksums.
//!
//! The fuzz targets compile this file too, so it uses nothing else of this crate.

use varwire::frame::{self, DecodeOptions};
use varwire::{Bytes, Decoder, ErrorKind};

// Where the fields of the prefix lie. See "The prefix" in `format-spec/frame.md`.
const OPTIONAL_FLAGS_AT: usize = 7;
const HEADER_LEN_AT: usize = 8;
const PREFIX_CRC_AT: usize = 16;
const HEADER_CRC_AT: usize = 20;
const PREFIX_LEN: usize = 24;

// Where the fields of a chunk lie, from its start. See "Chunks" there.
const STORED_LEN_AT: usize = 4;
const CHUNK_CRC_AT: usize = 12;

const CRC_LEN: usize = 4;
const SECTION_ALIGNMENT: usize = 64;

/// Each unit is found by decoding the frame again, so only this many are repaired.
const MAX_UNIT_COUNT: u32 = 40;

/// Repairs `prefix_crc` and `header_crc`, if the frame is long enough to have them.
pub fn header(frame: &mut [u8]) {
    if frame.len() < PREFIX_LEN {
        return;
    }
    let prefix_crc = crc(0, &frame[..PREFIX_CRC_AT]);
    let header_crc = crc(prefix_crc, &frame[PREFIX_LEN..header_end(frame)]);
    write_u32(frame, PREFIX_CRC_AT, prefix_crc);
    write_u32(frame, HEADER_CRC_AT, header_crc);
}

/// Repairs the header of the first frame, and then its *units*: the raw sections and the chunks.
/// It stops at any other fault that a decoder with these options finds.
///
/// This needs no parser of its own. It flips a flag that readers ignore, which changes `header_crc`
/// and with it the seed of every unit. So each unit's CRC fails in turn, and the decoder's error
/// says where that CRC lies.
pub fn whole_frame(frame: &mut [u8], options: DecodeOptions) {
    if frame.len() < PREFIX_LEN {
        return;
    }
    frame[OPTIONAL_FLAGS_AT] ^= 0x80;
    header(frame);

    let header_crc = read_u32(frame, HEADER_CRC_AT);
    let mut repaired_end = header_end(frame);
    for unit_number in 1..=MAX_UNIT_COUNT {
        let decoder = frame::Decoder::with_options(options);
        let Err(error) = decoder.decode(Bytes::copy_from_slice(frame)) else {
            return;
        };
        let crc_at = error.offset().expect("a decoder's error has an offset") as usize;
        let ErrorKind::Checksum { what } = error.kind() else {
            return;
        };
        if crc_at < repaired_end {
            return;
        }

        let seed = header_crc.wrapping_add(unit_number);
        repaired_end = match *what {
            "the section" => raw_section(frame, seed, repaired_end, crc_at),
            "a chunk" => chunk(frame, seed, crc_at),
            _ => return,
        };
    }
}

/// Repairs the checksums of the seal that `file` ends with, if it is long enough to have one. Nothing
/// in a seal says where it starts, so this takes it to be the shortest, of up to five entries, unless
/// its table is right as a longer one.
pub fn seal(file: &mut [u8]) {
    const LOCATOR_LEN: usize = 24;
    const TABLE_CRC_AT: usize = 12;
    const LOCATOR_CRC_AT: usize = 20;
    const MAX_SEAL_LEN: usize = 1024;
    if file.len() < SECTION_ALIGNMENT {
        return;
    }

    let locator_at = file.len() - LOCATOR_LEN;
    let table_crc = |seal_len: usize| crc(0, &file[file.len() - seal_len..locator_at]);
    let mut seal_lens =
        (SECTION_ALIGNMENT..=MAX_SEAL_LEN.min(file.len())).step_by(SECTION_ALIGNMENT);
    if !seal_lens.any(|len| table_crc(len) == read_u32(file, locator_at + TABLE_CRC_AT)) {
        let repaired = table_crc(SECTION_ALIGNMENT);
        write_u32(file, locator_at + TABLE_CRC_AT, repaired);
    }

    let locator_crc = crc(0, &file[locator_at..locator_at + LOCATOR_CRC_AT]);
    write_u32(file, locator_at + LOCATOR_CRC_AT, locator_crc);
}

/// Repairs the raw section that follows `previous_end`, and returns where it ends.
fn raw_section(frame: &mut [u8], seed: u32, previous_end: usize, crc_at: usize) -> usize {
    let start = previous_end.next_multiple_of(SECTION_ALIGNMENT);
    let section_crc = crc(seed, &frame[start..crc_at]);
    write_u32(frame, crc_at, section_crc);
    crc_at + CRC_LEN
}

/// Repairs the chunk whose CRC lies at `crc_at`, and returns where it ends.
fn chunk(frame: &mut [u8], seed: u32, crc_at: usize) -> usize {
    let start = crc_at - CHUNK_CRC_AT;
    let payload_start = crc_at + CRC_LEN;
    let end = payload_start + read_u32(frame, start + STORED_LEN_AT) as usize;

    let fields_crc = crc(seed, &frame[start..crc_at]);
    let chunk_crc = crc(fields_crc, &frame[payload_start..end]);
    write_u32(frame, crc_at, chunk_crc);
    end
}

/// Where the header ends, or the frame if that is sooner.
fn header_end(frame: &[u8]) -> usize {
    let claimed_len = u64::from_le_bytes(*frame[HEADER_LEN_AT..].first_chunk().unwrap());
    let available_len = (frame.len() - PREFIX_LEN) as u64;
    PREFIX_LEN + claimed_len.min(available_len) as usize
}

/// The CRC-32 of `bytes`, continued from `seed`.
fn crc(seed: u32, bytes: &[u8]) -> u32 {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(bytes);
    hasher.finalize()
}

fn read_u32(frame: &[u8], at: usize) -> u32 {
    u32::from_le_bytes(*frame[at..].first_chunk().unwrap())
}

fn write_u32(frame: &mut [u8], at: usize, value: u32) {
    frame[at..at + 4].copy_from_slice(&value.to_le_bytes());
}
