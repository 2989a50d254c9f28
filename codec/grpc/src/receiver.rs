//! The half of a call that receives, on a client or a server.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::{fmt, io};

use bytes::Bytes;
use futures_util::{Stream, TryStreamExt};
use tokio::io::{AsyncRead, ReadBuf};
use tokio_util::io::StreamReader;
use tonic::Status;
use varwire_frame::Decoder;

use crate::options::Options;

/// Reads the frames that a call receives.
///
/// If the call ends with a failure, reading fails too. [`status`](crate::status) gives the call's
/// status back from that error.
pub type Receiver = varwire_io::tokio::Reader<Incoming, Decoder>;

/// The data of the chunks that a call receives, as one stream of bytes.
pub struct Incoming(Pin<Box<dyn AsyncRead + Send>>);

impl AsyncRead for Incoming {
    fn poll_read(
        mut self: Pin<&mut Self>,
        task: &mut Context<'_>,
        window: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.0.as_mut().poll_read(task, window)
    }
}

impl fmt::Debug for Incoming {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Incoming")
    }
}

/// A receiver of the frames in `chunks`.
pub(crate) fn new_receiver(
    chunks: impl Stream<Item = Result<Bytes, Status>> + Send + 'static,
    options: &Options,
) -> Receiver {
    let bytes = StreamReader::new(chunks.map_err(io::Error::other));
    let decoder = Decoder::with_options(options.decode);
    Receiver::new(Incoming(Box::pin(bytes)), decoder)
}
