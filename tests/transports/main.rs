//! Tests of the transports, over loopback sockets and pipes in memory.

// The parts that need no runtime.
mod either_wire;
mod splitter;

// The tokio adapters.
mod tcp;
mod tokio_io;
mod turns;

// gRPC.
mod grpc;
mod grpc_calls;
mod grpc_python;

// What the tests share.
mod grpc_services;
mod serve_grpc;

#[path = "../../codec/varwire/examples/parameter_server.rs"]
#[allow(dead_code, reason = "its clients run when it is an example")]
mod parameter_server;
