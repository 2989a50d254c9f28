//! The workloads, and varwire's side of the benchmarks that need only one process.
//!
//! Both `compare` and the criterion benchmarks time these jobs. A *row* is one line of
//! `compare`'s output, such as `frame.tiny`. `docs/performance.md` describes each of them.
#![allow(
    clippy::missing_errors_doc,
    reason = "any error here means that varwire has failed on good input"
)]

pub mod compress;
pub mod frame;
pub mod paddle;
pub mod pieces;
pub mod shard;
pub mod timing;
pub mod workloads;
