//! Every bound on what is read or written.

/// Bounds that decoders check before they allocate. Encoders obey the same ones, so that a reader
/// accepts whatever a writer with equal limits produces.
///
/// ```
/// let limits = varwire_core::Limits::default().with_max_values_len(1 << 30);
/// assert_eq!(limits.max_rank, 32);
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

impl Limits {
    /// These limits with another [`max_header_len`](Self::max_header_len).
    pub fn with_max_header_len(mut self, max_header_len: u64) -> Self {
        self.max_header_len = max_header_len;
        self
    }

    /// These limits with another [`max_variables`](Self::max_variables).
    pub fn with_max_variables(mut self, max_variables: u64) -> Self {
        self.max_variables = max_variables;
        self
    }

    /// These limits with another [`max_rank`](Self::max_rank).
    pub fn with_max_rank(mut self, max_rank: u64) -> Self {
        self.max_rank = max_rank;
        self
    }

    /// These limits with another [`max_lod_levels`](Self::max_lod_levels).
    pub fn with_max_lod_levels(mut self, max_lod_levels: u64) -> Self {
        self.max_lod_levels = max_lod_levels;
        self
    }

    /// These limits with another [`max_mesh_ranks`](Self::max_mesh_ranks).
    pub fn with_max_mesh_ranks(mut self, max_mesh_ranks: u64) -> Self {
        self.max_mesh_ranks = max_mesh_ranks;
        self
    }

    /// These limits with another [`max_name_len`](Self::max_name_len).
    pub fn with_max_name_len(mut self, max_name_len: u64) -> Self {
        self.max_name_len = max_name_len;
        self
    }

    /// These limits with another [`max_values_len`](Self::max_values_len).
    pub fn with_max_values_len(mut self, max_values_len: u64) -> Self {
        self.max_values_len = max_values_len;
        self
    }

    /// These limits with another [`max_index_len`](Self::max_index_len).
    pub fn with_max_index_len(mut self, max_index_len: u64) -> Self {
        self.max_index_len = max_index_len;
        self
    }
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
