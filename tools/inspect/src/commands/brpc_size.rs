//! The warning that both `send` and `serve` give for a large brpc message.

use varwire::Outline;
use varwire::files::WriteOptions;
use varwire::paddle::brpc;

use crate::notice::notice;

/// Warns of a message that a brpc peer would answer by closing the connection.
pub fn warn_if_too_large(message: Outline<'_>, options: &WriteOptions) {
    let encoder = brpc::Encoder::with_options(options.paddle_options());
    if let Ok(len) = encoder.encoded_len(message)
        && len > brpc::DEFAULT_PEER_MAX_LEN
    {
        let name = &message.envelope().name;
        notice(format_args!(
            "warning: {name:?} takes {len} bytes, and a brpc peer drops the connection above \
             64 MiB unless its max_body_size is raised"
        ));
    }
}
