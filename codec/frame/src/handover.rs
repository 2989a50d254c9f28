//! Blocks that a device checks and decodes in the reader's place.

use varwire_core::{Error, ErrorKind};

use crate::Codec;
use crate::seal::not_as_sealed;
pub use crate::section::RAW_BLOCK_LEN;

/// What a frame says about one block: a chunk, or a run of raw values that a seal lists. Nothing
/// of it has been checked against the payload. The checksums have no seeds.
#[derive(Clone, Copy, Debug)]
pub struct Claim {
    /// It may be of no known codec.
    pub codec_id: u8,
    /// The first byte of the payload, which in the `fields` codec names the layout.
    pub first_byte: u8,
    pub stored_len: usize,
    pub decoded_len: usize,
    pub payload_crc: Option<u32>,
    pub decoded_crc: Option<u32>,
    /// Where the block begins, and where its payload's checksum is, if it has one of its own.
    pub(crate) offset: u64,
    pub(crate) crc_offset: Option<u64>,
    pub(crate) call_id: Option<u64>,
}

/// The way in which a claim has turned out to be false.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    PayloadCrc,
    /// The codec cannot decode the payload.
    Payload,
    DecodedCrc,
}

impl Claim {
    /// The claim of a seal about the raw `values` at `offset`.
    pub(crate) fn of_raw(values: &[u8], crc: Option<u32>, offset: u64) -> Self {
        Self {
            codec_id: Codec::None.id(),
            first_byte: values[0],
            stored_len: values.len(),
            decoded_len: values.len(),
            payload_crc: crc,
            decoded_crc: None,
            offset,
            crc_offset: None,
            call_id: None,
        }
    }

    /// The error that a reader would have given.
    pub fn error(&self, fault: Fault) -> Error {
        let error = match (fault, self.crc_offset) {
            (Fault::PayloadCrc, Some(crc_offset)) => {
                Error::from(ErrorKind::Checksum { what: "a chunk" }).at(crc_offset)
            }
            (Fault::Payload, _) => {
                Error::malformed("a chunk is not valid for its codec").at(self.offset)
            }
            _ => not_as_sealed().at(self.offset),
        };
        error.in_call(self.call_id)
    }
}
