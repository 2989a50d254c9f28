//! A progress bar for reads that take long.

use std::io::{self, Read};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Quicker work shows no bar at all.
const DELAY: Duration = Duration::from_millis(500);

/// A reader that shows how much of its source has been read, if standard error is a terminal.
pub struct Progress<R> {
    source: R,
    bar: ProgressBar,
    is_shown: bool,
}

impl<R> Progress<R> {
    /// `total_len` is the size of `source`, if that is known.
    pub fn new(source: R, total_len: Option<u64>) -> Self {
        let template = match total_len {
            Some(_) => "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
            None => "{spinner} {bytes} {bytes_per_sec}",
        };
        let style = ProgressStyle::with_template(template).expect("the template is valid");
        let bar = ProgressBar::with_draw_target(total_len, ProgressDrawTarget::hidden())
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Self {
            source,
            bar,
            is_shown: false,
        }
    }
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;

        if !self.is_shown && self.bar.elapsed() > DELAY {
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
            self.is_shown = true;
        }
        self.bar.inc(len as u64);
        if len == 0 {
            self.bar.finish_and_clear();
        }
        Ok(len)
    }
}
