//! Settings of the encoders and decoders.

use varwire_core::Limits;

/// Settings for writing Paddle's formats.
///
/// ```
/// use varwire_core::{Encoder, Limits, Message, Variable};
/// use varwire_paddle::{EncodeOptions, brpc};
///
/// // Paddle cannot receive `u8`, but a peer that runs varwire can.
/// let message = Message::new("push").with("mask", Variable::dense(&[2], vec![1u8, 0])?)?;
/// assert!(brpc::Encoder::new().encode(&message).is_err());
///
/// let options = EncodeOptions::default()
///     .with_limits(Limits::default().with_max_values_len(1 << 30))
///     .with_any_dtype(true)
///     .with_lossy(true);
/// assert!(brpc::Encoder::with_options(options).encode(&message).is_ok());
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct EncodeOptions {
    /// The bounds that the reader is expected to have.
    pub limits: Limits,
    /// Sends what Paddle cannot receive: dtypes other than bool, i32, i64, f32 and f64, dims above
    /// 2^31-1, and over 9 dims. **Never set it for a Paddle peer**: bf16 overwrites its heap.
    pub any_dtype: bool,
    /// Drops what the format has no place for instead of refusing it. An example is a tensor's
    /// [`Layout`](varwire_core::Layout), the label that says what an image's dims stand for.
    pub lossy: bool,
}

impl EncodeOptions {
    /// These options with other [`limits`](Self::limits).
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// These options with [`any_dtype`](Self::any_dtype) on or off.
    pub fn with_any_dtype(mut self, any_dtype: bool) -> Self {
        self.any_dtype = any_dtype;
        self
    }

    /// These options with [`lossy`](Self::lossy) on or off.
    pub fn with_lossy(mut self, lossy: bool) -> Self {
        self.lossy = lossy;
        self
    }
}

/// Settings for reading Paddle's formats.
///
/// ```
/// use varwire_core::Limits;
/// use varwire_paddle::{DecodeOptions, brpc};
///
/// let options = DecodeOptions::default()
///     .with_limits(Limits::default().with_max_values_len(1 << 30))
///     .with_drop_invalid_lod(true)
///     .with_skip_bad_calls(true);
/// assert_eq!(options.limits.max_values_len, 1 << 30);
/// assert!(options.drop_invalid_lod && options.skip_bad_calls);
///
/// let decoder = brpc::Decoder::with_options(options);
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DecodeOptions {
    /// The bounds on what is accepted.
    pub limits: Limits,
    /// Drops an invalid [LoD](varwire_core::Lod) and keeps the values, instead of failing. Paddle's
    /// operators can emit a LoD whose last offset is not the tensor's number of rows.
    pub drop_invalid_lod: bool,
    /// Lets a bad brpc call fail alone: its error is
    /// [recoverable](varwire_core::Error::is_recoverable), and the decoder goes on with the next
    /// call. A server should set this, since a Paddle client shares one connection among its calls.
    ///
    /// A call whose lengths or call id cannot be parsed still ends the connection. A call of an
    /// unknown method fails alone even without this option.
    pub skip_bad_calls: bool,
}

impl DecodeOptions {
    /// These options with other [`limits`](Self::limits).
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// These options with [`drop_invalid_lod`](Self::drop_invalid_lod) on or off.
    pub fn with_drop_invalid_lod(mut self, drop_invalid_lod: bool) -> Self {
        self.drop_invalid_lod = drop_invalid_lod;
        self
    }

    /// These options with [`skip_bad_calls`](Self::skip_bad_calls) on or off.
    pub fn with_skip_bad_calls(mut self, skip_bad_calls: bool) -> Self {
        self.skip_bad_calls = skip_bad_calls;
        self
    }
}
