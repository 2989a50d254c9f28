//! Protobuf through the published schemas, by code that shares nothing with varwire's.

use std::sync::LazyLock;

use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage};
use varwire::Bytes;

static POOL: LazyLock<DescriptorPool> = LazyLock::new(|| {
    let mut compiler = protox::Compiler::new([crate::repo("format-spec/proto")]).unwrap();
    compiler
        .open_files(["paddle.proto", "brpc.proto"])
        .unwrap()
        .descriptor_pool()
});

/// The message of type `name` that `text` spells in protobuf's text format, encoded.
pub fn encode(name: &str, text: &str) -> Vec<u8> {
    let descriptor = POOL.get_message_by_name(name).unwrap();
    DynamicMessage::parse_text_format(descriptor, text)
        .unwrap()
        .encode_to_vec()
}

/// An encoded `MultiVariableMessage`.
pub fn header(text: &str) -> Vec<u8> {
    encode("paddle.distributed.MultiVariableMessage", text)
}

/// The `request` field of Paddle's calls.
pub const REQUEST: &str =
    "request { service_name: 'paddle.distributed.PsService' method_name: 'SendAndRecvVariable' }";

/// A brpc frame of these parts. `meta` is the text of an `RpcMeta` without `attachment_size`.
pub fn brpc_frame(meta: &str, header: &[u8], attachment: &[u8]) -> Bytes {
    let size = Some(attachment.len()).filter(|&len| len > 0);
    let size = size.map_or(String::new(), |len| format!("attachment_size: {len}"));
    let meta = encode("brpc.policy.RpcMeta", &format!("{meta} {size}"));
    let lens = [meta.len() + header.len() + attachment.len(), meta.len()];
    let lens = lens.map(|len| (len as u32).to_be_bytes());
    [b"PRPC", lens.as_flattened(), &meta, header, attachment]
        .concat()
        .into()
}

/// An attachment of these values.
pub fn attachment(values: &[&[u8]]) -> Vec<u8> {
    values
        .iter()
        .flat_map(|values| [&(values.len() as u64).to_le_bytes(), *values].concat())
        .collect()
}

/// `bytes` as a literal of the text format.
pub fn literal(bytes: &[u8]) -> String {
    format!(
        "'{}'",
        bytes
            .iter()
            .map(|byte| format!("\\x{byte:02x}"))
            .collect::<String>()
    )
}
