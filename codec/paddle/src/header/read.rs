//! Parses and validates a header.

use bytes::Bytes;
use smallvec::SmallVec;
use varwire_core::dist::Meshes;
use varwire_core::format::{check_count, check_distinct, non_negative};
use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve, try_with_capacity};
use varwire_core::throttle::{PARSED_TEXT_LEN, PARSED_VARIABLE_LEN};
use varwire_core::{
    Description, Envelope, Error, ErrorKind, Limits, Lod, Name, Result, check_limit,
};

use super::{LOD_TENSOR, SELECTED_ROWS, dist, multi, variable};
use crate::proto::{Field, Fields};
use crate::{DecodeOptions, dtype};

/// Reads the header that starts at `offset` into `envelope`, and returns its variables.
/// Row ids are slices of `header`.
#[inline(always)]
pub(crate) fn read(
    header: &Bytes,
    offset: u64,
    options: &DecodeOptions,
    envelope: &mut Envelope,
) -> Result<Vec<(Name, Description)>> {
    check_limit!(options.limits, max_header_len, header.len()).map_err(|error| error.at(offset))?;
    let mut reader = Reader {
        header,
        options,
        envelope,
        named: false,
        listed: SmallVec::new(),
        variables: Vec::new(),
        values_len: 0,
        indexes_len: 0,
        dists: None,
    };
    let mut fields = Fields::new(header, offset);
    while let Some(field) = fields.next()? {
        reader
            .field(&field)
            .map_err(|error| error.at(field.offset))?;
    }
    reader.check().map_err(|error| error.at(offset))?;
    if let Some(dists) = reader.dists {
        dists.resolve(&mut reader.variables, &options.limits)?;
    }
    Ok(reader.variables)
}

/// The most memory that [`read`] takes for a header, found without allocating.
pub(crate) fn parsed_len(header: &[u8]) -> u64 {
    let mut len = 0;
    // Whatever is invalid fails in `read` before it has taken anything.
    let mut fields = Fields::new(header, 0);
    while let Ok(Some(field)) = fields.next() {
        let field_len = field.bytes().map_or(0, |bytes| bytes.len() as u64);
        len += match field.number {
            multi::VAR_MESSAGES => PARSED_VARIABLE_LEN + parsed_variable_len(&field),
            // A process id of one byte becomes eight, and eight more in the mesh's index.
            multi::MESHES => PARSED_VARIABLE_LEN + 16 * field_len,
            _ => PARSED_TEXT_LEN + field_len,
        };
    }
    len
}

fn parsed_variable_len(message: &Field<'_>) -> u64 {
    let Ok(mut fields) = message.message() else {
        return 0;
    };
    let mut len = 0;
    while let Ok(Some(field)) = fields.next() {
        let field_len = field.bytes().map_or(1, |bytes| bytes.len() as u64);
        len += match field.number {
            // Row ids stay where they are.
            variable::DATA => 0,
            variable::VARNAME => field_len,
            // A number of one byte becomes eight, and a placement of two takes sixteen.
            variable::LOD | variable::DIST => ITEM_LEN + 8 * field_len,
            _ => 8 * field_len,
        };
    }
    len
}

/// Meshes can come after the variables that refer to them, so those wait for the header's end.
#[derive(Default)]
struct Dists<'a> {
    meshes: Meshes,
    /// The position of each variable that has a `dist` field, and that field.
    fields: Vec<(usize, Field<'a>)>,
}

impl Dists<'_> {
    fn resolve(&self, variables: &mut [(Name, Description)], limits: &Limits) -> Result<()> {
        for (position, field) in &self.fields {
            let (name, description) = &mut variables[*position];
            check_headroom(ITEM_LEN)?;
            *description = dist::read(field, description.clone(), &self.meshes, limits)
                .map_err(|error| error.in_variable(name).at(field.offset))?;
        }
        Ok(())
    }
}

struct Reader<'a> {
    header: &'a Bytes,
    options: &'a DecodeOptions,
    envelope: &'a mut Envelope,
    named: bool,
    /// `send_var_names`, with their offsets.
    listed: SmallVec<[(&'a [u8], u64); 4]>,
    variables: Vec<(Name, Description)>,
    values_len: u64,
    indexes_len: u64,
    dists: Option<Box<Dists<'a>>>,
}

impl<'a> Reader<'a> {
    #[inline(always)]
    fn field(&mut self, field: &Field<'a>) -> Result<()> {
        let limits = &self.options.limits;
        match field.number {
            multi::MESSAGE_NAME => {
                (self.envelope.name, self.named) = (name(field, limits)?.into(), true)
            }
            multi::SEND_VAR_NAMES => {
                check_limit!(limits, max_variables, self.listed.len() + 1)?;
                if self.listed.len() == self.listed.capacity() {
                    check_headroom(2 * size_of_val(&self.listed[..]) as u64)?;
                }
                self.listed.push((field.bytes()?, field.offset));
            }
            multi::RECV_VAR_NAMES => {
                check_limit!(limits, max_variables, self.envelope.recv.len() + 1)?;
                try_reserve(&mut self.envelope.recv, 1)?;
                self.envelope.recv.push(name(field, limits)?.into());
            }
            multi::VAR_MESSAGES => {
                check_limit!(limits, max_variables, self.variables.len() + 1)?;
                if self.variables.is_empty() {
                    self.variables = try_with_capacity(self.listed.len())?;
                }
                try_reserve(&mut self.variables, 1)?;
                let mut name = None;
                self.variable(field, &mut name)
                    .map_err(|error| match name {
                        Some(name) => error.in_variable(name),
                        None => error,
                    })?;
            }
            multi::DATA if !field.bytes()?.is_empty() => {
                return Err(Error::unsupported(
                    "a MultiVariableMessage with untyped bytes in `data`",
                ));
            }
            multi::MESHES => dist::read_mesh(
                field,
                &mut self.dists.get_or_insert_default().meshes,
                limits,
            )?,
            multi::VARS_LEN | multi::GROUP_ID => {
                return Err(Error::unsupported(
                    "Paddle's untyped protocol of vars_len and group_id",
                ));
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(always)]
    fn variable(&mut self, message: &Field<'a>, varname: &mut Option<&'a str>) -> Result<()> {
        let limits = &self.options.limits;
        let (mut kind, mut dtype, mut lod_level, mut height) = (LOD_TENSOR, 0, 0, 0);
        let (mut shape, mut levels, mut ids) = (SmallVec::<[u64; 8]>::new(), Vec::new(), &[][..]);
        let (mut fields, mut is_dist) = (message.message()?, false);
        while let Some(field) = fields.next()? {
            match field.number {
                variable::VARNAME => *varname = Some(name(&field, limits)?),
                variable::TYPE => kind = field.int64()?,
                variable::DATA_TYPE => dtype = field.int64()?,
                variable::DIMS => field.each_integer(|dim| {
                    check_limit!(limits, max_rank, shape.len() + 1)?;
                    shape.push(non_negative("dim", dim)?);
                    Ok(())
                })?,
                variable::LOD_LEVEL => lod_level = non_negative("lod_level", field.int64()?)?,
                variable::LOD => {
                    check_limit!(limits, max_lod_levels, levels.len() + 1)?;
                    levels.push(field.message()?.into_integers()?);
                }
                variable::SLR_HEIGHT => height = non_negative("height", field.int64()?)?,
                variable::DATA => ids = field.bytes()?,
                variable::DIST => {
                    let (dists, position) = (
                        &mut self.dists.get_or_insert_default().fields,
                        self.variables.len(),
                    );
                    if std::mem::replace(&mut is_dist, true) {
                        return Err(
                            Error::malformed("the field dist is given twice").at(field.offset)
                        );
                    }
                    try_reserve(dists, 1)?;
                    dists.push((position, field));
                }
                _ => {}
            }
        }
        let name = varname.ok_or_else(|| Error::from(ErrorKind::MissingField("varname")))?;
        check_count("LoD levels", levels.len() as u64, "lod_level", lod_level)?;
        let plain = Description::new(dtype::from_code(dtype)?, &shape)?;
        self.values_len = self.values_len.saturating_add(plain.byte_len());
        check_limit!(limits, max_values_len, self.values_len)?;
        let description = match kind {
            _ if is_dist && (kind != LOD_TENSOR || lod_level > 0) => {
                return Err(Error::malformed("a dist tensor has LoD or row ids"));
            }
            LOD_TENSOR if height != 0 || !ids.is_empty() => {
                return Err(Error::malformed("a LoD tensor has a height or row ids"));
            }
            LOD_TENSOR if levels.is_empty() => plain,
            LOD_TENSOR => lod_of(plain, levels, self.options)?,
            SELECTED_ROWS if !levels.is_empty() => {
                return Err(Error::malformed("selected rows have LoD"));
            }
            SELECTED_ROWS => plain.with_rows(height, self.header.slice_ref(ids).into())?,
            code => {
                return Err(ErrorKind::UnknownCode {
                    what: "variable type",
                    code,
                }
                .into());
            }
        };
        self.indexes_len += description.index_len();
        check_limit!(limits, max_index_len, self.indexes_len)?;
        self.variables.push((name.into(), description));
        Ok(())
    }

    fn check(&self) -> Result<()> {
        if !self.named {
            return Err(ErrorKind::MissingField("message_name").into());
        }
        for ((name, _), &(listed, offset)) in self.variables.iter().zip(&self.listed) {
            if name.as_bytes() != listed {
                let listed = String::from_utf8_lossy(&listed[..listed.len().min(256)]).into();
                return Err(Error::from(ErrorKind::NameMismatch { listed })
                    .in_variable(name)
                    .at(offset));
            }
        }
        let (found, expected) = (self.variables.len(), self.listed.len());
        check_count("variables", found as u64, "send_var_names", expected as u64).map_err(
            |error| match self.listed.get(found) {
                Some(&(absent, at)) => error.in_variable(&String::from_utf8_lossy(absent)).at(at),
                None => error.in_variable(&self.variables[expected].0),
            },
        )?;
        check_distinct(&self.variables, |index| Some(self.listed[index].1))
    }
}

/// Lays `levels` over a tensor, or drops them if they are invalid and the options say so.
pub(crate) fn lod_of(
    plain: Description,
    levels: Vec<Vec<u64>>,
    options: &DecodeOptions,
) -> Result<Description> {
    match Lod::new(levels).and_then(|lod| plain.clone().with_lod(lod)) {
        Err(_) if options.drop_invalid_lod => Ok(plain),
        result => result,
    }
}

/// Checks a name, and that there is memory for it and for what it names.
#[inline]
pub(crate) fn name<'a>(field: &Field<'a>, limits: &Limits) -> Result<&'a str> {
    let len = field.bytes()?.len() as u64;
    check_limit!(limits, max_name_len, len)?;
    check_headroom(ITEM_LEN + len)?;
    field.string()
}
