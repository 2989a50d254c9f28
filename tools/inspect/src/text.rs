//! Text for a terminal.

use std::borrow::Cow;
use std::fmt::Display;
use std::io::{self, Write};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{SyncSender, sync_channel};

/// Arguments that do not go together, in a way that the parser cannot tell.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// `text` with whatever a terminal would act on, or would not show, written as an escape.
pub fn escape(text: &str) -> Cow<'_, str> {
    if text
        .bytes()
        .all(|byte| matches!(byte, b' '..=b'~') && byte != b'\\')
    {
        return text.into();
    }
    text.escape_debug()
        .to_string()
        .replace("\\\"", "\"")
        .replace("\\'", "'")
        .into()
}

/// Where lines go in place of standard error, once [`log_without_waiting`] has been called.
static LOG: OnceLock<SyncSender<String>> = OnceLock::new();
static DROPPED_LINE_COUNT: AtomicU64 = AtomicU64::new(0);

/// Prints one line to standard error.
pub fn notice(line: impl Display) {
    const MAX_LOGGED_CHARS: usize = 1000;
    let line = line.to_string().replace(|c: char| c.is_control(), " ");
    let Some(log) = LOG.get() else {
        return print_line(&line);
    };
    if log
        .try_send(line.chars().take(MAX_LOGGED_CHARS).collect())
        .is_err()
    {
        DROPPED_LINE_COUNT.fetch_add(1, Ordering::Relaxed);
    }
}

/// From now on a thread of its own prints each notice, and those that it cannot keep up with are
/// dropped. So a server goes on when nobody reads its log.
pub fn log_without_waiting() -> io::Result<()> {
    let (log, lines) = sync_channel::<String>(256);
    std::thread::Builder::new().spawn(move || {
        for line in lines {
            print_line(&line);
            if let count @ 1.. = DROPPED_LINE_COUNT.swap(0, Ordering::Relaxed) {
                print_line(&format!(
                    "{count} lines were left out, since the log was not read"
                ));
            }
        }
    })?;
    LOG.get_or_init(|| log);
    Ok(())
}

fn print_line(line: &str) {
    // A failure to report is not worth another report.
    let _ = io::stderr().write_all(format!("varwire: {line}\n").as_bytes());
}

/// Rewrites the library's advice about settings as advice about flags.
pub fn with_flags(message: &str) -> String {
    let mut message = message.replace("set any_dtype", "pass --any-dtype");
    if let Some((before, after)) = message.rsplit_once("raise Limits::")
        && let Some((limit, rest)) = after.split_once(' ')
    {
        message = format!("{before}pass --limit {limit}=N {rest}");
    } else if message.contains(": invalid LoD: ") {
        message += "; pass --drop-invalid-lod to keep the values without it";
    }
    message
}

/// `count` and `noun`, in the plural where that is right.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A list in brackets, with the middle of a long one left out.
pub fn abridged(items: impl ExactSizeIterator<Item: Display> + DoubleEndedIterator) -> String {
    let (len, mut items) = (items.len(), items.map(|item| item.to_string()));
    let mut shown: Vec<_> = items.by_ref().take(if len > 8 { 6 } else { 8 }).collect();
    shown.extend(
        items
            .next_back()
            .map(|last| format!(".. {} more .., {last}", len - 7)),
    );
    format!("[{}]", shown.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_only_what_a_terminal_would_misread() {
        assert_eq!(escape("层/权重.w_0@GRAD 'é'"), "层/权重.w_0@GRAD 'é'");
        assert_eq!(escape("a\n\x1b[2J\u{202e}\\n"), r"a\n\u{1b}[2J\u{202e}\\n");
    }

    #[test]
    fn abridges_only_long_lists() {
        assert_eq!(abridged(0..8), "[0, 1, 2, 3, 4, 5, 6, 7]");
        assert_eq!(abridged(0..9), "[0, 1, 2, 3, 4, 5, .. 2 more .., 8]");
    }
}
