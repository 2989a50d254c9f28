//! The protobuf message `Chunk`. Generated code would join a piece's parts before it copied them.

use bytes::{Buf, BufMut, Bytes};
use prost::encoding::{self, DecodeContext, WireType};
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use varwire_core::Pieces;

const DATA: u32 = 1;

/// The most data that a chunk of at most `max_len` bytes holds.
pub(crate) fn capacity(max_len: usize) -> usize {
    let fits = |&len: &usize| {
        encoding::key_len(DATA) + encoding::encoded_len_varint(len as u64) <= max_len - len
    };
    (0..max_len).rev().find(fits).unwrap_or(0)
}

#[derive(Clone, Copy)]
pub(crate) struct Chunks;

impl Codec for Chunks {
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

impl Encoder for Chunks {
    type Item = Pieces;
    type Error = Status;

    fn encode(&mut self, data: Pieces, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.reserve(16 + data.remaining());
        encoding::encode_key(DATA, WireType::LengthDelimited, out);
        encoding::encode_varint(data.byte_len(), out);
        out.put(data);
        Ok(())
    }
}

impl Decoder for Chunks {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, chunk: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        let mut data = Bytes::new();
        while chunk.has_remaining() {
            let field = encoding::decode_key(chunk).and_then(|(number, wire_type)| match number {
                DATA => {
                    encoding::bytes::merge(wire_type, &mut data, chunk, DecodeContext::default())
                }
                _ => encoding::skip_field(wire_type, number, chunk, DecodeContext::default()),
            });
            field.map_err(|error| Status::invalid_argument(error.to_string()))?;
        }
        Ok(Some(data))
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_capacity_is_exact_where_a_length_gains_a_byte() {
        assert_eq!(
            [0, 2, 3, 129, 130, 131, 4 << 20].map(super::capacity),
            [0, 0, 1, 127, 127, 128, (4 << 20) - 5]
        );
    }
}
