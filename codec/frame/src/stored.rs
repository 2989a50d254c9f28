//! Chunks that cross the encoder or the decoder without being compressed or decompressed.

use bytes::Bytes;
use varwire_compress::{Codec, Compression, MAX_CHUNK_LEN};
use varwire_core::{Buffer, DType, Error, ErrorKind, Result};

use crate::chunk::ChunkHeader;
use crate::crc::crc;

/// One chunk of a variable in the form that a frame stores it: a compressed payload and its
/// checksum.
///
/// Take chunks from [`Decoder::next_stored`](crate::Decoder::next_stored) and give them to
/// [`Encoder::write_stored`](crate::Encoder::write_stored), to copy a variable between frames
/// without compressing it again, or to let other threads or a GPU do the compression.
///
/// Checksums here are the plain CRC-32 of zlib, so a chunk does not depend on its place in a frame.
/// The encoder and the decoder convert to and from the frame's seeded checksums without reading the
/// payload. A chunk therefore only *claims* its checksum, and [`verify`](Self::verify) and
/// [`decode_into`](Self::decode_into) test the claim. A damaged chunk that is copied without them
/// keeps its claim, and fails when the new frame is read.
///
/// ```
/// use varwire_core::{DType, Decoder as _, Encoder as _, Message, Pieces, Variable};
/// use varwire_frame::{Compression, Decoder, Encoder, StoredChunk};
///
/// let ids = Variable::dense(&[100_000], (0..100_000i64).collect())?;
/// let message = Message::new("push").with("ids", ids.clone())?;
///
/// let mut encoder = Encoder::with_compression(Compression::Auto);
/// let mut out = Pieces::new();
/// encoder.start(message.outline(), &mut out)?;
/// let mut start = 0;
/// while let Some(len) = encoder.due_chunk_len() {
///     // Any thread or device could do this.
///     let values = ids.storage().slice(start..start + len);
///     let chunk = StoredChunk::compress(Compression::Auto, DType::I64, &values)?;
///     encoder.write_stored(&chunk, &mut out)?;
///     start += len;
/// }
/// encoder.finish(&mut out)?;
/// assert_eq!(Decoder::new().decode(out.into_bytes()?)?, message);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct StoredChunk {
    codec: Codec,
    payload: Bytes,
    decoded_len: usize,
    payload_crc: u32,
    decoded_crc: Option<u32>,
    /// Where a decoder found the chunk, for errors.
    offset: Option<u64>,
}

impl StoredChunk {
    /// Compresses one chunk's worth of `values`, as an encoder would.
    ///
    /// # Errors
    /// Fails if there are no values or more than 4 MiB, or if memory runs out.
    pub fn compress(compression: Compression, dtype: DType, values: &Buffer) -> Result<Self> {
        check_lens(values.len(), values.len())?;
        varwire_compress::check_workspace(values.len())?;
        let mut slot = Buffer::zeroed(values.len() as u64)?;
        let compressed = varwire_compress::compress(compression, dtype, values, slot.make_mut()?);
        let (codec, payload) = match compressed {
            Some((codec, len)) => (codec, slot.slice(..len)),
            None => (Codec::None, values.clone()),
        };
        let payload_crc = crc(0, &payload);
        Self::from_parts(codec, payload.to_bytes(), values.len(), payload_crc)
    }

    /// A chunk that was compressed elsewhere: `codec` made `payload` from `decoded_len` bytes, and
    /// `payload_crc` is the CRC-32 of `payload`. None of that is checked here.
    ///
    /// # Errors
    /// Fails if the payload is empty or longer than `decoded_len`, or if that is over 4 MiB.
    pub fn from_parts(
        codec: Codec,
        payload: Bytes,
        decoded_len: usize,
        payload_crc: u32,
    ) -> Result<Self> {
        check_lens(payload.len(), decoded_len)?;
        Ok(Self {
            codec,
            payload,
            decoded_len,
            payload_crc,
            decoded_crc: None,
            offset: None,
        })
    }

    /// This chunk with the CRC-32 of its decoded bytes, which [`decode_into`](Self::decode_into)
    /// then checks too. That catches a fault in a codec.
    pub fn with_decoded_crc(mut self, decoded_crc: u32) -> Self {
        self.decoded_crc = Some(decoded_crc);
        self
    }

    /// The codec that made the payload.
    pub fn codec(&self) -> Codec {
        self.codec
    }

    /// The compressed bytes.
    pub fn payload(&self) -> &Bytes {
        &self.payload
    }

    /// The size of the values that the payload stands for.
    pub fn decoded_len(&self) -> usize {
        self.decoded_len
    }

    /// The size of the chunk in a frame: its header and its payload.
    pub fn encoded_len(&self) -> usize {
        ChunkHeader::LEN + self.payload.len()
    }

    /// The CRC-32 that the payload should have.
    pub fn payload_crc(&self) -> u32 {
        self.payload_crc
    }

    /// The CRC-32 that the decoded bytes should have, if it is known.
    pub fn decoded_crc(&self) -> Option<u32> {
        self.decoded_crc
    }

    /// Checks the payload against its checksum, without decoding it.
    ///
    /// # Errors
    /// [`ErrorKind::Checksum`] if the chunk is damaged.
    pub fn verify(&self) -> Result<()> {
        self.check_crc(&self.payload, self.payload_crc, "a chunk")
    }

    /// Verifies the chunk, and decodes it into `out`.
    ///
    /// # Errors
    /// Fails if `out` does not have [`decoded_len`](Self::decoded_len) bytes, if a checksum does
    /// not match, or if the payload is not valid for its codec. `out` then holds unspecified bytes.
    pub fn decode_into(&self, out: &mut [u8]) -> Result<()> {
        if out.len() != self.decoded_len {
            let expected = self.decoded_len as u64;
            let found = out.len() as u64;
            return Err(ErrorKind::LengthMismatch { expected, found }.into());
        }
        self.verify()?;
        varwire_compress::decompress(self.codec, &self.payload, out)
            .map_err(|error| self.locate(error))?;
        if let Some(decoded_crc) = self.decoded_crc {
            self.check_crc(out, decoded_crc, "a decoded chunk")?;
        }
        Ok(())
    }

    pub(crate) fn found_at(mut self, offset: u64) -> Self {
        self.offset = Some(offset);
        self
    }

    fn check_crc(&self, bytes: &[u8], expected: u32, what: &'static str) -> Result<()> {
        if crc(0, bytes) != expected {
            return Err(self.locate(ErrorKind::Checksum { what }.into()));
        }
        Ok(())
    }

    fn locate(&self, error: Error) -> Error {
        match self.offset {
            Some(offset) => error.at(offset),
            None => error,
        }
    }
}

fn check_lens(stored_len: usize, decoded_len: usize) -> Result<()> {
    if !(1..=MAX_CHUNK_LEN).contains(&decoded_len) {
        return Err(ErrorKind::Misuse("a chunk holds from 1 byte to 4 MiB of values").into());
    }
    if !(1..=decoded_len).contains(&stored_len) {
        return Err(ErrorKind::Misuse("a payload is not empty, nor longer than its values").into());
    }
    Ok(())
}
