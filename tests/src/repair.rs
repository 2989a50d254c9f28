//! Makes the checksums of a damaged frame right again, as a hostile writer would.

/// Repairs `prefix_crc` and `header_crc`, as far as the frame is long enough.
pub fn header(frame: &mut [u8]) {
    let Some((prefix, rest)) = frame.split_first_chunk_mut::<24>() else {
        return;
    };
    let mut crc = crc32fast::Hasher::new();
    crc.update(&prefix[..16]);
    prefix[16..20].copy_from_slice(&crc.clone().finalize().to_le_bytes());
    let len = u64::from_le_bytes(prefix[8..16].try_into().unwrap());
    crc.update(&rest[..len.min(rest.len() as u64) as usize]);
    prefix[20..].copy_from_slice(&crc.finalize().to_le_bytes());
}
