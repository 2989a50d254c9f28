//! A tensor of 5 GiB that is never held whole.

use std::io::Write;

use varwire::frame::{self, Compression};
use varwire::io::Writer;
use varwire::{DType, Description, Envelope, Outline};

use crate::tensors::{Texture, tensor};

/// Its size, which needs more than 32 bits.
pub const LEN: u64 = 5 << 30;

/// The memory that a process may take for it.
pub const MAX_MEMORY: u64 = 64 << 20;

/// Writes it as a frame, and returns the CRC of its values.
pub fn write(sink: impl Write, compression: Compression) -> u32 {
    let (envelope, variables) = (
        Envelope::new("huge"),
        [(
            "w".into(),
            Description::new(DType::BF16, &[LEN / 2]).unwrap(),
        )],
    );
    let (mut writer, mut crc) = (
        Writer::new(sink, frame::Encoder::with_compression(compression)),
        crc32fast::Hasher::new(),
    );
    writer
        .start(Outline::new(&envelope, &variables).unwrap())
        .unwrap();
    let pieces = [Texture::Weights, Texture::Noise, Texture::Noise]
        .map(|texture| tensor(texture, DType::BF16, 1 << 19, 0));
    for piece in pieces.iter().cycle().take((LEN >> 20) as usize) {
        crc.update(piece.bytes());
        writer.write_values(piece.storage()).unwrap();
    }
    writer.finish().unwrap();
    crc.finalize()
}

/// The most resident memory that a Linux process has had.
pub fn peak_memory(process: u32) -> u64 {
    status_len(process, "VmHWM:")
}

/// The resident memory that a Linux process has now.
pub fn resident_memory(process: u32) -> u64 {
    status_len(process, "VmRSS:")
}

fn status_len(process: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix(field))
        .unwrap();
    1024 * line.trim().trim_end_matches(" kB").parse::<u64>().unwrap()
}
