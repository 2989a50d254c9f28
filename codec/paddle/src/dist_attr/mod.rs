//! `TensorDistAttr`, Paddle's own description of how a tensor is spread over processes.
//!
//! The processes form a grid, the *mesh*. For each dim of the tensor, the attribute lists the axes
//! of the mesh along which that dim is cut into shards. `format-spec/dist.md` specifies it.

mod attr;
mod schema;
mod sharding;
mod survey;

pub use attr::DistAttr;
pub use schema::Generation;
