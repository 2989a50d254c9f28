//! Every bound on what is read or written.

/// Bounds that decoders check before they allocate. Encoders obey the same ones, so that a reader
/// accepts whatever a writer with equal limits produces.
///
/// ```
/// let mut limits = varwire_core::Limits::default();
/// limits.max_values_len = 1 << 30;
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Limits {
    /// Bytes in a message's header, which is held whole. 64 MiB, as brpc allows for a body.
    pub max_header_len: u64,
    /// Variables in a message; likewise names asked for, metadata entries and meshes. 1,048,576.
    pub max_variables: u64,
    /// Dims of a tensor, and axes of a mesh. 32, well above Paddle's 9.
    pub max_rank: u64,
    /// LoD levels of a tensor. 32; real data has one or two.
    pub max_lod_levels: u64,
    /// Process ids in all the meshes of a message. 1,048,576.
    pub max_mesh_ranks: u64,
    /// Bytes in a name. 4 KiB.
    pub max_name_len: u64,
    /// Bytes of decoded values in a message. 64 GiB.
    pub max_values_len: u64,
    /// Bytes of LoD offsets and row ids in a message, which even a streaming reader holds whole.
    /// The default of `u64::MAX` leaves them to `max_values_len`, whatever that is set to, and on
    /// Paddle's wire to `max_header_len`.
    pub max_index_len: u64,
}

impl Default for Limits {
    #[inline]
    fn default() -> Self {
        Self {
            max_header_len: 64 << 20,
            max_variables: 1 << 20,
            max_rank: 32,
            max_lod_levels: 32,
            max_mesh_ranks: 1 << 20,
            max_name_len: 4 << 10,
            max_values_len: 64 << 30,
            max_index_len: u64::MAX,
        }
    }
}
