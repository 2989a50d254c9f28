//! A first pass over an encoded `TensorDistAttr`, which does what derived prost code cannot.
//!
//! - It checks the length of each list against the limits, before anything is allocated for it.
//! - It gives the offset of a field that is at fault.
//! - It finds the generation, which only the wire type of `dims_mapping` gives away.
//! - It keeps the fields of later Paddle releases, which prost would drop. An unknown field inside
//!   a nested message could not be written back, and so is refused.

use varwire_core::memory::{ITEM_LEN, try_reserve};
use varwire_core::{Error, ErrorKind, Limits, Result, check_limit};

use super::schema::{Generation, number};
use crate::proto::{Field, Fields, derived};

/// What the first pass has found.
#[derive(Default)]
pub(super) struct Survey {
    pub(super) generation: Generation,
    /// The encoded fields that the schema does not have.
    pub(super) unknown_fields: Vec<u8>,

    // The number of items in each list.
    mesh_axis_count: u64,
    process_id_count: u64,
    name_count: u64,
    dim_count: u64,
    dynamic_dim_count: u64,
    /// The axes in `dims_mapping`, of all dims together.
    mapped_axis_count: u64,
}

impl Survey {
    /// Surveys the attribute in `bytes`.
    pub(super) fn of(bytes: &[u8], limits: &Limits) -> Result<Self> {
        let mut survey = Self::default();
        let mut fields = Fields::new(bytes, 0);
        while let Some(field) = fields.next()? {
            let encoded = &bytes[field.offset as usize..fields.offset() as usize];
            let at_field = |error: Error| error.at(field.offset);
            survey.visit(&field, encoded, limits).map_err(at_field)?;
        }
        Ok(survey)
    }

    /// The memory that the lists will take once they are decoded.
    pub(super) fn lists_len(&self) -> u64 {
        let integer_count = self.mesh_axis_count
            + self.process_id_count
            + self.dynamic_dim_count
            + self.mapped_axis_count;
        // Each name and each dim has an allocation of its own.
        let allocation_count = self.name_count + self.dim_count;
        integer_count * derived::INTEGER_LEN + allocation_count * ITEM_LEN
    }

    /// Looks at one field of the attribute. `encoded` is all its bytes, the key included.
    fn visit(&mut self, field: &Field<'_>, encoded: &[u8], limits: &Limits) -> Result<()> {
        match field.number {
            number::MESH => self.visit_mesh(field.message()?, limits)?,
            number::DIMS_MAPPING => self.visit_dim(field, limits)?,
            number::DYNAMIC_DIMS => {
                field.each_integer(|_| count_within_rank(&mut self.dynamic_dim_count, limits))?;
            }
            number::BATCH_DIM | number::CHUNK_ID => {
                // Only the wire type is checked here.
                field.int64()?;
            }
            _ => {
                try_reserve(&mut self.unknown_fields, encoded.len())?;
                self.unknown_fields.extend_from_slice(encoded);
            }
        }
        Ok(())
    }

    fn visit_mesh(&mut self, mut mesh: Fields<'_>, limits: &Limits) -> Result<()> {
        while let Some(field) = mesh.next()? {
            match field.number {
                number::SHAPE => {
                    field.each_integer(|_| count_within_rank(&mut self.mesh_axis_count, limits))?;
                }
                number::PROCESS_IDS => field.each_integer(|_| {
                    self.process_id_count += 1;
                    check_limit!(limits, max_mesh_ranks, self.process_id_count)
                })?,
                number::DIM_NAMES => {
                    // This checks the name's length, and that it is UTF-8.
                    field.name(limits)?;
                    count_within_rank(&mut self.name_count, limits)?;
                }
                _ => return Err(unknown_field("field of a mesh", &field)),
            }
        }
        Ok(())
    }

    /// Looks at one entry of `dims_mapping`, which is an integer or a message by its generation.
    fn visit_dim(&mut self, dim: &Field<'_>, limits: &Limits) -> Result<()> {
        let generation = if dim.is_integer() {
            Generation::Flat
        } else {
            self.mapped_axis_count += count_axes(dim.message()?, limits)?;
            Generation::Nested
        };
        if self.dim_count > 0 && generation != self.generation {
            return Err(Error::malformed("dims_mapping mixes the two generations"));
        }

        self.generation = generation;
        count_within_rank(&mut self.dim_count, limits)
    }
}

/// The number of axes in a nested entry of `dims_mapping`.
fn count_axes(mut dim_mapping: Fields<'_>, limits: &Limits) -> Result<u64> {
    let mut axis_count = 0;
    while let Some(field) = dim_mapping.next()? {
        if field.number != number::AXES {
            return Err(unknown_field("field of dims_mapping", &field));
        }
        field.each_integer(|_| count_within_rank(&mut axis_count, limits))?;
    }
    Ok(axis_count)
}

/// Counts one more item of a list that has an item for each dim or axis.
fn count_within_rank(count: &mut u64, limits: &Limits) -> Result<()> {
    *count += 1;
    check_limit!(limits, max_rank, *count)
}

fn unknown_field(what: &'static str, field: &Field<'_>) -> Error {
    let code = field.number.into();
    ErrorKind::UnknownCode { what, code }.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_list_is_held_to_its_limit() {
        let limits = Limits::default()
            .with_max_rank(2)
            .with_max_mesh_ranks(2)
            .with_max_name_len(2);
        let cases: [(&str, &[u8], &str); 8] = [
            ("mesh shape", b"\x0A\x05\x0A\x03\x01\x01\x01", "max_rank"),
            ("ids", b"\x0A\x05\x12\x03\x00\x01\x02", "max_mesh_ranks"),
            ("names", b"\x0A\x06\x1A\x00\x1A\x00\x1A\x00", "max_rank"),
            ("long name", b"\x0A\x05\x1A\x03xyz", "max_name_len"),
            ("flat dims", b"\x10\x00\x10\x00\x10\x00", "max_rank"),
            ("nested dims", b"\x12\x00\x12\x00\x12\x00", "max_rank"),
            ("axes", b"\x12\x05\x0A\x03\x00\x01\x02", "max_rank"),
            ("dynamic dims", b"\x22\x03\x00\x00\x00", "max_rank"),
        ];
        for (case, bytes, expected_limit) in cases {
            let error = Survey::of(bytes, &limits).err().expect(case);
            let ErrorKind::OverLimit { limit, .. } = error.kind() else {
                panic!("{case}: {error}");
            };
            assert_eq!(*limit, expected_limit, "{case}");
        }
    }

    #[test]
    fn a_fault_has_the_offset_of_its_field() {
        // Each starts with a valid `chunk_id` of two bytes.
        let cases: [(&str, &[u8], u64); 2] = [
            ("batch_dim is a string", b"\x28\x00\x1A\x00", 2),
            ("a name is not UTF-8", b"\x28\x00\x0A\x03\x1A\x01\xFF", 4),
        ];
        for (case, bytes, offset) in cases {
            let error = Survey::of(bytes, &Limits::default()).err().expect(case);
            assert_eq!(error.offset(), Some(offset), "{case}");
        }
    }
}
