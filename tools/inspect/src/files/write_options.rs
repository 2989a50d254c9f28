//! The options that the formats share for writing, and the encoder of each format.

use std::sync::{Arc, OnceLock};
use std::thread;

use varwire::frame::{self, Compression};
use varwire::paddle::{self, brpc, saved};
use varwire::{Encoder, Limits};

use super::format::Format;
use super::observer::Observer;
use super::on_loss::OnLoss;
use super::safetensors;
use super::saved::ProgramChoice;

/// More threads than this would only wait for the one that reads and writes.
const MAX_THREAD_COUNT: usize = 8;

/// How to write an output, whatever its format.
#[derive(Clone)]
pub struct WriteOptions {
    pub limits: Limits,
    /// Whether Paddle's formats may hold dtypes and shapes that Paddle cannot receive.
    pub any_dtype: bool,
    /// Only a frame is compressed.
    pub compression: Compression,
    /// What to do if the format cannot hold all that a message means.
    pub on_loss: OnLoss,
    /// For saved tensors: the program whose order they must have.
    pub program: ProgramChoice,
    pub observer: Arc<dyn Observer>,
}

impl WriteOptions {
    /// Options that lose nothing, compress nothing, and look for a program beside saved tensors.
    pub fn new(limits: Limits, observer: Arc<dyn Observer>) -> Self {
        Self {
            limits,
            any_dtype: false,
            compression: Compression::None,
            on_loss: OnLoss::Refuse,
            program: ProgramChoice::Beside,
            observer,
        }
    }

    pub fn encoder(&self, format: Format) -> Box<dyn Encoder> {
        match format {
            Format::Brpc => Box::new(brpc::Encoder::with_options(self.paddle_options())),
            Format::Frame => Box::new(frame::Encoder::with_options(self.frame_options())),
            Format::Pdiparams => {
                // The tool puts saved tensors in order itself. It accepts orders that the encoder
                // would otherwise refuse, such as that of numbered variables with gaps.
                let mut options = self.paddle_options();
                options.lossy = true;
                Box::new(saved::Encoder::with_options(options))
            }
            Format::Safetensors => Box::new(safetensors::Encoder::new(self.limits)),
        }
    }

    pub fn paddle_options(&self) -> paddle::EncodeOptions {
        let mut options = paddle::EncodeOptions::default();
        options.limits = self.limits;
        options.any_dtype = self.any_dtype;
        options
    }

    pub fn frame_options(&self) -> frame::EncodeOptions {
        let mut options = frame::EncodeOptions::default();
        options.limits = self.limits;
        options.compression = self.compression;
        options.parallel = self.compression != Compression::None && has_thread_pool();
        options
    }
}

/// Starts rayon's pool of threads if that has not been tried, and says whether it runs. Under a
/// tight limit on processes or memory it cannot start, and rayon would panic at its first use.
fn has_thread_pool() -> bool {
    static IS_RUNNING: OnceLock<bool> = OnceLock::new();
    *IS_RUNNING.get_or_init(|| {
        let core_count = thread::available_parallelism().map_or(1, usize::from);
        let pool = rayon::ThreadPoolBuilder::new().num_threads(core_count.min(MAX_THREAD_COUNT));
        pool.build_global().is_ok()
    })
}
