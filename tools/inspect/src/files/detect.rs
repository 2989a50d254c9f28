//! Tells a file's format from its first bytes.

use anyhow::{Result, bail};
use varwire::frame;
use varwire::paddle::brpc;

use super::Format;

/// Enough to tell any format, and which kind of record saved tensors are.
pub const HEAD_LEN: u64 = 4096;

/// The format of a file that starts with `head`, or what else the file is and what to do with it.
pub fn detect(head: &[u8]) -> Result<Format> {
    let agrees = |magic: &[u8]| head.iter().zip(magic).all(|(a, b)| a == b);
    let text = head.strip_prefix(b"\xEF\xBB\xBF").unwrap_or(head);
    let has = |word: &[u8]| text.windows(word.len()).any(|window| window == word);
    match head {
        [] => bail!("it is empty; check that whatever wrote or downloaded it finished"),
        _ if agrees(&frame::MAGIC) => Ok(Format::Frame),
        _ if agrees(&brpc::MAGIC) => Ok(Format::Brpc),
        _ if agrees(&[0; 4]) => Ok(Format::Pdiparams),
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Ok(Format::Safetensors),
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
        _ if is_protobuf_program(head) || text.starts_with(b"{") && has(b"\"base_code\"") => bail!(
            "it is a Paddle program, which holds no values; open the parameter file beside it, such as the .pdiparams"
        ),
        _ => {
            bail!("it is not a varwire frame, a brpc capture, saved Paddle tensors or safetensors")
        }
    }
}

/// A program starts with its first block, whose index is 0 and whose parent follows.
fn is_protobuf_program(head: &[u8]) -> bool {
    let Some(len) = head.strip_prefix(&[0x0A]) else { return false };
    len.iter()
        .position(|&byte| byte < 0x80)
        .is_some_and(|last| len[last + 1..].starts_with(&[0x08, 0, 0x10]))
}
