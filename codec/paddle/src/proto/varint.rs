//! Varints, the integers of variable length that protobuf is made of.
//!
//! Each byte holds seven bits of the value, the lowest first. Its top bit says that more follow.

/// The bit of a byte that says that another follows. A value below it takes a single byte.
pub(super) const MORE: u8 = 0x80;

/// The length of the longest varint.
pub(super) const MAX_LEN: usize = 10;

/// Takes a varint from the front of `bytes`. Returns `None` if they end inside it, or if it has
/// more than 64 bits.
#[inline]
pub(super) fn take(bytes: &mut &[u8]) -> Option<u64> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(MAX_LEN).enumerate() {
        value |= u64::from(byte & !MORE) << (7 * index);
        if byte < MORE {
            // Nine bytes hold 63 bits, which leaves one bit for the tenth.
            if index == MAX_LEN - 1 && byte > 1 {
                return None;
            }
            *bytes = &bytes[index + 1..];
            return Some(value);
        }
    }
    None
}

/// Writes `value` into `out` from `position` on, and returns the position after it.
#[inline(always)]
pub(super) fn put(mut value: u64, out: &mut [u8], mut position: usize) -> usize {
    while value >= u64::from(MORE) {
        out[position] = value as u8 | MORE;
        position += 1;
        value >>= 7;
    }
    out[position] = value as u8;
    position + 1
}

/// The length of `value` as a varint.
#[inline]
pub(super) fn encoded_len(value: u64) -> u64 {
    // Zero takes a byte too. For these numbers the formula is `top_bit / 7 + 1`, with a shift in
    // place of the division.
    let top_bit = (value | 1).ilog2();
    u64::from((9 * top_bit + 73) / 64)
}

#[cfg(test)]
mod tests {
    use prost::Message;

    use super::*;

    #[derive(Message)]
    struct OneInteger {
        #[prost(uint64, required, tag = "1")]
        value: u64,
    }

    #[test]
    fn varints_of_every_length_agree_with_prost() {
        for bit in 0..64 {
            for value in [(1 << bit) - 1, 1 << bit, u64::MAX >> bit] {
                let field = OneInteger { value }.encode_to_vec();
                let expected = &field[1..];

                let mut out = [0; MAX_LEN];
                let len = put(value, &mut out, 0);
                assert_eq!(&out[..len], expected);
                assert_eq!(encoded_len(value), expected.len() as u64);

                let mut unread = expected;
                assert_eq!(take(&mut unread), Some(value));
                assert!(unread.is_empty());
            }
        }
    }

    #[test]
    fn a_varint_that_is_cut_short_or_too_wide_is_refused() {
        let too_wide = [0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 0xFF, 2];
        let too_long = [MORE; MAX_LEN + 1];
        let cases: [&[u8]; 4] = [&[], &[MORE], &too_wide, &too_long];
        for mut bytes in cases {
            assert_eq!(take(&mut bytes), None);
        }
    }
}
