//! What the tests share: ways to run the tool, folders for it to work in, and network peers.

mod client;
mod command;
mod data;
mod folder;
mod outcome;
mod saved;
mod server;

pub use client::{Client, asking, assert_refused};
pub use command::{Run, confined, convert_bytes, inspect_bytes, tool};
pub use data::{
    ALL_FORMATS, brpc_bytes, brpc_stream, crc32_hex, decode_frame, frame_bytes, safetensors_header,
    tensor_of,
};
pub use folder::Folder;
pub use outcome::Outcome;
pub use saved::{one_float, record_values, save};
pub use server::{Server, SilentPeer};
