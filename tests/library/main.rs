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
mod lent;
mod limits;
mod message;
mod model;
mod model_plan;
mod paddle_faults;
mod paddle_wire;
mod patch;
mod patch_failures;
mod patch_files;
mod reduce;
mod reshard;
mod rows;
mod saved;
mod scope;
mod seal;
mod shard;
mod shard_windows;
mod stored;
mod strided;

// These two hold no tests. They serve the modules above.
mod formats;
mod shard_reference;
