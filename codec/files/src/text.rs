//! Names, counts and lists as text for a terminal.

use std::borrow::Cow;
use std::fmt::Display;

/// A list with more items than this is abridged.
const MAX_FULL_LIST_COUNT: usize = 8;

/// How many items an abridged list shows before its gap. After the gap it shows the last one.
const LEADING_ITEM_COUNT: usize = 6;

/// `text` with whatever a terminal would act on, or would not show, written as an escape.
pub fn escape(text: &str) -> Cow<'_, str> {
    let is_plain = |byte: u8| matches!(byte, b' '..=b'~') && byte != b'\\';
    if text.bytes().all(is_plain) {
        return text.into();
    }

    // `escape_debug` also escapes quotes, which are harmless here.
    let escaped = text.escape_debug().to_string();
    escaped.replace("\\\"", "\"").replace("\\'", "'").into()
}

/// `count` and `noun`, in the plural where that is right.
pub fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}

/// A list in brackets, with the middle of a long one left out.
pub fn abridged(mut items: impl ExactSizeIterator<Item: Display> + DoubleEndedIterator) -> String {
    let leading_count = if items.len() > MAX_FULL_LIST_COUNT {
        LEADING_ITEM_COUNT
    } else {
        items.len()
    };

    let mut shown = Vec::new();
    for item in items.by_ref().take(leading_count) {
        shown.push(item.to_string());
    }
    if let Some(last) = items.next_back() {
        shown.push(format!(".. {} more ..", items.len()));
        shown.push(last.to_string());
    }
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
