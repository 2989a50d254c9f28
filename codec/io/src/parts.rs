//! What a reader gives back when it is taken apart.

use varwire_core::{Bytes, Collector};

/// The source of a [`Reader`](crate::Reader), and everything that the reader has taken from that
/// source but not yet returned.
///
/// A reader reads up to 128 KiB at a time, so it has usually gone past the end of its last message.
/// The stream continues with `read_ahead`, and only then with `source`.
///
/// ```
/// use std::io::Read;
///
/// use varwire_core::{Encoder, Message};
/// use varwire_io::Reader;
/// use varwire_paddle::brpc;
///
/// let message = brpc::Encoder::new().encode(&Message::new("hello"))?.into_bytes()?;
/// let file = [&message[..], b"some text"].concat();
///
/// let mut reader = Reader::new(&file[..], brpc::Decoder::new());
/// reader.read_message()?;
/// let parts = reader.into_inner();
///
/// let mut text = String::new();
/// parts.read_ahead.chain(parts.source).read_to_string(&mut text)?;
/// assert_eq!(text, "some text");
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Debug)]
#[non_exhaustive]
#[must_use = "the parts hold bytes that were taken from the source"]
pub struct ReaderParts<R, D> {
    /// The source, which continues after `read_ahead`.
    pub source: R,
    /// The bytes that were read from the source and not yet decoded.
    pub read_ahead: Bytes,
    /// The decoder, and what it has decoded of an unfinished message. If there is no such message,
    /// then `collector.decoder().is_idle()` is true. Otherwise, the collector can complete the
    /// message from the rest of the stream.
    pub collector: Collector<D>,
}
