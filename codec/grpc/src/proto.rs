//! What `varwire.proto` defines: the name of the service, and its one message, `Chunk`.

use bytes::{Buf, BufMut, Bytes};
use prost::Message;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use varwire_core::Pieces;

pub(crate) const SERVICE_NAME: &str = "varwire.v1.Tensors";

/// The HTTP path of the service's one method.
pub(crate) const METHOD_PATH: &str = "/varwire.v1.Tensors/Exchange";

/// The protobuf tag of `Chunk::data`: the field number 1, then three bits for the wire type 2,
/// which says that a length follows.
const DATA_TAG: u8 = (1 << 3) | 2;

/// One gRPC message.
#[derive(Message)]
struct Chunk {
    /// The next bytes of a stream of frames, which may be cut anywhere.
    #[prost(bytes = "bytes", tag = "1")]
    data: Bytes,
}

/// Wraps data in chunks for tonic, and unwraps it again.
#[derive(Clone, Copy)]
pub(crate) struct ChunkCodec;

impl Codec for ChunkCodec {
    type Encode = Pieces;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for ChunkCodec {
    type Item = Pieces;
    type Error = Status;

    /// This is written by hand. To fill in a [`Chunk`], the pieces would have to be joined first,
    /// which is one more copy of every value.
    fn encode(&mut self, data: Pieces, output: &mut EncodeBuf<'_>) -> Result<(), Status> {
        let data_len = data.remaining();
        output.reserve(prefix_len(data_len) + data_len);
        output.put_u8(DATA_TAG);
        prost::encode_length_delimiter(data_len, output)
            .map_err(|error| Status::internal(error.to_string()))?;
        output.put(data);
        Ok(())
    }
}

impl Decoder for ChunkCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, input: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        match Chunk::decode(input) {
            Ok(chunk) => Ok(Some(chunk.data)),
            Err(error) => Err(Status::invalid_argument(error.to_string())),
        }
    }
}

/// The most data that fits in a chunk of `max_chunk_len` bytes. It is 0 if none does.
pub(crate) fn max_data_len(max_chunk_len: usize) -> usize {
    // The size of the prefix depends on the answer. It is a few bytes, so this takes a few steps.
    let mut data_len = max_chunk_len;
    while data_len > 0 && prefix_len(data_len) > max_chunk_len - data_len {
        data_len -= 1;
    }
    data_len
}

/// The size of the tag and the length that come before a chunk's data.
fn prefix_len(data_len: usize) -> usize {
    size_of_val(&DATA_TAG) + prost::length_delimiter_len(data_len)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_room_for_data_is_exact_where_a_length_gains_a_byte() {
        assert_eq!(max_data_len(0), 0);
        assert_eq!(max_data_len(2), 0);
        assert_eq!(max_data_len(3), 1);

        // A length of 127 takes one byte, and one of 128 takes two.
        assert_eq!(max_data_len(129), 127);
        assert_eq!(max_data_len(130), 127);
        assert_eq!(max_data_len(131), 128);

        assert_eq!(max_data_len(4 << 20), (4 << 20) - 5);
    }
}
