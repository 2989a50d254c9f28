//! Standard output, and the notices and progress bars on standard error.

use std::fmt;
use std::io::{self, BufWriter, Write};
use std::sync::Once;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use varwire::files::{Observer, Progress};

use crate::advice;
use crate::notice::notice;

/// Quicker work shows no bar at all.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);

/// Shows the user what the library reports.
pub struct Terminal;

/// Standard output, whose broken pipe can be told from a socket's.
///
/// The first only means that a reader such as `head` has had enough. The second is a failure.
pub struct Stdout;

/// The payload of the I/O error that [`Stdout`] gives once its reader has gone.
#[derive(Debug, thiserror::Error)]
#[error("standard output is closed")]
pub struct StdoutClosed;

/// Buffered standard output, for text. Flush it.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::new(Stdout)
}

/// A progress bar for work that goes through `total_len` bytes.
pub fn progress(total_len: u64) -> Progress {
    Terminal.begin(Some(total_len))
}

impl Observer for Terminal {
    fn notice(&self, line: fmt::Arguments<'_>) {
        notice(advice::for_flags(&line.to_string()));
    }

    /// The bar is drawn only if standard error is a terminal.
    fn begin(&self, total_len: Option<u64>) -> Progress {
        let template = match total_len {
            Some(_) => "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
            None => "{spinner} {bytes} {bytes_per_sec}",
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(total_len, ProgressDrawTarget::hidden())
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);

        let show = Once::new();
        Box::new(move |len| {
            if bar.elapsed() > PROGRESS_DELAY {
                show.call_once(|| bar.set_draw_target(ProgressDrawTarget::stderr()));
            }
            bar.inc(len);
            Ok(())
        })
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(mark_closed)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(mark_closed)
    }
}

fn mark_closed(error: io::Error) -> io::Error {
    match error.kind() {
        io::ErrorKind::BrokenPipe => io::Error::new(io::ErrorKind::BrokenPipe, StdoutClosed),
        _ => error,
    }
}
