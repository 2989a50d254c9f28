//! Settings of the encoders and decoders.

use varwire_core::Limits;

/// Settings for writing Paddle's formats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EncodeOptions {
    /// The bounds that the reader is expected to have.
    pub limits: Limits,
    /// Sends what Paddle cannot receive: dtypes other than bool, i32, i64, f32 and f64, dims above
    /// 2^31-1, and ranks above 9. **Never set it for a Paddle peer**: bf16 overwrites its heap.
    pub any_dtype: bool,
    /// Drops what the format has no place for, such as a data layout, instead of refusing it.
    pub lossy: bool,
}

/// Settings for reading Paddle's formats.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodeOptions {
    /// The bounds on what is accepted.
    pub limits: Limits,
    /// Drops an invalid LoD and keeps the values, instead of failing. Paddle's operators can emit
    /// offsets that do not end at the first dim.
    pub drop_invalid_lod: bool,
    /// Lets a bad brpc call fail alone: its error [is recoverable](varwire_core::Error::is_recoverable),
    /// and the decoder goes on with the next call. A server should set this, since a Paddle client
    /// shares one connection among its calls. A frame whose prefix or meta cannot be parsed still
    /// ends the connection.
    pub skip_bad_calls: bool,
}
