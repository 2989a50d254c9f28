//! The header, as `format-spec/frame.fbs` declares it.

mod codes;
mod dist;
mod read;
mod write;

pub(crate) use read::{Contents, parsed_len, read};
pub(crate) use write::write;

/// Field ids of `Header`.
mod root {
    pub(super) const NAME: usize = 0;
    pub(super) const VARIABLES: usize = 1;
    pub(super) const RECV: usize = 2;
    pub(super) const METADATA: usize = 3;
    pub(super) const CALL_ID: usize = 4;
    pub(super) const IS_REPLY: usize = 5;
    pub(super) const ERROR: usize = 6;
    pub(super) const CHUNK_LEN: usize = 7;
    pub(super) const MESHES: usize = 8;
}

/// Field ids of `Variable`.
mod variable {
    pub(super) const NAME: usize = 0;
    pub(super) const DTYPE: usize = 1;
    pub(super) const SHAPE: usize = 2;
    pub(super) const LAYOUT: usize = 3;
    pub(super) const KIND: usize = 4;
    pub(super) const ENCODING: usize = 5;
    pub(super) const INDEX_ENCODING: usize = 6;
    pub(super) const LOD_COUNTS: usize = 7;
    pub(super) const HEIGHT: usize = 8;
    pub(super) const DIST: usize = 9;
}

const DENSE: u8 = 0;
const SELECTED_ROWS: u8 = 1;
const DIST: u8 = 2;
