//! A tensor of 5 GiB that is never held whole, and ways to measure the memory of a process.

use std::io::Write;

use varwire::frame::{self, Compression};
use varwire::io::Writer;
use varwire::{DType, Description, Envelope, Outline};

use crate::tensors::{Texture, tensor};

/// The size of the tensor, which needs more than 32 bits.
pub const LEN: u64 = 5 << 30;

/// The memory that a process may take to stream the tensor.
pub const MAX_MEMORY: u64 = 64 << 20;

const DTYPE: DType = DType::BF16;

/// The values are written this many bytes at a time.
const PIECE_LEN: usize = 1 << 20;

/// Writes the tensor as a frame, and returns the CRC-32 of its values.
pub fn write(sink: impl Write, compression: Compression) -> u32 {
    let envelope = Envelope::new("huge");
    let element_count = LEN / DTYPE.element_len() as u64;
    let description = Description::new(DTYPE, &[element_count]).unwrap();
    let variables = [("w".into(), description)];
    let outline = Outline::new(&envelope, &variables).unwrap();

    // Weights shrink and noise does not, so the frame has both compressed and raw chunks.
    let textures = [Texture::Weights, Texture::Noise, Texture::Noise];
    let pieces = textures.map(|texture| tensor(texture, DTYPE, PIECE_LEN / DTYPE.element_len(), 0));
    let piece_count = (LEN / PIECE_LEN as u64) as usize;

    let mut writer = Writer::new(sink, frame::Encoder::with_compression(compression));
    let mut crc = crc32fast::Hasher::new();
    writer.start(outline).unwrap();
    for piece in pieces.iter().cycle().take(piece_count) {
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

/// The bytes that a line of the process's status gives, such as `VmRSS:   5120 kB`.
fn status_len(process: u32, field: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).unwrap();
    let value = status.lines().find_map(|line| line.strip_prefix(field));
    let digits = value.unwrap().trim().trim_end_matches(" kB");
    let kibibytes: u64 = digits.parse().unwrap();
    1024 * kibibytes
}
