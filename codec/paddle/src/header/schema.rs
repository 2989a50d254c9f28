//! The field numbers of `format-spec/proto/paddle.proto`, in one module for each of its messages.

/// `MultiVariableMessage`, the whole header.
pub(super) mod multi_variable_message {
    pub(crate) const MESSAGE_NAME: u32 = 1;
    /// The names of the variables in `VAR_MESSAGES` once more, in the same order.
    pub(crate) const SEND_VAR_NAMES: u32 = 2;
    /// The names of the variables that the sender wants back.
    pub(crate) const RECV_VAR_NAMES: u32 = 3;
    pub(crate) const VAR_MESSAGES: u32 = 4;

    // These three belong to another protocol of Paddle's, whose values have no dtype or shape.
    pub(crate) const DATA: u32 = 5;
    pub(crate) const VARS_LEN: u32 = 6;
    pub(crate) const GROUP_ID: u32 = 7;

    /// Added by varwire, for dist tensors.
    pub(crate) const MESHES: u32 = 20_000;
}

/// `VariableMessage`, which describes one variable.
pub(super) mod variable_message {
    pub(crate) const VARNAME: u32 = 1;
    /// One of [`var_type`](super::var_type).
    pub(crate) const TYPE: u32 = 2;
    pub(crate) const DATA_TYPE: u32 = 3;
    pub(crate) const DIMS: u32 = 4;
    /// How many `LOD` fields there are.
    pub(crate) const LOD_LEVEL: u32 = 5;
    pub(crate) const LOD: u32 = 6;
    /// The height of the table that selected rows belong to.
    pub(crate) const SLR_HEIGHT: u32 = 7;
    /// The ids of selected rows, as little-endian `i64`.
    pub(crate) const DATA: u32 = 8;
    /// Added by varwire, for dist tensors.
    pub(crate) const DIST: u32 = 20_000;
}

/// The values of the enum `VarType`.
pub(super) mod var_type {
    /// Paddle's name for any dense tensor, even one without LoD.
    pub(crate) const LOD_TENSOR: i64 = 0;
    pub(crate) const SELECTED_ROWS: i64 = 1;
}

/// `LodData`, one level of LoD.
pub(super) mod lod_data {
    pub(crate) const OFFSETS: u32 = 1;
}

/// `Mesh`, a grid of processes.
pub(super) mod mesh {
    pub(crate) const SHAPE: u32 = 1;
    pub(crate) const PROCESS_IDS: u32 = 2;
    pub(crate) const AXIS_NAMES: u32 = 3;
}

/// `Placement`, which says what the processes along one axis of a mesh hold.
pub(super) mod placement {
    pub(crate) const KIND: u32 = 1;
    pub(crate) const DIM: u32 = 2;
    pub(crate) const ORDER: u32 = 3;
    pub(crate) const SPLIT_FACTOR: u32 = 4;
    pub(crate) const REDUCTION: u32 = 5;
    pub(crate) const BLOCK_SIZE: u32 = 6;
}

/// `Dist`, which says what part of a global tensor a variable is.
pub(super) mod dist {
    /// A position among the header's `MESHES`.
    pub(crate) const MESH: u32 = 1;
    pub(crate) const PLACEMENTS: u32 = 2;
    pub(crate) const SPLIT_RULE: u32 = 3;
    pub(crate) const GLOBAL_SHAPE: u32 = 4;
    pub(crate) const RANK: u32 = 5;
    pub(crate) const LAYOUT: u32 = 6;
}
