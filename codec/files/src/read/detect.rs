//! Tells a file's format from its head, which is its first few kilobytes.
//!
//! It also knows the files that are often given by mistake, such as a pickle or a web page, and
//! says what to do with each.

use varwire_core::{Error, Result};
use varwire_frame as frame;
use varwire_paddle::brpc;

use crate::Format;
use crate::formats::npy;

/// Enough to tell any format, and which kind of record saved tensors are.
pub const HEAD_LEN: u64 = 4096;

/// Saved tensors have no magic number, but start with their version, which is a `u32` of 0.
const SAVED_VERSION: [u8; 4] = [0; 4];

/// The most zeros that saved tensors start with: selected rows without ids or height.
const MAX_LEADING_ZERO_COUNT: usize = 24;

/// A tar archive has its magic number inside its first header.
const TAR_MAGIC_OFFSET: usize = 257;

/// The format of a file that starts with `head`. If it has none that is known, the error says what
/// the file is and what to do with it.
pub fn detect(head: &[u8]) -> Result<Format> {
    if head.is_empty() {
        return Err(Error::malformed(
            "it is empty; check that whatever wrote or downloaded it finished",
        ));
    }
    if could_start_with(head, &frame::MAGIC) {
        return Ok(Format::Frame);
    }
    if could_start_with(head, &brpc::MAGIC) {
        return Ok(Format::Brpc);
    }
    if head.starts_with(&[0; MAX_LEADING_ZERO_COUNT + 1]) {
        return Err(Error::malformed(
            "it starts with zeros, as an unfinished download does; download or copy it again",
        ));
    }
    if could_start_with(head, &SAVED_VERSION) {
        return Ok(Format::Pdiparams);
    }
    if is_safetensors(head) {
        return Ok(Format::Safetensors);
    }
    if could_start_with(head, npy::MAGIC) {
        return Ok(Format::Npy);
    }
    Err(Error::malformed(explain_other_file(head)))
}

/// Whether text that starts with `head` is meant as a Paddle 3 program.
pub fn is_json_program(head: &[u8]) -> bool {
    has_key(head, b"\"base_code\"")
}

/// Whether text that starts with `head` is the index of a model folder.
pub fn is_json_index(head: &[u8]) -> bool {
    let text = without_byte_order_mark(head).trim_ascii_start();
    text.starts_with(b"{") && !is_safetensors(head) && has_key(head, b"\"weight_map\"")
}

fn has_key(head: &[u8], quoted_key: &[u8]) -> bool {
    head.windows(quoted_key.len())
        .take(HEAD_LEN as usize)
        .any(|window| window == quoted_key)
}

/// `text` without the UTF-8 byte order mark that some editors put first.
pub fn without_byte_order_mark(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(text)
}

/// Whether `head` starts with `magic`, or is cut short within it. The decoder then reports a file
/// that is cut short as truncated.
fn could_start_with(head: &[u8], magic: &[u8]) -> bool {
    head.starts_with(magic) || magic.starts_with(head)
}

/// Safetensors start with the length of their header as a little-endian `u64`, whose high half is
/// 0. The header is a JSON object.
fn is_safetensors(head: &[u8]) -> bool {
    let [_, _, _, _, 0, 0, 0, 0, header @ ..] = head else {
        return false;
    };
    // If there is only white space, the object may start beyond the head.
    !header.is_empty() && could_start_with(header.trim_ascii_start(), b"{")
}

/// Says what a file of no known format is, and what to do with it.
fn explain_other_file(head: &[u8]) -> &'static str {
    let text = without_byte_order_mark(head).trim_ascii_start();
    let is_json = text.starts_with(b"{");

    if is_markup(text) {
        "it is a web page, such as a server sends to ask for a login or report an error; \
         download the file itself"
    } else if text.starts_with(b"version https://git-lfs") {
        "it is a Git LFS pointer, not the file itself; run `git lfs pull` to fetch that"
    } else if head.starts_with(b"\x1F\x8B") {
        "it is a gzip file; unpack it with gunzip or tar first"
    } else if is_tar(head) {
        "it is a tar archive; unpack it with `tar -xf` first"
    } else if head.starts_with(b"PK\x03\x04") {
        "it is a zip archive, as PyTorch checkpoints and .npz files are; \
         load it in Python and save it as safetensors"
    } else if is_pickle(head) {
        "it is a Python pickle, as .pdparams and .distcp files are, and loading one can run any \
         code; load it with paddle.load and save it as safetensors, or export the model with \
         paddle.jit.save"
    } else if is_protobuf_program(head) || (is_json && is_json_program(text)) {
        "it is a Paddle program, which holds no values; \
         open the parameter file beside it, such as the .pdiparams"
    } else if is_json_index(head) {
        "it is the index of a model folder, which can be opened only by its path"
    } else if is_json {
        "it is JSON text, such as a configuration or a server's error message, and holds no tensors"
    } else {
        "it is not a varwire frame, a brpc capture, saved Paddle tensors, safetensors or .npy"
    }
}

/// Whether it starts with an HTML or XML tag, and is not binary.
fn is_markup(text: &[u8]) -> bool {
    let starts_with_tag = matches!(text, [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..]);
    starts_with_tag && !text.contains(&0)
}

fn is_tar(head: &[u8]) -> bool {
    let rest = head.get(TAR_MAGIC_OFFSET..).unwrap_or_default();
    rest.starts_with(b"ustar")
}

/// A pickle starts with the opcode `PROTO` and the number of its protocol.
fn is_pickle(head: &[u8]) -> bool {
    const PROTO: u8 = 0x80;
    matches!(head, [PROTO, 2..=5, ..])
}

/// A Paddle 2 program is a protobuf message that starts with its first block.
fn is_protobuf_program(head: &[u8]) -> bool {
    /// The tag of field 1, which holds a block. The block's length follows as a varint.
    const BLOCK_TAG: u8 = 0x0A;
    /// In the block, the tag of its index, the index 0, and the tag of its parent's index.
    const BLOCK_START: [u8; 3] = [0x08, 0, 0x10];

    let [BLOCK_TAG, rest @ ..] = head else {
        return false;
    };
    // A varint ends at its first byte whose top bit is clear.
    let Some(varint_last) = rest.iter().position(|&byte| byte < 0x80) else {
        return false;
    };
    rest[varint_last + 1..].starts_with(&BLOCK_START)
}
