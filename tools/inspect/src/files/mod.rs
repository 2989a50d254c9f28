//! The files and pipes that the tool reads and writes.

mod args;
mod destination;
mod detect;
mod fit;
mod format;
mod input;
mod output;
mod progress;
mod replace;
mod safetensors;
mod saved;
mod sink;
mod temporary;

pub use args::{DecodeArgs, ReadArgs, WriteArgs};
pub use fit::Fit;
pub use format::{Compress, Format, WriteOptions};
pub use input::{Input, Reading, glance};
pub use output::{Output, StdoutClosed, check_distinct, stdout};
pub use replace::replace_set;
pub use saved::{Order, ProgramChoice};
pub use sink::Sink;
pub use temporary::Complete;

/// Whether a pool of threads can be had. Under a tight limit on processes or memory it cannot, and
/// rayon would panic at its first use.
fn has_threads() -> bool {
    static STARTED: std::sync::OnceLock<bool> = std::sync::OnceLock::new();
    // More threads than this only wait for the one that reads and writes.
    let count = || {
        std::thread::available_parallelism()
            .map_or(1, usize::from)
            .min(8)
    };
    *STARTED.get_or_init(|| {
        rayon::ThreadPoolBuilder::new()
            .num_threads(count())
            .build_global()
            .is_ok()
    })
}
