//! The brpc frame (`baidu_std`) around Paddle's header and attachment: requests, replies and error
//! replies of `paddle.distributed.PsService.SendAndRecvVariable`.
//!
//! | Part of a frame | Holds |
//! |---|---|
//! | prefix | [`MAGIC`], the length of the *body*, which is all the rest, and that of the meta |
//! | meta | brpc's own protobuf message: the method or the outcome, and the call id |
//! | header | Paddle's protobuf message, which describes the variables |
//! | attachment | the values |
//!
//! An envelope's call id is brpc's `correlation_id`, and its metadata is brpc's `user_fields`.

mod checksum;
mod decoder;
mod encoder;
mod framing;
mod meta;
mod prefix;

pub use decoder::Decoder;
pub use encoder::Encoder;
pub use prefix::{DEFAULT_PEER_MAX_LEN, MAGIC};
