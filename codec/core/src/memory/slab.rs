//! Many buffers in one allocation, so that even small ones lie in huge pages.

use bytes::{Buf, Bytes, BytesMut};

use super::Block;
use super::block::{ALIGNMENT, Aligned};
use crate::Result;

/// A slab ends with the buffer that takes it to this size. From here on glibc always maps fresh
/// pages, which need no clearing. One buffer that is kept also keeps its slab, so it is no larger.
const FULL_LEN: u64 = 32 << 20;

/// Zeroed and aligned memory of each of these sizes, in order.
pub(crate) fn zeroed_parts(
    mut lens: &[u64],
    mut take: impl FnMut(BytesMut) -> Result<()>,
) -> Result<()> {
    while !lens.is_empty() {
        let mut slab_len = 0u64;
        let mut part_count = 0;
        for &len in lens {
            // A large buffer begins a slab, so that small ones do not keep it alive.
            if slab_len >= FULL_LEN || (len >= FULL_LEN && part_count > 0) {
                break;
            }
            slab_len = slab_len.saturating_add(padded(len));
            part_count += 1;
        }

        let mut slab = into_bytes_mut(Aligned::zeroed(slab_len)?);
        for &len in lens.split_off(..part_count).unwrap_or_default() {
            let mut part = slab.split_to(padded(len) as usize);
            part.truncate(len as usize);
            take(part)?;
        }
    }
    Ok(())
}

fn padded(len: u64) -> u64 {
    len.checked_next_multiple_of(ALIGNMENT as u64)
        .unwrap_or(u64::MAX)
}

/// The same memory, without a copy, in a type that can be split.
fn into_bytes_mut(aligned: Aligned) -> BytesMut {
    let mut bytes = BytesMut::from(Bytes::from(aligned.memory));
    bytes.advance(aligned.start);
    bytes
}

impl Block for BytesMut {
    fn bytes(&self) -> &[u8] {
        self
    }

    fn bytes_mut(&mut self) -> &mut [u8] {
        self
    }
}
