//! Tells a file's format from its first bytes.

use anyhow::{Result, bail};
use varwire::frame;
use varwire::paddle::brpc;

use super::Format;
use super::saved::is_json_program;

/// Enough to tell any format, and which kind of record saved tensors are.
pub const HEAD_LEN: u64 = 4096;

/// The most zeros that saved tensors start with: selected rows without ids or height.
const MAX_LEADING_ZEROS: usize = 24;

/// The format of a file that starts with `head`, or what else the file is and what to do with it.
pub fn detect(head: &[u8]) -> Result<Format> {
    let agrees = |magic: &[u8]| head.iter().zip(magic).all(|(a, b)| a == b);
    let text = head
        .strip_prefix(b"\xEF\xBB\xBF")
        .unwrap_or(head)
        .trim_ascii_start();
    match head {
        [] => bail!("it is empty; check that whatever wrote or downloaded it finished"),
        _ if agrees(&frame::MAGIC) => Ok(Format::Frame),
        _ if agrees(&brpc::MAGIC) => Ok(Format::Brpc),
        _ if head.starts_with(&[0; MAX_LEADING_ZEROS + 1]) => {
            bail!("it starts with zeros, as an unfinished download does; download or copy it again")
        }
        _ if agrees(&[0; 4]) => Ok(Format::Pdiparams),
        [_, _, _, _, 0, 0, 0, 0, header @ ..] if starts_an_object(header) => {
            Ok(Format::Safetensors)
        }
        _ if is_markup(text) => bail!(
            "it is a web page, such as a server sends to ask for a login or report an error; download the file itself"
        ),
        _ if text.starts_with(b"version https://git-lfs") => {
            bail!("it is a Git LFS pointer, not the file itself; run `git lfs pull` to fetch that")
        }
        [0x1F, 0x8B, ..] => bail!("it is a gzip file; unpack it with gunzip or tar first"),
        _ if head.get(257..262) == Some(b"ustar") => {
            bail!("it is a tar archive; unpack it with `tar -xf` first")
        }
        [b'P', b'K', 3, 4, ..] => {
            bail!(
                "it is a zip archive, as PyTorch checkpoints and .npz files are; load it in Python and save it as safetensors"
            )
        }
        [0x80, 2..=5, ..] => bail!(
            "it is a Python pickle, as .pdparams and .distcp files are, and loading one can run any code; \
             load it with paddle.load and save it as safetensors, or export the model with paddle.jit.save"
        ),
        _ if is_protobuf_program(head) || text.starts_with(b"{") && is_json_program(text) => bail!(
            "it is a Paddle program, which holds no values; open the parameter file beside it, such as the .pdiparams"
        ),
        _ if text.starts_with(b"{") => bail!(
            "it is JSON text, such as a configuration or a server's error message, and holds no tensors"
        ),
        _ => {
            bail!("it is not a varwire frame, a brpc capture, saved Paddle tensors or safetensors")
        }
    }
}

/// Whether JSON text that starts with `head` can be an object.
fn starts_an_object(head: &[u8]) -> bool {
    !head.is_empty()
        && head
            .trim_ascii_start()
            .first()
            .is_none_or(|&byte| byte == b'{')
}

/// Whether it starts with an HTML or XML tag.
fn is_markup(text: &[u8]) -> bool {
    matches!(text, [b'<', b'!' | b'?' | b'a'..=b'z' | b'A'..=b'Z', ..]) && !text.contains(&0)
}

/// A program starts with its first block, whose index is 0 and whose parent follows.
fn is_protobuf_program(head: &[u8]) -> bool {
    let Some(len) = head.strip_prefix(&[0x0A]) else {
        return false;
    };
    len.iter()
        .position(|&byte| byte < 0x80)
        .is_some_and(|last| len[last + 1..].starts_with(&[0x08, 0, 0x10]))
}
