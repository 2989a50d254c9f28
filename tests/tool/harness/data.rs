//! Makes the bytes that the tests give to the tool, and reads the ones that it gives back.

use varwire::paddle::{self, brpc};
use varwire::{Bytes, Decoder, Element, Message, Variable, frame};
use varwire_tests::encode;

/// Every format that the tool reads and writes, as `--to` names it.
pub const ALL_FORMATS: [&str; 4] = ["frame", "brpc", "pdiparams", "safetensors"];

/// A tensor with one dim that holds `values`.
pub fn tensor_of<T: Element>(values: &[T]) -> Variable {
    Variable::dense(&[values.len() as u64], values.to_vec()).unwrap()
}

/// `message` as an uncompressed varwire frame.
pub fn frame_bytes(message: &Message) -> Bytes {
    encode(frame::Encoder::new(), message)
}

/// The one message in a varwire frame.
pub fn decode_frame(bytes: Vec<u8>) -> Message {
    frame::Decoder::new().decode(bytes.into()).unwrap()
}

/// `message` on Paddle's wire, even if it has dtypes that Paddle cannot receive.
pub fn brpc_bytes(message: &Message) -> Bytes {
    let mut options = paddle::EncodeOptions::default();
    options.any_dtype = true;
    encode(brpc::Encoder::with_options(options), message)
}

/// `messages` on Paddle's wire, one after the other.
pub fn brpc_stream(messages: &[Message]) -> Vec<u8> {
    messages.iter().flat_map(brpc_bytes).collect()
}

/// The start of a safetensors file: the length of the JSON text, and then that text.
pub fn safetensors_header(json: &str) -> Vec<u8> {
    let json_len = json.len() as u64;
    [&json_len.to_le_bytes(), json.as_bytes()].concat()
}

/// The CRC-32 of `bytes`, as the tool prints it.
pub fn crc32_hex(bytes: &[u8]) -> String {
    format!("{:08x}", crc32fast::hash(bytes))
}
