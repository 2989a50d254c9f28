//! Tests of the libraries, through the public API.

mod arithmetic;
mod brpc_calls;
mod brpc_checksum;
mod budget;
mod buffer;
mod compress;
mod contract;
mod cursor;
mod dist;
mod dist_attr;
mod dtypes;
mod files_read;
mod files_write;
mod frame;
mod frame_threads;
mod io;
mod limits;
mod message;
mod model;
mod paddle_faults;
mod paddle_wire;
mod reduce;
mod reshard;
mod saved;
mod scope;
mod seal;
mod shard;
mod shard_windows;
mod stored;

// These two hold no tests. They serve the modules above.
mod formats;
mod shard_reference;
