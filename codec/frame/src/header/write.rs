//! Builds a header. Each table lists its fields in the order of their ids.

use varwire_core::dist::Meshes;
use varwire_core::{Description, Error, Kind, Name, Outline, Result};

use super::codes::{Coded, Encoding};
use super::{DENSE, DIST, SELECTED_ROWS, dist, root, variable};
use crate::flat::{Builder, Link, Slot};
use crate::section::is_chunked;
use crate::{Compression, EncodeOptions};

/// Builds the header of a message that is within every other limit.
#[inline]
pub(crate) fn write(
    builder: &mut Builder,
    outline: Outline<'_>,
    options: &EncodeOptions,
) -> Result<()> {
    let (envelope, link) = (
        outline.envelope(),
        builder.begin(options.limits.max_header_len)?,
    );
    let meshes = Meshes::of(outline, &options.limits)?;
    let links = builder.table(
        link,
        [
            Slot::OFFSET,
            Slot::OFFSET,
            Slot::OFFSET.when(!envelope.recv.is_empty()),
            Slot::OFFSET.when(!envelope.metadata.is_empty()),
            envelope.call_id.map_or(Slot::ABSENT, Slot::of),
            Slot::of(1u8).when(envelope.is_reply),
            Slot::OFFSET.when(envelope.error.is_some()),
            Slot::of(options.chunk_len).when(options.compression != Compression::None),
            Slot::OFFSET.when(meshes.is_some()),
        ],
    )?;
    builder.string(links[root::NAME], &envelope.name)?;
    builder.objects(
        links[root::RECV],
        envelope.recv.iter(),
        |builder, link, name| builder.string(link, name),
    )?;
    builder.objects(
        links[root::METADATA],
        envelope.metadata.iter(),
        |builder, link, (key, value)| {
            let [key_link, value_link] = builder.table(link, [Slot::OFFSET; 2])?;
            builder.string(key_link, key)?;
            builder.string(value_link, value)
        },
    )?;
    if let Some(meshes) = &meshes {
        dist::write_meshes(builder, links[root::MESHES], meshes)?;
    }
    if let Some(error) = &envelope.error {
        let [_, text] = builder.table(
            links[root::ERROR],
            [Slot::of(error.code as u32), Slot::OFFSET],
        )?;
        builder.string(text, &error.text)?;
    }
    builder.objects(
        links[root::VARIABLES],
        outline.variables(),
        |builder, link, (name, description)| {
            write_variable(builder, link, name, description, meshes.as_deref(), options)
                .map_err(|error| error.in_variable(name))
        },
    )
}

#[inline(always)]
fn write_variable(
    builder: &mut Builder,
    link: Link,
    name: &Name,
    description: &Description,
    meshes: Option<&Meshes>,
    options: &EncodeOptions,
) -> Result<()> {
    let encoding = |len| {
        if is_chunked(len, options) {
            Encoding::Chunks
        } else {
            Encoding::Raw
        }
        .slot()
    };
    let (dtype, layout, values) = (
        description.dtype().slot()?,
        description.layout().slot()?,
        encoding(description.byte_len())?,
    );
    let (name_link, shape_link) = if description.is_plain() {
        // Fields that are always there have their places worked out when compiling.
        let links = builder.table(
            link,
            [
                Slot::OFFSET,
                dtype,
                Slot::OFFSET,
                layout,
                Slot::ABSENT,
                values,
            ],
        )?;
        (links[variable::NAME], links[variable::SHAPE])
    } else {
        let (kind, lod_counts, height) = match description.kind() {
            Kind::Dense(_) => (DENSE, Slot::OFFSET, Slot::ABSENT),
            Kind::SelectedRows(rows) => (SELECTED_ROWS, Slot::ABSENT, Slot::of(rows.height())),
            Kind::Dist(_) => (DIST, Slot::ABSENT, Slot::ABSENT),
            _ => {
                return Err(Error::unrepresentable(
                    "the frame has no such kind of variable",
                ));
            }
        };
        let index = encoding(description.index_len())?;
        let links = builder.table(
            link,
            [
                Slot::OFFSET,
                dtype,
                Slot::OFFSET,
                layout,
                Slot::of(kind),
                values,
                index,
                lod_counts,
                height,
                Slot::OFFSET.when(kind == DIST),
            ],
        )?;
        let counts = description
            .lod()
            .levels()
            .iter()
            .map(|level| level.len() as u64);
        builder.numbers(links[variable::LOD_COUNTS], counts)?;
        if let Some((found, meshes)) = description.dist().zip(meshes) {
            dist::write(builder, links[variable::DIST], found, meshes)?;
        }
        (links[variable::NAME], links[variable::SHAPE])
    };
    builder.string(name_link, name)?;
    builder.numbers(shape_link, description.shape().iter().copied())
}
