//! The brpc frame (`baidu_std`) around Paddle's header and attachment: requests, replies and error
//! replies of `paddle.distributed.PsService.SendAndRecvVariable`.
//!
//! An envelope's call id is brpc's `correlation_id`, and its metadata is brpc's `user_fields`.

mod checksum;
mod decoder;
mod encoder;
mod meta;

pub use decoder::Decoder;
pub use encoder::Encoder;

/// The first bytes of every frame.
pub const MAGIC: [u8; 4] = *b"PRPC";

/// The longest frame that a brpc peer accepts by default. It drops the connection on a longer one.
pub const DEFAULT_PEER_MAX_LEN: u64 = PREFIX_LEN as u64 + (64 << 20);

/// The magic, the body's length and the meta's length.
const PREFIX_LEN: usize = 12;
