//! What all connections of a server share.

use std::time::Duration;

use varwire::files::{ReadOptions, WriteOptions};

use super::memory::Memory;
use super::store::Store;

pub struct Server {
    /// How long a client may stall inside a message.
    pub timeout: Duration,
    /// How requests are decoded.
    pub read_options: ReadOptions,
    /// How replies are encoded.
    pub write_options: WriteOptions,
    pub memory: Memory,
    pub store: Store,
}
