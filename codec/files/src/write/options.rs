//! The options that the formats share for writing, and the encoder of each format.

use std::sync::Arc;

use varwire_core::{Encoder, Error, Limits, Result};
use varwire_frame::{self as frame, Compression};
use varwire_paddle::{self as paddle, brpc, saved};

use crate::formats::safetensors;
use crate::observer::Silent;
use crate::{Format, Observer, OnLoss, ProgramChoice};

/// How to write a file or a model folder.
///
/// ```
/// use varwire_files::WriteOptions;
/// use varwire_frame::Compression;
///
/// let options = WriteOptions::default()
///     .with_compression(Compression::Auto)
///     .with_max_file_len(2_000_000_000);
/// ```
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct WriteOptions {
    /// By default a file has the format of its extension. A folder holds safetensors, or frames if
    /// `compression` or [`Sealing::Always`] is asked for.
    pub format: Option<Format>,
    /// Which codecs to use. Only frames can be compressed.
    pub compression: Compression,
    /// Whether frames are sealed.
    pub sealing: Sealing,
    /// Spreads compression over the current rayon pool. It needs the `rayon` feature of `varwire`.
    pub parallel: bool,
    /// A folder's files are no larger than this, unless one tensor is. The default is 5 GB.
    pub max_file_len: u64,
    /// Whether a file is on the disk before it takes its name, as it is by default. Without that, a
    /// crash of the machine can leave it incomplete.
    pub sync: bool,
    /// What to do if the format cannot hold all that the tensors mean, as safetensors cannot hold
    /// row ids. By default they are refused.
    pub on_loss: OnLoss,
    /// Whether Paddle's formats may hold dtypes and shapes that Paddle cannot receive.
    pub any_dtype: bool,
    /// For Paddle's saved tensors: the program whose order they must have.
    pub program: ProgramChoice,
    /// The bounds that the reader is expected to have. By default values may have any size.
    pub limits: Limits,
    /// Hears of notices and progress. By default nobody does.
    pub observer: Arc<dyn Observer>,
}

/// Whether frames get a [seal](frame::EncodeOptions::sealed).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Sealing {
    /// In regular files. The reader of a pipe may be varwire 0.1.0, which refuses a seal.
    #[default]
    RegularFiles,
    /// In pipes too.
    Always,
    /// Nowhere, so that varwire 0.1.0 reads the file.
    Never,
}

impl WriteOptions {
    /// These options with this [`format`](Self::format).
    pub fn with_format(mut self, format: Format) -> Self {
        self.format = Some(format);
        self
    }

    /// These options with another [`compression`](Self::compression).
    pub fn with_compression(mut self, compression: Compression) -> Self {
        self.compression = compression;
        self
    }

    /// These options with another [`sealing`](Self::sealing).
    pub fn with_sealing(mut self, sealing: Sealing) -> Self {
        self.sealing = sealing;
        self
    }

    /// These options with [`parallel`](Self::parallel) on or off.
    pub fn with_parallel(mut self, parallel: bool) -> Self {
        self.parallel = parallel;
        self
    }

    /// These options with another [`max_file_len`](Self::max_file_len).
    pub fn with_max_file_len(mut self, max_file_len: u64) -> Self {
        self.max_file_len = max_file_len;
        self
    }

    /// These options with [`sync`](Self::sync) on or off.
    pub fn with_sync(mut self, sync: bool) -> Self {
        self.sync = sync;
        self
    }

    /// These options with another [`on_loss`](Self::on_loss).
    pub fn with_on_loss(mut self, on_loss: OnLoss) -> Self {
        self.on_loss = on_loss;
        self
    }

    /// These options with [`any_dtype`](Self::any_dtype) on or off.
    pub fn with_any_dtype(mut self, any_dtype: bool) -> Self {
        self.any_dtype = any_dtype;
        self
    }

    /// These options with another [`program`](Self::program).
    pub fn with_program(mut self, program: ProgramChoice) -> Self {
        self.program = program;
        self
    }

    /// These options with other [`limits`](Self::limits).
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// These options with another [`observer`](Self::observer).
    pub fn with_observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observer = observer;
        self
    }

    /// An encoder for a stream.
    #[doc(hidden)]
    pub fn encoder(&self, format: Format) -> Result<Box<dyn Encoder>> {
        Ok(match format {
            Format::Brpc => Box::new(brpc::Encoder::with_options(self.paddle_options())),
            Format::Frame => Box::new(frame::Encoder::with_options(self.frame_options())),
            Format::Pdiparams => {
                // A sink puts saved tensors in order itself. It accepts orders that the encoder
                // would otherwise refuse, such as that of numbered variables with gaps.
                let options = self.paddle_options().with_lossy(true);
                Box::new(saved::Encoder::with_options(options))
            }
            Format::Safetensors => Box::new(safetensors::Encoder::new(self.limits)),
            Format::Npy => return Err(Error::unsupported("writing .npy")),
        })
    }

    #[doc(hidden)]
    pub fn paddle_options(&self) -> paddle::EncodeOptions {
        paddle::EncodeOptions::default()
            .with_limits(self.limits)
            .with_any_dtype(self.any_dtype)
    }

    /// The options for frames in a stream.
    #[doc(hidden)]
    pub fn frame_options(&self) -> frame::EncodeOptions {
        frame::EncodeOptions::default()
            .with_limits(self.limits)
            .with_compression(self.compression)
            .with_parallel(self.parallel && self.compression != Compression::None)
            .with_sealed(self.sealing == Sealing::Always)
    }

    /// Whether they ask for something that only frames have.
    pub(crate) fn needs_frames(&self) -> bool {
        self.compression != Compression::None || self.sealing == Sealing::Always
    }
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self {
            format: None,
            compression: Compression::None,
            sealing: Sealing::default(),
            parallel: false,
            max_file_len: 5_000_000_000,
            sync: true,
            on_loss: OnLoss::Refuse,
            any_dtype: false,
            program: ProgramChoice::Beside,
            limits: Limits::default().with_max_values_len(u64::MAX),
            observer: Arc::new(Silent),
        }
    }
}
