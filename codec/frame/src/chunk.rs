//! A chunk as it lies in a frame: a header of 16 bytes, and a payload that one codec made.
//! See "Chunks" in `format-spec/frame.md`.

use bytes::{Buf, BufMut, Bytes};
use varwire_compress::{Codec, Isa, MAX_CHUNK_LEN};
use varwire_core::{Error, Result};

use crate::StoredChunk;
use crate::crc::{self, add_seed, crc, remove_seed};
use crate::handover::Claim;
use crate::padding::{ALIGNMENT, check_padding};

// Where each field of the header lies. The codec's id is the first byte.
const RESERVED_OFFSET: usize = 1;
const STORED_LEN_OFFSET: usize = 4;
const DECODED_LEN_OFFSET: usize = 8;
const CRC_OFFSET: usize = 12;

/// Whether a frame may cut its sections into chunks of this decoded size.
pub(crate) fn is_valid_chunk_len(chunk_len: u32) -> bool {
    let chunk_len = chunk_len as usize;
    (ALIGNMENT..=MAX_CHUNK_LEN).contains(&chunk_len) && chunk_len.is_multiple_of(ALIGNMENT)
}

/// The fields that come before a payload.
#[derive(Clone, Copy, Debug)]
pub(crate) struct ChunkHeader {
    /// It stays a number until the checksum has passed, so that damage is not reported as an
    /// unknown codec.
    pub(crate) codec_id: u8,
    /// The size of the payload.
    pub(crate) stored_len: usize,
    pub(crate) decoded_len: usize,
    /// It covers the other fields and then the payload.
    chunk_crc: u32,
}

impl ChunkHeader {
    pub(crate) const LEN: usize = 16;

    /// The header for `payload`, which `codec` made from `decoded_len` bytes.
    pub(crate) fn new(codec: Codec, payload: &[u8], decoded_len: usize, seed: u32) -> Self {
        let mut header = Self::without_crc(codec, payload.len(), decoded_len);
        header.chunk_crc = crc(header.payload_seed(seed), payload);
        header
    }

    /// The header for a chunk whose checksum is known, so that its payload need not be read.
    pub(crate) fn of_stored(chunk: &StoredChunk, seed: u32) -> Self {
        let stored_len = chunk.payload().len();
        let mut header = Self::without_crc(chunk.codec(), stored_len, chunk.decoded_len());
        header.chunk_crc = add_seed(header.payload_seed(seed), chunk.payload_crc(), stored_len);
        header
    }

    pub(crate) fn encode(&self) -> [u8; Self::LEN] {
        let mut bytes = [0; Self::LEN];
        let mut fields = &mut bytes[..];
        fields.put_u8(self.codec_id);
        fields.put_bytes(0, STORED_LEN_OFFSET - RESERVED_OFFSET);
        fields.put_u32_le(self.stored_len as u32);
        fields.put_u32_le(self.decoded_len as u32);
        fields.put_u32_le(self.chunk_crc);
        bytes
    }

    /// Reads the header at `offset`, of a chunk that must decode to `due_len` bytes.
    pub(crate) fn decode(bytes: &[u8; Self::LEN], due_len: usize, offset: u64) -> Result<Self> {
        let reserved = &bytes[RESERVED_OFFSET..STORED_LEN_OFFSET];
        check_padding(reserved, offset + RESERVED_OFFSET as u64)?;

        let mut fields = &bytes[STORED_LEN_OFFSET..];
        let stored_len = fields.get_u32_le() as usize;
        let decoded_len = fields.get_u32_le() as usize;
        let chunk_crc = fields.get_u32_le();
        if decoded_len != due_len {
            let reason = format!("a chunk decodes to {decoded_len} bytes where {due_len} are due");
            return Err(Error::malformed(reason).at(offset + DECODED_LEN_OFFSET as u64));
        }
        if !(1..=decoded_len).contains(&stored_len) {
            let reason = format!("a chunk of {decoded_len} bytes is stored in {stored_len}");
            return Err(Error::malformed(reason).at(offset + STORED_LEN_OFFSET as u64));
        }
        Ok(Self {
            codec_id: bytes[0],
            stored_len,
            decoded_len,
            chunk_crc,
        })
    }

    /// The size of the whole chunk in the frame.
    pub(crate) fn encoded_len(&self) -> u64 {
        (Self::LEN + self.stored_len) as u64
    }

    /// Whether the payload is the data as they are.
    pub(crate) fn is_uncompressed(&self) -> bool {
        self.codec_id == Codec::None.id() && self.stored_len == self.decoded_len
    }

    fn without_crc(codec: Codec, stored_len: usize, decoded_len: usize) -> Self {
        debug_assert!((1..=decoded_len).contains(&stored_len));
        debug_assert!(decoded_len <= MAX_CHUNK_LEN);
        Self {
            codec_id: codec.id(),
            stored_len,
            decoded_len,
            chunk_crc: 0,
        }
    }

    /// What the chunk's checksum has come to where the payload starts.
    fn payload_seed(&self, seed: u32) -> u32 {
        crc(seed, &self.encode()[..CRC_OFFSET])
    }
}

/// A chunk whose header has been read, and whose payload is still to be checked.
#[derive(Clone, Copy, Debug)]
pub(crate) struct IncomingChunk {
    pub(crate) header: ChunkHeader,
    pub(crate) seed: u32,
    /// Where the header lies in the stream.
    pub(crate) offset: u64,
    pub(crate) skip_checksum: bool,
}

impl IncomingChunk {
    /// Checks `payload` against the checksum in the header.
    pub(crate) fn verify(&self, payload: &[u8]) -> Result<()> {
        if self.skip_checksum {
            return Ok(());
        }
        let computed = crc(self.header.payload_seed(self.seed), payload);
        crc::check(
            computed,
            self.header.chunk_crc,
            "a chunk",
            self.crc_offset(),
        )
    }

    /// Verifies `payload`, and only then decodes it into all of `out`, around the cache if
    /// `streamed`.
    pub(crate) fn decode(&self, payload: &[u8], out: &mut [u8], streamed: bool) -> Result<()> {
        self.verify(payload)?;
        let codec = self.codec()?;
        Isa::best()
            .decompress(codec, payload, out, streamed)
            .map_err(|error| error.at(self.offset))
    }

    /// The chunk as it is stored, without reading `payload`.
    pub(crate) fn into_stored(self, payload: Bytes) -> Result<StoredChunk> {
        let codec = match self.codec() {
            Ok(codec) => codec,
            Err(unknown_codec) => {
                // Damage is the likelier cause, so it is looked for first.
                self.verify(&payload)?;
                return Err(unknown_codec);
            }
        };
        let payload_crc = self.payload_crc();
        let chunk = StoredChunk::from_parts(codec, payload, self.header.decoded_len, payload_crc)?;
        Ok(chunk.found_at(self.offset))
    }

    /// What the header says, for a payload that starts with `first_byte`.
    pub(crate) fn claim(&self, first_byte: u8) -> Claim {
        Claim {
            codec_id: self.header.codec_id,
            first_byte,
            stored_len: self.header.stored_len,
            decoded_len: self.header.decoded_len,
            payload_crc: (!self.skip_checksum).then(|| self.payload_crc()),
            decoded_crc: None,
            offset: self.offset,
            crc_offset: Some(self.crc_offset()),
            call_id: None,
        }
    }

    /// The unseeded checksum that the payload should have.
    fn payload_crc(&self) -> u32 {
        let payload_seed = self.header.payload_seed(self.seed);
        remove_seed(payload_seed, self.header.chunk_crc, self.header.stored_len)
    }

    fn codec(&self) -> Result<Codec> {
        Codec::from_id(self.header.codec_id).map_err(|error| error.at(self.offset))
    }

    fn crc_offset(&self) -> u64 {
        self.offset + CRC_OFFSET as u64
    }
}
