//! The `Patch` table. The rest of a patch's `Variable` table describes the tensor that it is for.

use flatbuffers::{FlatBufferBuilder, WIPOffset};
use varwire_core::{Changes, Description, Error, Layout, Patch, Result};

use super::codes::unknown_code;
use super::flat::Table;
use super::schema::{self, PatchAction};

/// The patch in `table`, for the tensor that its variable describes.
pub(super) fn read_patch(table: Table<'_>, tensor: Description) -> Result<Description> {
    let base_crc = table.u32_or(schema::Patch::VT_BASE_CRC, 0)?;
    let new_crc = table.u32_or(schema::Patch::VT_NEW_CRC, 0)?;
    let count = table.u64_or(schema::Patch::VT_CHANGE_COUNT, 0)?;
    let patch = match PatchAction(table.u8_or(schema::Patch::VT_ACTION, 0)?) {
        PatchAction::Changes => Patch::Changes(Changes::new(tensor, base_crc, new_crc, count)?),
        PatchAction::Removal => Patch::Removal,
        PatchAction(code) => return Err(unknown_code("patch action", code)),
    };
    Description::of_patch(patch, table.u64_or(schema::Patch::VT_CODED_LEN, 0)?)
}

pub(super) fn write_patch(
    builder: &mut FlatBufferBuilder<'static>,
    patch: &Patch,
    description: &Description,
) -> Result<WIPOffset<schema::Patch<'static>>> {
    if description.layout() != Layout::default() {
        return Err(Error::unrepresentable("a patch has no layout of its own"));
    }
    let fields = match patch {
        Patch::Changes(changes) => schema::PatchArgs {
            action: PatchAction::Changes,
            base_crc: changes.base_crc(),
            new_crc: changes.new_crc(),
            change_count: changes.count(),
            coded_len: description.byte_len(),
        },
        Patch::Removal => schema::PatchArgs {
            action: PatchAction::Removal,
            ..Default::default()
        },
        _ => return Err(Error::unrepresentable("the frame has no such patch")),
    };
    Ok(schema::Patch::create(builder, &fields))
}
