//! The `MultiVariableMessage` header, as `format-spec/paddle-wire.md` specifies it.

mod dist;
mod read;
mod write;

pub(crate) use read::{lod_of, name, parsed_len, read};
pub(crate) use write::{Header, check_layout, check_rank};

/// Field numbers of `MultiVariableMessage`.
mod multi {
    pub(super) const MESSAGE_NAME: u32 = 1;
    pub(super) const SEND_VAR_NAMES: u32 = 2;
    pub(super) const RECV_VAR_NAMES: u32 = 3;
    pub(super) const VAR_MESSAGES: u32 = 4;
    pub(super) const DATA: u32 = 5;
    pub(super) const VARS_LEN: u32 = 6;
    pub(super) const GROUP_ID: u32 = 7;
    pub(super) const MESHES: u32 = 20_000;
}

/// Field numbers of `VariableMessage`.
mod variable {
    pub(super) const VARNAME: u32 = 1;
    pub(super) const TYPE: u32 = 2;
    pub(super) const DATA_TYPE: u32 = 3;
    pub(super) const DIMS: u32 = 4;
    pub(super) const LOD_LEVEL: u32 = 5;
    pub(super) const LOD: u32 = 6;
    pub(super) const SLR_HEIGHT: u32 = 7;
    pub(super) const DATA: u32 = 8;
    pub(super) const DIST: u32 = 20_000;
}

const LOD_TENSOR: i64 = 0;
const SELECTED_ROWS: i64 = 1;
