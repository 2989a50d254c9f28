//! A tonic codec that does no work, for the peer of `rpc.grpc`.

use bytes::{Buf, BufMut, Bytes};
use varwire_grpc::tonic::Status;
use varwire_grpc::tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};

/// With this codec a gRPC message is a chunk of bytes, with not even protobuf around it.
pub struct Plain;

impl Codec for Plain {
    type Encode = Bytes;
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

impl Encoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn encode(&mut self, chunk: Bytes, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&chunk);
        Ok(())
    }
}

impl Decoder for Plain {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, chunk: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(chunk.copy_to_bytes(chunk.remaining())))
    }
}
