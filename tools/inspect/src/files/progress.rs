//! A progress bar for reads that take long.

use std::io::{self, Read};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};

/// Quicker work shows no bar at all.
const DELAY: Duration = Duration::from_millis(500);

/// Shows on a terminal how much of `source` has been read.
pub struct Progress<R> {
    source: R,
    bar: ProgressBar,
    shown: bool,
}

impl<R> Progress<R> {
    pub fn new(source: R, len: Option<u64>) -> Self {
        let template = match len {
            Some(_) => "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta}",
            None => "{spinner} {bytes} {bytes_per_sec}",
        };
        let bar = ProgressBar::with_draw_target(len, ProgressDrawTarget::hidden())
            .with_style(ProgressStyle::with_template(template).expect("the template is valid"))
            .with_finish(ProgressFinish::AndClear);
        Self {
            source,
            bar,
            shown: false,
        }
    }
}

impl<R: Read> Read for Progress<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.source.read(buffer)?;
        if !self.shown && self.bar.elapsed() > DELAY {
            self.shown = true;
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        self.bar.inc(len as u64);
        if len == 0 {
            self.bar.finish_and_clear();
        }
        Ok(len)
    }
}
