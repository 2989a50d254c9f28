//! One chunk of a compressed section: its header, and its payload's codec and CRC.

use bytes::{Buf, BufMut};
use varwire_compress::{Codec, Compression, Isa, MAX_CHUNK_LEN};
use varwire_core::{DType, Error, Result};

use crate::crc::{self, crc};
use crate::{ALIGNMENT, check_padding};

pub(crate) const HEADER_LEN: usize = 16;
const CRC_OFFSET: usize = 12;

pub(crate) fn is_valid_len(chunk_len: u32) -> bool {
    let chunk_len = chunk_len as usize;
    (ALIGNMENT..=MAX_CHUNK_LEN).contains(&chunk_len) && chunk_len.is_multiple_of(ALIGNMENT)
}

/// Compresses `data` into `slot`, and returns the chunk's header. The payload is at the start of
/// `slot` if its length is returned too, and is `data` itself if not.
pub(crate) fn encode(
    how: Compression,
    dtype: DType,
    data: &[u8],
    seed: u32,
    slot: &mut [u8],
) -> ([u8; HEADER_LEN], Option<usize>) {
    let compressed = varwire_compress::compress(how, dtype, data, slot);
    let (codec, payload) =
        compressed.map_or((Codec::None, data), |(codec, len)| (codec, &slot[..len]));
    let mut header = [0; HEADER_LEN];
    let mut fields = &mut header[..];
    [codec.id().into(), payload.len() as u32, data.len() as u32]
        .into_iter()
        .for_each(|field| fields.put_u32_le(field));
    let chunk_crc = crc(crc(seed, &header[..CRC_OFFSET]), payload);
    header[CRC_OFFSET..].copy_from_slice(&chunk_crc.to_le_bytes());
    (header, compressed.map(|(_, len)| len))
}

/// A chunk whose lengths are known to be right, and whose payload is still to be checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Chunk {
    header: [u8; HEADER_LEN],
    pub(crate) stored_len: usize,
    pub(crate) decoded_len: usize,
    /// `None` if the CRC is not to be checked.
    seed: Option<u32>,
    offset: u64,
}

impl Chunk {
    /// Reads the header at `offset` of a chunk that must decode to `expected_len` bytes.
    pub(crate) fn new(
        header: [u8; HEADER_LEN],
        expected_len: usize,
        seed: Option<u32>,
        offset: u64,
    ) -> Result<Self> {
        check_padding(&header[1..4], offset + 1)?;
        let mut lengths = &header[4..];
        let (stored_len, decoded_len) =
            (lengths.get_u32_le() as usize, lengths.get_u32_le() as usize);
        if decoded_len != expected_len {
            let reason =
                format!("a chunk decodes to {decoded_len} bytes where {expected_len} are due");
            return Err(Error::malformed(reason).at(offset + 8));
        }
        if !(1..=decoded_len).contains(&stored_len) {
            let reason = format!("a chunk of {decoded_len} bytes is stored in {stored_len}");
            return Err(Error::malformed(reason).at(offset + 4));
        }
        Ok(Self {
            header,
            stored_len,
            decoded_len,
            seed,
            offset,
        })
    }

    pub(crate) fn codec_id(&self) -> u8 {
        self.header[0]
    }

    /// Whether the payload is the data.
    pub(crate) fn is_plain(&self) -> bool {
        self.codec_id() == Codec::None.id() && self.stored_len == self.decoded_len
    }

    pub(crate) fn verify(&self, payload: &[u8]) -> Result<()> {
        let Some(seed) = self.seed else { return Ok(()) };
        let (fields, mut stored) = self.header.split_at(CRC_OFFSET);
        let offset = self.offset + CRC_OFFSET as u64;
        crc::check(
            crc(crc(seed, fields), payload),
            stored.get_u32_le(),
            "a chunk",
            offset,
        )
    }

    /// Verifies `payload`, and only then decodes it into all of `out`.
    pub(crate) fn decode(&self, payload: &[u8], out: &mut [u8], streamed: bool) -> Result<()> {
        self.verify(payload)?;
        Codec::from_id(self.codec_id())
            .and_then(|codec| Isa::best().decompress(codec, payload, out, streamed))
            .map_err(|error| error.at(self.offset))
    }
}
