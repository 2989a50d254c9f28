//! Notices: the lines that the tool prints to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::thread;

use crate::advice;

// Together, these two bound the memory of the lines that wait in the queue.
const MAX_QUEUED_LINE_COUNT: usize = 256;
const MAX_QUEUED_LINE_CHARS: usize = 1000;

/// Where lines go in place of standard error, once [`print_in_background`] has been called.
static QUEUE: OnceLock<SyncSender<String>> = OnceLock::new();

/// How many lines have found the queue full since that was last reported.
static DROPPED_LINE_COUNT: AtomicU64 = AtomicU64::new(0);

/// The user has been told what is wrong, and only the exit status is left to give.
#[derive(Debug, thiserror::Error)]
#[error("the failure has been reported")]
pub struct Reported;

/// Prints one line to standard error, with spaces in place of control characters.
pub fn notice(line: impl Display) {
    let line = line.to_string().replace(char::is_control, " ");
    let Some(queue) = QUEUE.get() else {
        print_line(&line);
        return;
    };

    let shortened = line.chars().take(MAX_QUEUED_LINE_CHARS).collect();
    if queue.try_send(shortened).is_err() {
        DROPPED_LINE_COUNT.fetch_add(1, Ordering::Relaxed);
    }
}

/// Prints an error, with advice about the tool's flags.
pub fn notice_error(error: &anyhow::Error) {
    let message = advice::for_flags(&format!("{error:#}"));
    notice(format_args!("error: {message}"));
}

/// From now on a thread of its own prints each notice, and those that it cannot keep up with are
/// dropped. So a server goes on when nobody reads its log.
pub fn print_in_background() -> io::Result<()> {
    let (queue, lines) = sync_channel(MAX_QUEUED_LINE_COUNT);
    thread::Builder::new().spawn(move || print_queued(lines))?;
    QUEUE.get_or_init(|| queue);
    Ok(())
}

fn print_queued(lines: Receiver<String>) {
    for line in lines {
        print_line(&line);

        let dropped_count = DROPPED_LINE_COUNT.swap(0, Ordering::Relaxed);
        if dropped_count > 0 {
            let note = format!("{dropped_count} lines were left out, since the log was not read");
            print_line(&note);
        }
    }
}

fn print_line(line: &str) {
    // A failure to report is not worth another report.
    let _ = io::stderr().write_all(format!("varwire: {line}\n").as_bytes());
}
