//! The options that the formats share for reading.

use std::sync::{Arc, LazyLock};
use std::thread;

use varwire_core::Limits;
use varwire_frame as frame;
use varwire_paddle as paddle;

use crate::observer::Silent;
use crate::{Observer, OnLoss, ProgramChoice};

/// More threads than this mostly wait for memory.
const MAX_DEFAULT_THREAD_COUNT: usize = 8;

/// Real weights never compress this well.
const MAX_EXPANSION: u64 = 16;

/// How to read a file, whatever its format turns out to be.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ReadOptions {
    /// The bounds on each file. While `max_values_len` has its default, a file may also hold 16 times
    /// its own size. So a file of any size opens, but a small one cannot claim to be huge.
    pub limits: Limits,
    /// How many threads load or verify a checkpoint. By default there is one for each core, up to 8.
    /// Saving it takes two, if that many are allowed.
    pub thread_count: usize,
    /// Whether a tensor of Paddle's whose LoD is invalid keeps its values, instead of being an error.
    pub drop_invalid_lod: bool,
    /// For Paddle's saved tensors: the program that names them.
    pub program: ProgramChoice,
    /// For safetensors: what to do with bytes after the last tensor. By default they are refused.
    pub on_trailing_bytes: OnLoss,
    /// Hears of notices and progress. By default nobody does.
    pub observer: Arc<dyn Observer>,
}

impl ReadOptions {
    /// These options with other [`limits`](Self::limits).
    pub fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    /// These options with another [`thread_count`](Self::thread_count).
    pub fn with_thread_count(mut self, thread_count: usize) -> Self {
        self.thread_count = thread_count;
        self
    }

    /// These options with another [`program`](Self::program).
    pub fn with_program(mut self, program: ProgramChoice) -> Self {
        self.program = program;
        self
    }

    /// These options with [`drop_invalid_lod`](Self::drop_invalid_lod) on or off.
    pub fn with_drop_invalid_lod(mut self, drop_invalid_lod: bool) -> Self {
        self.drop_invalid_lod = drop_invalid_lod;
        self
    }

    /// These options with another [`on_trailing_bytes`](Self::on_trailing_bytes).
    pub fn with_on_trailing_bytes(mut self, on_trailing_bytes: OnLoss) -> Self {
        self.on_trailing_bytes = on_trailing_bytes;
        self
    }

    /// These options with another [`observer`](Self::observer).
    pub fn with_observer(mut self, observer: Arc<dyn Observer>) -> Self {
        self.observer = observer;
        self
    }

    /// These options, with the limits for a file of `file_len` bytes.
    pub(crate) fn for_file(&self, file_len: u64) -> Self {
        let mut options = self.clone();
        if self.limits.max_values_len == Limits::default().max_values_len {
            options.limits.max_values_len = max_values_len_for(file_len);
        }
        options
    }

    #[doc(hidden)]
    pub fn paddle_options(&self) -> paddle::DecodeOptions {
        paddle::DecodeOptions::default()
            .with_limits(self.limits)
            .with_drop_invalid_lod(self.drop_invalid_lod)
    }

    #[doc(hidden)]
    pub fn frame_options(&self) -> frame::DecodeOptions {
        frame::DecodeOptions::default().with_limits(self.limits)
    }
}

impl Default for ReadOptions {
    fn default() -> Self {
        Self {
            limits: Limits::default(),
            thread_count: default_thread_count(),
            drop_invalid_lod: false,
            program: ProgramChoice::Beside,
            on_trailing_bytes: OnLoss::Refuse,
            observer: Arc::new(Silent),
        }
    }
}

/// The default bound on the values in a file of `file_len` bytes.
pub fn max_values_len_for(file_len: u64) -> u64 {
    file_len
        .saturating_mul(MAX_EXPANSION)
        .max(Limits::default().max_values_len)
}

pub(crate) fn default_thread_count() -> usize {
    // Counting the cores reads several files of the kernel's.
    static COUNT: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    MAX_DEFAULT_THREAD_COUNT.min(*COUNT)
}
