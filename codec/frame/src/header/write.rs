//! Builds a header with the `flatbuffers` crate.
//!
//! A FlatBuffer is built from the leaves up: the strings and vectors of a table first, and then the
//! table that points at them.

use std::fmt;

use flatbuffers::{FlatBufferBuilder, ForwardsUOffset, Vector, WIPOffset};
use varwire_compress::Compression;
use varwire_core::codes::WireCode;
use varwire_core::dist::Meshes;
use varwire_core::format::check_limit;
use varwire_core::memory::{try_reserve, try_with_capacity, try_zeroed};
use varwire_core::{CallError, Description, Error, Kind, Outline, Result};

use super::codes::{dtype_code, encoding_code};
use super::patch::write_patch;
use super::write_dist::{write_dist, write_mesh};
use super::{MAX_LEN, schema};
use crate::EncodeOptions;
use crate::section::Encoding;

/// The builder's memory is kept for the next header only up to this size.
const MAX_KEPT_LEN: u64 = 1 << 20;

/// More than any table takes, with its vtable, its padding, the offset that points at it, and the
/// counts of its strings and vectors.
const TABLE_LEN: u64 = 128;

/// More than a string in a vector takes beside its text.
const STRING_LEN: u64 = 16;

/// It borrows nothing, so the lifetime that the crate gives to offsets can be `'static`.
type Builder = FlatBufferBuilder<'static>;

/// A vector of strings or tables that has been built.
type List<T> = WIPOffset<Vector<'static, ForwardsUOffset<T>>>;

/// Builds one header after another in the same memory.
#[derive(Default)]
pub(crate) struct HeaderWriter {
    builder: Builder,
    /// The size of the builder's memory.
    capacity: u64,
    /// The table of each variable, until the vector of them is built.
    variables: Vec<WIPOffset<schema::Variable<'static>>>,
}

impl HeaderWriter {
    /// The header of a message that is within every limit but the header's own.
    #[inline]
    pub(crate) fn write(&mut self, outline: Outline<'_>, options: &EncodeOptions) -> Result<&[u8]> {
        let meshes = Meshes::of(outline, &options.limits)?;
        let meshes = meshes.as_deref();
        self.reset(max_header_len(outline, meshes))?;
        let builder = &mut self.builder;

        try_reserve(&mut self.variables, outline.variables().len())?;
        for (name, description) in outline.variables() {
            let variable = write_variable(builder, name, description, meshes, options)
                .map_err(|error| error.in_variable(name))?;
            self.variables.push(variable);
        }

        let envelope = outline.envelope();
        let mut fields = schema::HeaderArgs {
            name: Some(builder.create_string(&envelope.name)),
            variables: Some(builder.create_vector(&self.variables)),
            call_id: envelope.call_id,
            is_reply: envelope.is_reply,
            ..Default::default()
        };
        if !envelope.recv.is_empty() {
            let write_name = |builder: &mut Builder, name: &_| builder.create_string(name);
            let names = envelope.recv.iter().map(|name| name.as_str());
            fields.recv = Some(write_list(builder, names, write_name)?);
        }
        if !envelope.metadata.is_empty() {
            fields.metadata = Some(write_list(builder, envelope.metadata.iter(), write_entry)?);
        }
        if let Some(error) = &envelope.error {
            fields.error = Some(write_error(builder, error));
        }
        if options.compression != Compression::None {
            fields.chunk_len = options.chunk_len;
        }
        if let Some(meshes) = meshes {
            fields.meshes = Some(write_list(builder, meshes.list().iter(), write_mesh)?);
        }
        let root = schema::Header::create(builder, &fields);
        builder.finish_minimal(root);

        let header = self.builder.finished_data();
        debug_assert!(header.len() as u64 <= max_header_len(outline, meshes));
        check_limit!(options.limits, max_header_len, header.len())?;
        Ok(header)
    }

    /// Empties the builder, and gives it room for `len` bytes. It must never need to grow by
    /// itself, because it would abort if memory ran out, and panic beyond 2 GiB.
    #[inline]
    fn reset(&mut self, len: u64) -> Result<()> {
        if len <= self.capacity && self.capacity <= MAX_KEPT_LEN {
            self.builder.reset();
            self.variables.clear();
            return Ok(());
        }
        if len > MAX_LEN {
            return Err(Error::unrepresentable("a header holds under 2 GiB"));
        }
        // The old memory is freed before the new is asked for.
        *self = Self::default();
        self.builder = Builder::from_vec(try_zeroed(len)?);
        self.capacity = len;
        Ok(())
    }
}

// The builder has no `Debug` of its own.
impl fmt::Debug for HeaderWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HeaderWriter")
            .field("capacity", &self.capacity)
            .finish_non_exhaustive()
    }
}

#[inline(always)]
fn write_variable(
    builder: &mut Builder,
    name: &str,
    description: &Description,
    meshes: Option<&Meshes>,
    options: &EncodeOptions,
) -> Result<WIPOffset<schema::Variable<'static>>> {
    let tensor = description.subject();
    let mut fields = schema::VariableArgs {
        name: Some(builder.create_string(name)),
        dtype: dtype_code(tensor.dtype())?,
        shape: Some(builder.create_vector(tensor.shape())),
        layout: schema::Layout(tensor.layout().code()),
        encoding: encoding_code(Encoding::choose(description.byte_len(), options)),
        index_encoding: encoding_code(Encoding::choose(description.index_len(), options)),
        ..Default::default()
    };
    match description.kind() {
        Kind::Dense(lod) => {
            if !lod.is_empty() {
                let counts = lod.levels().iter().map(|level| level.len() as u64);
                fields.lod_counts = Some(builder.create_vector_from_iter(counts));
            }
        }
        Kind::SelectedRows(rows) => {
            fields.kind = schema::Kind::SelectedRows;
            fields.height = rows.height();
        }
        Kind::Dist(dist) => {
            debug_assert!(meshes.is_some());
            fields.kind = schema::Kind::Dist;
            fields.dist = meshes.map(|meshes| write_dist(builder, dist, meshes));
        }
        Kind::Patch(patch) => {
            fields.kind = schema::Kind::Patch;
            fields.patch = Some(write_patch(builder, patch, description)?);
            let shard = tensor.dist().zip(meshes);
            fields.dist = shard.map(|(dist, meshes)| write_dist(builder, dist, meshes));
        }
        _ => {
            return Err(Error::unrepresentable(
                "the frame has no such kind of variable",
            ));
        }
    }
    Ok(schema::Variable::create(builder, &fields))
}

fn write_entry(
    builder: &mut Builder,
    (key, value): (&String, &String),
) -> WIPOffset<schema::Entry<'static>> {
    let fields = schema::EntryArgs {
        key: Some(builder.create_string(key)),
        value: Some(builder.create_string(value)),
    };
    schema::Entry::create(builder, &fields)
}

fn write_error(builder: &mut Builder, error: &CallError) -> WIPOffset<schema::CallError<'static>> {
    let fields = schema::CallErrorArgs {
        code: error.code,
        text: Some(builder.create_string(&error.text)),
    };
    schema::CallError::create(builder, &fields)
}

/// Builds a vector of the strings or tables that `write_item` makes of `items`.
fn write_list<Item, Built>(
    builder: &mut Builder,
    items: impl ExactSizeIterator<Item = Item>,
    write_item: impl Fn(&mut Builder, Item) -> WIPOffset<Built>,
) -> Result<List<Built>> {
    let mut offsets = try_with_capacity(items.len())?;
    for item in items {
        offsets.push(write_item(builder, item));
    }
    Ok(builder.create_vector(&offsets))
}

/// A size that the header of `outline` cannot exceed.
#[inline]
fn max_header_len(outline: Outline<'_>, meshes: Option<&Meshes>) -> u64 {
    let text_len = |text: &str| STRING_LEN + text.len() as u64;
    let numbers_len = |count: usize| (count * size_of::<u64>()) as u64;

    let envelope = outline.envelope();
    let mut len = TABLE_LEN + text_len(&envelope.name);
    for name in &envelope.recv {
        len += text_len(name);
    }
    for (key, value) in &envelope.metadata {
        len += TABLE_LEN + text_len(key) + text_len(value);
    }
    if let Some(error) = &envelope.error {
        len += TABLE_LEN + text_len(&error.text);
    }
    for (name, description) in outline.variables() {
        if description.patch().is_some() {
            len += TABLE_LEN;
        }
        let description = description.subject();
        let number_count = description.shape().len() + description.lod().levels().len();
        len += TABLE_LEN + text_len(name) + numbers_len(number_count);
        if let Some(dist) = description.dist() {
            let table_count = 1 + dist.sharding().placements().len() as u64;
            len += table_count * TABLE_LEN + numbers_len(dist.global_shape().len());
        }
    }
    if let Some(meshes) = meshes {
        for mesh in meshes.list() {
            len += TABLE_LEN + numbers_len(mesh.shape().len() + mesh.process_ids().len());
            for name in mesh.axis_names() {
                len += text_len(name);
            }
        }
    }
    len
}
