//! Reads a header into [`Contents`], and checks it against the limits on the way.

use varwire_core::codes::WireCode;
use varwire_core::dist::Meshes;
use varwire_core::format::{check_distinct, check_limit};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve};
use varwire_core::throttle::{PARSED_TEXT_LEN, PARSED_VARIABLE_LEN};
use varwire_core::{
    CallError, DType, Description, Envelope, Error, ErrorKind, Layout, Limits, Result,
};

use super::codes::{dtype_of, encoding_of, unknown_code};
use super::fields::{check_name, read_shape};
use super::flat::{Field, Flat, Table};
use super::patch::read_patch;
use super::read_dist::{read_dist, read_meshes};
use super::schema::{self, Header, Kind, Variable};
use crate::chunk::is_valid_chunk_len;
use crate::contents::Contents;
use crate::index::{Index, IndexKind};
use crate::section::Encoding;

/// An error quotes at most this many characters of a metadata key.
const MAX_QUOTED_CHAR_COUNT: usize = 256;

/// Reads a header whose checksum has passed. The envelope of `contents` must be the default. Its
/// lists are cleared, so that their memory is used again.
#[inline]
pub(crate) fn read(bytes: &[u8], limits: &Limits, contents: &mut Contents) -> Result<()> {
    debug_assert_eq!(contents.envelope, Envelope::default());
    let flat = Flat::new(bytes);
    let header = flat.root()?;
    read_envelope(header, limits, &mut contents.envelope)?;

    let variables = header.tables(Header::VT_VARIABLES)?;
    check_limit!(limits, max_variables, variables.len())?;
    contents.variables.clear();
    contents.encodings.clear();
    contents.indexes.clear();
    try_reserve(&mut contents.variables, variables.len())?;

    let mut meshes = None;
    if header.has(Header::VT_MESHES) {
        meshes = Some(read_meshes(header, limits)?);
    }
    let mut reader = VariableReader {
        limits,
        contents,
        meshes: meshes.as_ref(),
        values_len: 0,
        indexes_len: 0,
        has_chunks: false,
    };
    for table in variables {
        let table = table?;
        let name = table.string(Variable::VT_NAME)?;
        check_name(name, limits)?;
        reader
            .read(name, table)
            .map_err(|error| error.in_variable(name))?;
    }

    let chunk_len = header.u32_or(Header::VT_CHUNK_LEN, 0)?;
    if reader.has_chunks && !is_valid_chunk_len(chunk_len) {
        let reason = format!("chunk_len {chunk_len} is not a multiple of 64 up to 4 MiB");
        return Err(Error::malformed(reason));
    }
    contents.chunk_len = chunk_len;
    check_distinct(&contents.variables, |_index| None)
}

/// The most memory that [`read`] takes for a header, found without allocating.
pub(crate) fn parsed_len(bytes: &[u8], limits: &Limits) -> u64 {
    let flat = Flat::new(bytes);
    // A list that is invalid or over the limit fails in `read` before it has taken anything.
    let count_of = |list: Field| {
        if let Ok(header) = flat.root()
            && let Ok(entries) = header.tables(list)
        {
            return limits.max_variables.min(entries.len() as u64);
        }
        0
    };
    let table_count = count_of(Header::VT_VARIABLES) + count_of(Header::VT_MESHES);
    let text_count = count_of(Header::VT_RECV) + count_of(Header::VT_METADATA);
    // Strings and numbers can be used four times over, and a mesh keeps an index beside its ids.
    let copied_len = 8 * bytes.len() as u64;
    table_count * PARSED_VARIABLE_LEN + text_count * PARSED_TEXT_LEN + copied_len
}

#[inline(always)]
fn read_envelope(header: Table<'_>, limits: &Limits, envelope: &mut Envelope) -> Result<()> {
    if header.has(Header::VT_CALL_ID) {
        envelope.call_id = Some(header.u64_or(Header::VT_CALL_ID, 0)?);
    }
    envelope.is_reply = header.u8_or(Header::VT_IS_REPLY, 0)? != 0;

    let name = header.string(Header::VT_NAME)?;
    check_name(name, limits)?;
    envelope.name = name.into();

    if let Some(error) = header.table(Header::VT_ERROR)? {
        let text = error.string(schema::CallError::VT_TEXT)?;
        let code = error.u32_or(schema::CallError::VT_CODE, 0)?.cast_signed();
        check_headroom(text.len() as u64)?;
        envelope.error = Some(CallError::new(code, text));
    }

    let recv = header.strings(Header::VT_RECV)?;
    let metadata = header.tables(Header::VT_METADATA)?;
    check_limit!(limits, max_variables, recv.len().max(metadata.len()))?;
    try_reserve(&mut envelope.recv, recv.len())?;
    for name in recv {
        let name = name?;
        check_name(name, limits)?;
        envelope.recv.push(name.into());
    }
    for entry in metadata {
        read_metadata_entry(entry?, envelope)?;
    }
    Ok(())
}

fn read_metadata_entry(entry: Table<'_>, envelope: &mut Envelope) -> Result<()> {
    let key = entry.string(schema::Entry::VT_KEY)?;
    let value = entry.string(schema::Entry::VT_VALUE)?;
    check_headroom(ITEM_LEN + (key.len() + value.len()) as u64)?;
    let earlier = envelope.metadata.insert(key.into(), value.into());
    if earlier.is_some() {
        let quoted = key.chars().take(MAX_QUOTED_CHAR_COUNT).collect();
        return Err(ErrorKind::RepeatedKey(quoted).into());
    }
    Ok(())
}

/// Reads the variables of one header, and keeps the totals that the limits bound.
struct VariableReader<'a> {
    limits: &'a Limits,
    contents: &'a mut Contents,
    meshes: Option<&'a Meshes>,
    /// The decoded size of all sections so far.
    values_len: u64,
    /// The decoded size of the index sections among them.
    indexes_len: u64,
    has_chunks: bool,
}

impl VariableReader<'_> {
    /// Appends the variable that `table` describes to the contents.
    #[inline(always)]
    fn read(&mut self, name: &str, table: Table<'_>) -> Result<()> {
        let shape = read_shape(table, Variable::VT_SHAPE, self.limits)?;
        let dtype = dtype_of(table.u8_or(Variable::VT_DTYPE, schema::DType::F32.0)?)?;
        let mut description = Description::new(dtype, &shape)?;
        let layout_code = table.u8_or(Variable::VT_LAYOUT, schema::Layout::NCHW.0)?;
        let layout = Layout::from_code(layout_code.into())?;
        let encoding = self.read_encoding(table, Variable::VT_ENCODING)?;
        let index_encoding = self.read_encoding(table, Variable::VT_INDEX_ENCODING)?;
        let kind = Kind(table.u8_or(Variable::VT_KIND, Kind::Dense.0)?);
        if kind == Kind::Patch || table.has(Variable::VT_PATCH) {
            let patch = self.describe_patch(description.with_layout(layout), table)?;
            self.add_variable(name, patch, encoding);
            return Ok(());
        }
        self.add_section(description.byte_len())?;

        // Each kind has one field of its own, and must leave those of the others empty.
        let lod_counts = table.numbers(Variable::VT_LOD_COUNTS)?;
        let height = table.u64_or(Variable::VT_HEIGHT, 0)?;
        let has_lod = lod_counts.len() > 0;
        let has_height = height != 0;
        let has_dist = table.has(Variable::VT_DIST);
        match kind {
            Kind::Dense if !has_height && !has_dist => {
                if has_lod {
                    check_limit!(self.limits, max_lod_levels, lod_counts.len())?;
                    self.add_index(IndexKind::Lod, lod_counts, index_encoding)?;
                }
            }
            Kind::SelectedRows if !has_lod && !has_dist => {
                let id_counts = shape.first().copied();
                self.add_index(IndexKind::RowIds { height }, id_counts, index_encoding)?;
            }
            Kind::Dist if has_dist && !has_lod && !has_height => {
                description = self.describe_shard(description, table)?;
            }
            Kind::Dense | Kind::SelectedRows | Kind::Dist => {
                return Err(foreign_fields());
            }
            Kind(code) => return Err(unknown_code("variable kind", code)),
        }

        self.add_variable(name, description.with_layout(layout), encoding);
        Ok(())
    }

    #[inline(always)]
    fn add_variable(&mut self, name: &str, description: Description, encoding: Encoding) {
        self.contents.variables.push((name.into(), description));
        self.contents.encodings.push(encoding);
    }

    /// The patch that a variable's table describes, for the plain tensor that it describes too.
    #[cold]
    fn describe_patch(
        &mut self,
        mut tensor: Description,
        variable: Table<'_>,
    ) -> Result<Description> {
        let is_patch = variable.u8_or(Variable::VT_KIND, Kind::Dense.0)? == Kind::Patch.0;
        let has_index = variable.numbers(Variable::VT_LOD_COUNTS)?.len() > 0
            || variable.u64_or(Variable::VT_HEIGHT, 0)? != 0;
        let Some(table) = variable
            .table(Variable::VT_PATCH)?
            .filter(|_| is_patch && !has_index)
        else {
            return Err(foreign_fields());
        };
        if variable.has(Variable::VT_DIST) {
            tensor = self.describe_shard(tensor, variable)?;
        }
        let patch = read_patch(table, tensor)?;
        self.add_section(patch.byte_len())?;
        Ok(patch)
    }

    #[inline(always)]
    fn read_encoding(&mut self, table: Table<'_>, field: Field) -> Result<Encoding> {
        let encoding = encoding_of(table.u8_or(field, schema::Encoding::Raw.0)?)?;
        self.has_chunks |= encoding == Encoding::Chunks;
        Ok(encoding)
    }

    /// `plain` as the dist tensor that its variable's table describes.
    fn describe_shard(&self, plain: Description, variable: Table<'_>) -> Result<Description> {
        let dist = variable.table(Variable::VT_DIST)?;
        let dist = dist.ok_or(ErrorKind::MissingField("dist"))?;
        let fields = read_dist(dist, self.limits)?;
        let no_meshes = Meshes::default();
        self.meshes.unwrap_or(&no_meshes).describe(plain, &fields)
    }

    /// Gives the variable that is being read an index, whose sections hold `word_counts` numbers.
    fn add_index(
        &mut self,
        kind: IndexKind,
        word_counts: impl IntoIterator<Item = u64>,
        encoding: Encoding,
    ) -> Result<()> {
        let mut section_lens = Vec::new();
        for word_count in word_counts {
            // A section is a tensor of 64-bit words, and its size overflows by the same rule.
            let len = Description::new(DType::U64, &[word_count])?.byte_len();
            self.add_section(len)?;
            self.indexes_len = self.indexes_len.saturating_add(len);
            check_limit!(self.limits, max_index_len, self.indexes_len)?;
            section_lens.push(len);
        }
        try_reserve(&mut self.contents.indexes, 1)?;
        self.contents.indexes.push(Index {
            variable: self.contents.variables.len(),
            kind,
            encoding,
            section_lens,
        });
        Ok(())
    }

    #[inline]
    fn add_section(&mut self, len: u64) -> Result<()> {
        self.values_len = self.values_len.saturating_add(len);
        check_limit!(self.limits, max_values_len, self.values_len)
    }
}

fn foreign_fields() -> Error {
    Error::malformed("its fields are not those of its kind")
}
