//! Paddle's wire by way of the published protobuf schemas, in code that shares nothing with
//! varwire's. Tests spell a message in protobuf's text format, and get its bytes from here.
//!
//! A brpc frame has four parts: a prefix with two lengths, a *meta* that says which call this is, a
//! *header* that describes the variables, and an *attachment* that holds their values.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use varwire::{Bytes, DType};

/// The `request` field in the meta of Paddle's calls.
pub const REQUEST: &str =
    "request { service_name: 'paddle.distributed.PsService' method_name: 'SendAndRecvVariable' }";

/// The schemas, compiled at first use.
static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut compiler = protox::Compiler::new([crate::repo("format-spec/proto")]).unwrap();
    compiler.open_files(["paddle.proto", "brpc.proto"]).unwrap();
    compiler.descriptor_pool()
});

/// The message of type `name` that `text` spells, encoded.
pub fn encode(name: &str, text: &str) -> Vec<u8> {
    let descriptor = POOL.get_message_by_name(name).unwrap();
    let message = DynamicMessage::parse_text_format(descriptor, text).unwrap();
    message.encode_to_vec()
}

/// The `MultiVariableMessage` that `text` spells, encoded.
pub fn header(text: &str) -> Vec<u8> {
    encode("paddle.distributed.MultiVariableMessage", text)
}

/// An attachment: the values of each variable, after their length.
pub fn attachment(values: &[&[u8]]) -> Vec<u8> {
    let mut attachment = Vec::new();
    for &bytes in values {
        attachment.extend((bytes.len() as u64).to_le_bytes());
        attachment.extend(bytes);
    }
    attachment
}

/// A brpc frame of these parts. `meta` is the text of an `RpcMeta`, to which `attachment_size` is
/// added if there is an attachment.
pub fn brpc_frame(meta: &str, header: &[u8], attachment: &[u8]) -> Bytes {
    let mut meta_text = meta.to_owned();
    if !attachment.is_empty() {
        meta_text += &format!(" attachment_size: {}", attachment.len());
    }
    let meta = encode("brpc.policy.RpcMeta", &meta_text);
    let body = [&meta, header, attachment].concat();

    let mut frame = b"PRPC".to_vec();
    frame.extend((body.len() as u32).to_be_bytes());
    frame.extend((meta.len() as u32).to_be_bytes());
    frame.extend(body);
    frame.into()
}

/// `bytes` as a string literal of the text format.
pub fn literal(bytes: &[u8]) -> String {
    let escaped: String = bytes.iter().map(|byte| format!("\\x{byte:02x}")).collect();
    format!("'{escaped}'")
}

/// What the schema calls `dtype`, or `None` if Paddle has no code for it.
pub fn dtype_name(dtype: DType) -> Option<String> {
    // Paddle spells out the letter that starts our name: `f32` is `FP32`, and `u8` is `UINT8`.
    let name = match dtype.name().split_at(1) {
        ("f", "8e4m3") => "FP8_E4M3FN".to_owned(),
        ("f", "8e5m2") => "FP8_E5M2".to_owned(),
        ("f", size) => format!("FP{size}"),
        ("i", size) => format!("INT{size}"),
        ("u", size) => format!("UINT{size}"),
        ("c", size) => format!("COMPLEX{size}"),
        _ => dtype.name().to_uppercase(),
    };
    let codes = POOL.get_enum_by_name("paddle.distributed.VariableMessage.Type");
    codes.unwrap().get_value_by_name(&name)?;
    Some(name)
}

/// The dtypes that Paddle has a code for.
pub fn dtypes() -> Vec<DType> {
    let mut dtypes = DType::ALL.to_vec();
    dtypes.retain(|&dtype| dtype_name(dtype).is_some());
    dtypes
}
