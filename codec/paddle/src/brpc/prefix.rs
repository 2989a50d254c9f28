//! The twelve bytes that start a brpc frame: the magic, and two lengths as big-endian `u32`.

use bytes::Buf;
use varwire_core::format::check_magic;
use varwire_core::{Error, Limits, Pieces, Result, check_limit};

/// The first bytes of every frame.
pub const MAGIC: [u8; 4] = *b"PRPC";

/// The longest frame that a brpc peer accepts by default. It drops the connection on a longer one.
pub const DEFAULT_PEER_MAX_LEN: u64 = Prefix::LEN as u64 + (64 << 20);

/// Where the meta's length lies in the prefix.
const META_LEN_OFFSET: u64 = 8;

/// The lengths in a prefix.
#[derive(Clone, Copy, Debug)]
pub(super) struct Prefix {
    /// The length of the body, which is everything in the frame after the prefix.
    pub(super) body_len: u32,
    /// The length of the meta, brpc's own protobuf message at the start of the body.
    pub(super) meta_len: u32,
}

impl Prefix {
    pub(super) const LEN: usize = 12;

    /// Reads and checks the prefix that starts at `offset` of the input.
    pub(super) fn read(bytes: &[u8; Self::LEN], offset: u64, limits: &Limits) -> Result<Self> {
        Self::check_start(bytes, offset)?;
        let mut lengths = &bytes[MAGIC.len()..];
        let body_len = lengths.get_u32();
        let meta_len = lengths.get_u32();

        let at_meta_len = |error: Error| error.at(offset + META_LEN_OFFSET);
        if meta_len > body_len {
            let reason = format!("the meta takes {meta_len} bytes of a body of {body_len}");
            return Err(at_meta_len(Error::malformed(reason)));
        }
        check_limit!(limits, max_header_len, meta_len).map_err(at_meta_len)?;
        Ok(Self { body_len, meta_len })
    }

    /// Checks as much of the magic as has arrived, so that another protocol is refused at once.
    pub(super) fn check_start(arrived: &[u8], offset: u64) -> Result<()> {
        let reason = "not a brpc frame: it does not start with PRPC";
        check_magic(arrived, &MAGIC, reason).map_err(|error| error.at(offset))
    }

    pub(super) fn write(self, out: &mut Pieces) {
        debug_assert!(self.meta_len <= self.body_len);
        out.push_copy(&MAGIC);
        out.push_copy(&self.body_len.to_be_bytes());
        out.push_copy(&self.meta_len.to_be_bytes());
    }
}
