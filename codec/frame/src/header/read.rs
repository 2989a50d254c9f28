//! Verifies and reads a header.

use smallvec::SmallVec;
use varwire_core::dist::Meshes;
use varwire_core::format::check_distinct;
use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve};
use varwire_core::throttle::{PARSED_TEXT_LEN, PARSED_VARIABLE_LEN};
use varwire_core::{
    CallError, DType, Description, Envelope, Error, ErrorKind, Layout, Limits, Name, Result,
    check_limit,
};

use super::codes::{Coded, Encoding, unknown};
use super::{DENSE, DIST, SELECTED_ROWS, dist, root, variable};
use crate::chunk;
use crate::flat::{Flat, Table};
use crate::index::Index;

/// What a header says of the sections that follow it.
#[derive(Debug, Default)]
pub(crate) struct Contents {
    /// Those that have an [`Index`] are plain until it has been read.
    pub(crate) variables: Vec<(Name, Description)>,
    /// For each variable, whether its values are in chunks.
    pub(crate) chunked: SmallVec<[bool; 16]>,
    pub(crate) indexes: Vec<Index>,
    pub(crate) chunk_len: u32,
}

impl Contents {
    /// The memory that reading the sections takes, beside the values themselves.
    pub(crate) fn working_len(&self) -> u64 {
        /// The blocks that the codecs work in, whatever the size of a chunk.
        const BLOCKS_LEN: u64 = 256 << 10;
        let mut indexes_len = 0u64;
        let mut longest_chunked_len = 0;
        for index in &self.indexes {
            for &len in &index.lens {
                // LoD offsets are decoded, and then copied to their level.
                indexes_len = indexes_len.saturating_add((len + ITEM_LEN).saturating_mul(2));
                if index.chunked {
                    longest_chunked_len = len.max(longest_chunked_len);
                }
            }
        }
        for ((_, description), &chunked) in self.variables.iter().zip(&self.chunked) {
            if chunked {
                longest_chunked_len = description.byte_len().max(longest_chunked_len);
            }
        }
        // One chunk to gather a payload, two for the sparse codec, and one for a codec within it.
        let scratch_len = match longest_chunked_len.min(self.chunk_len.into()) {
            0 => 0,
            chunk_len => 4 * chunk_len + BLOCKS_LEN,
        };
        indexes_len.saturating_add(scratch_len)
    }
}

/// The most memory that [`read`] takes for a header, found without allocating.
pub(crate) fn parsed_len(bytes: &[u8], limits: &Limits) -> u64 {
    let flat = Flat::new(bytes);
    // Whatever is invalid fails in `read` before it has taken anything.
    let count = |id| {
        let count = flat.root().and_then(|header| Ok(header.tables(id)?.len()));
        limits.max_variables.min(count.unwrap_or(0) as u64)
    };
    let tables_len = (count(root::VARIABLES) + count(root::MESHES)) * PARSED_VARIABLE_LEN;
    let texts_len = (count(root::RECV) + count(root::METADATA)) * PARSED_TEXT_LEN;
    // Strings and numbers can be used four times over, and a mesh keeps an index beside its ids.
    tables_len + texts_len + 8 * bytes.len() as u64
}

/// Reads a header whose CRC has passed. `envelope` must be the default.
#[inline]
pub(crate) fn read(
    bytes: &[u8],
    limits: &Limits,
    envelope: &mut Envelope,
    contents: &mut Contents,
) -> Result<()> {
    let flat = Flat::new(bytes);
    let header = flat.root()?;
    read_envelope(header, limits, envelope)?;

    let variables = header.tables(root::VARIABLES)?;
    check_limit!(limits, max_variables, variables.len())?;
    contents.variables.clear();
    try_reserve(&mut contents.variables, variables.len())?;
    contents.chunked.clear();
    contents.indexes.clear();
    let meshes = if header.has(root::MESHES) {
        Some(dist::read_meshes(header, limits)?)
    } else {
        None
    };
    let mut reader = Reader {
        limits,
        contents,
        meshes: meshes.as_ref(),
        values_len: 0,
        indexes_len: 0,
        has_chunks: false,
    };
    for variable in variables {
        let variable = variable?;
        let name = name(variable.string(variable::NAME)?, limits)?;
        reader
            .variable(name, variable)
            .map_err(|error| error.in_variable(name))?;
    }
    let chunk_len = header.u32(root::CHUNK_LEN)?;
    if reader.has_chunks && !chunk::is_valid_len(chunk_len) {
        return Err(Error::malformed(format_args!(
            "chunk_len {chunk_len} is not a multiple of 64 up to 4 MiB"
        )));
    }
    contents.chunk_len = chunk_len;
    check_distinct(&contents.variables, |_| None)
}

#[inline(always)]
fn read_envelope(header: Table<'_>, limits: &Limits, envelope: &mut Envelope) -> Result<()> {
    (envelope.call_id, envelope.is_reply) = (
        header.u64(root::CALL_ID)?,
        header.u8(root::IS_REPLY, 0)? != 0,
    );
    envelope.name = name(header.string(root::NAME)?, limits)?.into();
    if let Some(error) = header.table(root::ERROR)? {
        let text = error.string(1)?;
        check_headroom(text.len() as u64)?;
        envelope.error = Some(CallError::new(error.u32(0)? as i32, text));
    }
    let (recv, metadata) = (header.strings(root::RECV)?, header.tables(root::METADATA)?);
    check_limit!(limits, max_variables, recv.len().max(metadata.len()))?;
    try_reserve(&mut envelope.recv, recv.len())?;
    for asked in recv {
        envelope.recv.push(name(asked?, limits)?.into());
    }
    for entry in metadata {
        let (key, value) = entry.and_then(|entry| Ok((entry.string(0)?, entry.string(1)?)))?;
        check_headroom(ITEM_LEN + (key.len() + value.len()) as u64)?;
        if envelope.metadata.insert(key.into(), value.into()).is_some() {
            return Err(Error::from(ErrorKind::RepeatedKey(
                key.chars().take(256).collect(),
            )));
        }
    }
    Ok(())
}

struct Reader<'a> {
    limits: &'a Limits,
    contents: &'a mut Contents,
    meshes: Option<&'a Meshes>,
    values_len: u64,
    indexes_len: u64,
    has_chunks: bool,
}

impl Reader<'_> {
    #[inline(always)]
    fn variable(&mut self, name: &str, table: Table<'_>) -> Result<()> {
        let shape = dims(table, variable::SHAPE, self.limits)?;
        let mut description = Description::new(DType::read(&table, variable::DTYPE)?, &shape)?;
        let layout = Layout::read(&table, variable::LAYOUT)?;
        let chunked = Encoding::read(&table, variable::ENCODING)? == Encoding::Chunks;
        let index_chunked = Encoding::read(&table, variable::INDEX_ENCODING)? == Encoding::Chunks;
        self.has_chunks |= chunked | index_chunked;
        self.count(description.byte_len())?;

        let (lod_counts, height) = (
            table.numbers(variable::LOD_COUNTS)?,
            table.u64(variable::HEIGHT)?.unwrap_or(0),
        );
        match (
            table.u8(variable::KIND, DENSE)?,
            lod_counts.len(),
            height,
            table.has(variable::DIST),
        ) {
            (DENSE, 0, 0, false) => {}
            (DENSE, levels, 0, false) => {
                check_limit!(self.limits, max_lod_levels, levels)?;
                self.index(lod_counts, None, index_chunked)?;
            }
            (SELECTED_ROWS, 0, _, false) => self.index(
                shape.first().copied().into_iter(),
                Some(height),
                index_chunked,
            )?,
            (DIST, 0, 0, true) => {
                let fields = table
                    .table(variable::DIST)?
                    .ok_or(ErrorKind::MissingField("dist"))?;
                description = dist::read(
                    fields,
                    description,
                    self.meshes.unwrap_or(&Meshes::default()),
                    self.limits,
                )?;
            }
            (DENSE | SELECTED_ROWS | DIST, ..) => {
                return Err(Error::malformed("its fields are not those of its kind"));
            }
            (kind, ..) => return Err(unknown("variable kind", kind)),
        }
        self.contents
            .variables
            .push((name.into(), description.with_layout(layout)));
        self.contents.chunked.push(chunked);
        Ok(())
    }

    fn index(
        &mut self,
        counts: impl Iterator<Item = u64>,
        height: Option<u64>,
        chunked: bool,
    ) -> Result<()> {
        let len = |count| Description::new(DType::U64, &[count]).map(|words| words.byte_len());
        let lens: Vec<u64> = counts.map(len).collect::<Result<_>>()?;
        for &len in &lens {
            self.count(len)?;
            self.indexes_len = self.indexes_len.saturating_add(len);
            check_limit!(self.limits, max_index_len, self.indexes_len)?;
        }
        try_reserve(&mut self.contents.indexes, 1)?;
        let variable = self.contents.variables.len();
        self.contents.indexes.push(Index {
            variable,
            chunked,
            lens,
            height,
        });
        Ok(())
    }

    #[inline]
    fn count(&mut self, len: u64) -> Result<()> {
        self.values_len = self.values_len.saturating_add(len);
        check_limit!(self.limits, max_values_len, self.values_len)
    }
}

#[inline(always)]
pub(super) fn dims(table: Table<'_>, id: usize, limits: &Limits) -> Result<SmallVec<[u64; 8]>> {
    let (dims, mut shape) = (table.numbers(id)?, SmallVec::new());
    check_limit!(limits, max_rank, dims.len())?;
    dims.for_each(|dim| shape.push(dim));
    Ok(shape)
}

/// Checks a name, and that there is memory for it and for what it names.
#[inline(always)]
pub(super) fn name<'a>(name: &'a str, limits: &Limits) -> Result<&'a str> {
    check_limit!(limits, max_name_len, name.len())?;
    check_headroom(ITEM_LEN + name.len() as u64)?;
    Ok(name)
}
