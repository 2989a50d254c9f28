//! Tests of the transports, on loopback.

mod grpc;
mod grpc_calls;
mod serve_grpc;
mod splitter;
mod tcp;
mod turns;

#[path = "../../codec/varwire/examples/parameter_server.rs"]
#[allow(dead_code, reason = "its clients run when it is an example")]
mod parameter_server;
