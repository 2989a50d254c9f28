//! What the formats of files need beyond the wire formats' crates.

pub(crate) mod npy;
pub(crate) mod safetensors;
pub(crate) mod saved;
