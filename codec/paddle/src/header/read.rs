//! Parses and validates a header, a protobuf `MultiVariableMessage`.
//!
//! A small message is decoded in a few hundred nanoseconds, so each move of a description counts.
//! That is why the reader is inlined into its caller, and fills the caller's envelope.

use bytes::Bytes;
use smallvec::SmallVec;
use varwire_core::dist::Meshes;
use varwire_core::format::{check_count, check_distinct};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve, try_with_capacity};
use varwire_core::{Description, Envelope, Error, ErrorKind, Limits, Name, Result, check_limit};

use super::dist;
use super::schema::multi_variable_message;
use super::variable::{Index, VariableFields};
use crate::DecodeOptions;
use crate::proto::{Field, Fields};
use crate::rules::attach_lod;

/// An error quotes at most this much of a name whose length has not been checked.
const MAX_QUOTED_LEN: usize = 256;

/// Reads the header that starts at `offset` of the input into `envelope`, and returns its
/// variables. Their row ids are slices of `header`.
#[inline(always)]
pub(crate) fn read(
    header: &Bytes,
    offset: u64,
    options: &DecodeOptions,
    envelope: &mut Envelope,
) -> Result<Vec<(Name, Description)>> {
    let at_header = |error: Error| error.at(offset);
    check_limit!(options.limits, max_header_len, header.len()).map_err(at_header)?;

    let mut reader = Reader {
        header,
        options,
        envelope,
        has_message_name: false,
        listed_names: SmallVec::new(),
        variables: Vec::new(),
        values_len: 0,
        indexes_len: 0,
        pending_dists: None,
    };
    let mut fields = Fields::new(header, offset);
    while let Some(field) = fields.next()? {
        let at_field = |error: Error| error.at(field.offset);
        reader.read_field(&field).map_err(at_field)?;
    }

    reader.check_names().map_err(at_header)?;
    if let Some(pending_dists) = reader.pending_dists {
        pending_dists.resolve(&mut reader.variables, &options.limits)?;
    }
    Ok(reader.variables)
}

/// What has been read of a header so far. Its fields can come in any order.
struct Reader<'a> {
    header: &'a Bytes,
    options: &'a DecodeOptions,
    envelope: &'a mut Envelope,
    has_message_name: bool,
    /// The field `send_var_names`, which must repeat the names of the variables.
    listed_names: SmallVec<[ListedName<'a>; 4]>,
    variables: Vec<(Name, Description)>,
    /// The length of the values of all `variables`.
    values_len: u64,
    /// The length of their LoD offsets and row ids.
    indexes_len: u64,
    /// It is boxed, so that a message without dist tensors pays nothing for it.
    pending_dists: Option<Box<PendingDists<'a>>>,
}

/// One entry of `send_var_names`.
struct ListedName<'a> {
    bytes: &'a [u8],
    /// Where its field starts in the input.
    offset: u64,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn read_field(&mut self, field: &Field<'a>) -> Result<()> {
        let limits = &self.options.limits;
        match field.number {
            multi_variable_message::MESSAGE_NAME => {
                self.envelope.name = field.name(limits)?.into();
                self.has_message_name = true;
            }
            multi_variable_message::SEND_VAR_NAMES => self.read_listed_name(field)?,
            multi_variable_message::RECV_VAR_NAMES => {
                check_limit!(limits, max_variables, self.envelope.recv.len() + 1)?;
                try_reserve(&mut self.envelope.recv, 1)?;
                self.envelope.recv.push(field.name(limits)?.into());
            }
            multi_variable_message::VAR_MESSAGES => self.read_variable(field)?,
            multi_variable_message::MESHES => {
                let pending_dists = self.pending_dists.get_or_insert_default();
                dist::read_mesh(field.message()?, &mut pending_dists.meshes, limits)?;
            }
            multi_variable_message::DATA if !field.bytes()?.is_empty() => {
                let what = "a MultiVariableMessage with untyped bytes in `data`";
                return Err(Error::unsupported(what));
            }
            multi_variable_message::VARS_LEN | multi_variable_message::GROUP_ID => {
                let what = "Paddle's untyped protocol of vars_len and group_id";
                return Err(Error::unsupported(what));
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn read_listed_name(&mut self, field: &Field<'a>) -> Result<()> {
        let names = &mut self.listed_names;
        check_limit!(self.options.limits, max_variables, names.len() + 1)?;

        // A full `SmallVec` doubles, and would abort if there were no memory for that.
        if names.len() == names.capacity() {
            check_headroom(2 * size_of_val(names.as_slice()) as u64)?;
        }
        names.push(ListedName {
            bytes: field.bytes()?,
            offset: field.offset,
        });
        Ok(())
    }

    /// It is never inlined. Deep in the caller's loop, the compiler would take it for rarely run,
    /// and stop inlining what it calls.
    #[inline(never)]
    fn read_variable(&mut self, field: &Field<'a>) -> Result<()> {
        check_limit!(self.options.limits, max_variables, self.variables.len() + 1)?;

        // Paddle writes the list of names first, so that says how many variables will come.
        if self.variables.is_empty() {
            self.variables = try_with_capacity(self.listed_names.len())?;
        }
        try_reserve(&mut self.variables, 1)?;

        let mut variable = VariableFields::default();
        let outcome = self.push_variable(field, &mut variable);
        outcome.map_err(|error| match variable.name {
            Some(name) => error.in_variable(name),
            None => error,
        })
    }

    /// Reads `field` into `variable`, checks it, and appends its description. The caller owns
    /// `variable`, so that it can put the name into an error.
    #[inline(always)]
    fn push_variable(
        &mut self,
        field: &Field<'a>,
        variable: &mut VariableFields<'a>,
    ) -> Result<()> {
        let limits = &self.options.limits;
        variable.read(field.message()?, limits)?;
        let Some(name) = variable.name else {
            return Err(ErrorKind::MissingField("varname").into());
        };
        variable.check_lod_level_count()?;

        let plain = variable.plain_description()?;
        self.values_len = self.values_len.saturating_add(plain.byte_len());
        check_limit!(limits, max_values_len, self.values_len)?;

        let description = match variable.index()? {
            Index::None => plain,
            Index::Lod => {
                let levels = std::mem::take(&mut variable.lod_levels);
                attach_lod(plain, levels, self.options)?
            }
            Index::RowIds => {
                let row_ids = self.header.slice_ref(variable.row_ids);
                plain.with_rows(variable.height, row_ids.into())?
            }
        };
        self.indexes_len += description.index_len();
        check_limit!(limits, max_index_len, self.indexes_len)?;

        if let Some(dist_field) = variable.dist {
            let pending_dists = self.pending_dists.get_or_insert_default();
            pending_dists.push(self.variables.len(), dist_field)?;
        }
        self.variables.push((name.into(), description));
        Ok(())
    }

    /// Fails unless the message has a name, and its variables have the listed names, each once.
    fn check_names(&self) -> Result<()> {
        if !self.has_message_name {
            return Err(ErrorKind::MissingField("message_name").into());
        }

        for ((name, _), listed) in self.variables.iter().zip(&self.listed_names) {
            if name.as_bytes() != listed.bytes {
                return Err(listed.mismatch().in_variable(name));
            }
        }

        let variable_count = self.variables.len() as u64;
        let listed_count = self.listed_names.len() as u64;
        check_count("variables", variable_count, "send_var_names", listed_count)
            .map_err(|error| self.blame_first_unpaired(error))?;

        check_distinct(&self.variables, |index| {
            Some(self.listed_names[index].offset)
        })
    }

    /// Points `error` at the first listed name without a variable, or the first variable that is
    /// not listed.
    #[cold]
    fn blame_first_unpaired(&self, error: Error) -> Error {
        debug_assert_ne!(self.variables.len(), self.listed_names.len());
        if let Some(listed) = self.listed_names.get(self.variables.len()) {
            let name = String::from_utf8_lossy(listed.bytes);
            return error.in_variable(&name).at(listed.offset);
        }
        let (name, _) = &self.variables[self.listed_names.len()];
        error.in_variable(name)
    }
}

impl ListedName<'_> {
    /// The error for a variable that has another name than this.
    #[cold]
    fn mismatch(&self) -> Error {
        let quoted_len = self.bytes.len().min(MAX_QUOTED_LEN);
        let listed = String::from_utf8_lossy(&self.bytes[..quoted_len]).into_owned();
        Error::from(ErrorKind::NameMismatch { listed }).at(self.offset)
    }
}

/// The dist tensors of a header. A mesh can come after the variables that refer to it, so their
/// `dist` fields are read only at the header's end.
#[derive(Default)]
struct PendingDists<'a> {
    meshes: Meshes,
    dists: Vec<PendingDist<'a>>,
}

struct PendingDist<'a> {
    variable_index: usize,
    field: Field<'a>,
}

impl<'a> PendingDists<'a> {
    fn push(&mut self, variable_index: usize, field: Field<'a>) -> Result<()> {
        try_reserve(&mut self.dists, 1)?;
        self.dists.push(PendingDist {
            variable_index,
            field,
        });
        Ok(())
    }

    /// Turns the descriptions of these variables, which are plain so far, into dist tensors.
    fn resolve(&self, variables: &mut [(Name, Description)], limits: &Limits) -> Result<()> {
        for pending in &self.dists {
            let (name, description) = &mut variables[pending.variable_index];
            check_headroom(ITEM_LEN)?;
            *description = dist::read(&pending.field, description.clone(), &self.meshes, limits)
                .map_err(|error| error.in_variable(name).at(pending.field.offset))?;
        }
        Ok(())
    }
}
