//! Bytes to a message.

use pyo3::prelude::*;
use varwire::files::internal::max_values_len_for;
use varwire::{Decoder, Limits, Message, Variable, either, frame, paddle};

use crate::error::Result;
use crate::kinds::{EnvelopeFields, envelope_fields};
use crate::memory::Region;
use crate::parts::{NamedParts, Parts, check_is_tensor};
use crate::slab::Slab;

/// An envelope, and the parts of each tensor by its name.
pub type Received = (EnvelopeFields, NamedParts);

/// Decodes exactly one message of either wire. Without `copy`, raw values stay where they are if they
/// are aligned there.
#[pyfunction]
pub fn decode(py: Python<'_>, data: &Bound<'_, PyAny>, copy: bool) -> Result<Received> {
    let input = Region::of_bytes(data)?;
    py.detach(|| {
        let (envelope, variables) = decode_message(&input)?.into_parts();
        let mut slab = Slab::for_tensors(&variables);
        let mut tensors = Vec::with_capacity(variables.len());
        for (name, variable) in variables {
            check_is_tensor(&name, &variable)?;
            let parts = if !copy && let Some(in_place) = aligned_in(&input, &variable) {
                Parts::new(&variable, in_place)?
            } else if Slab::takes(&variable) {
                Parts::new(&variable, slab.copy_of(variable.bytes())?)?
            } else {
                Parts::owning(&name, variable)?
            };
            tensors.push((name, parts));
        }
        Ok((envelope_fields(envelope)?, NamedParts(tensors)))
    })
}

fn aligned_in(input: &Region, variable: &Variable) -> Option<Region> {
    let element_len = variable.dtype().element_len().max(1);
    let addresses = variable.bytes().as_ptr_range();
    let is_aligned = addresses.start.addr().is_multiple_of(element_len);
    input.part(addresses).filter(|_| is_aligned)
}

pub fn decode_message(input: &Region) -> varwire::Result<Message> {
    let max_len = max_values_len_for(input.range().len() as u64);
    decoder(max_len).decode(input.to_buffer().to_bytes())
}

/// It takes messages with up to `max_len` bytes of values.
pub fn decoder(max_len: u64) -> either::Decoder {
    let limits = Limits::default().with_max_values_len(max_len);
    either::Decoder::with_options(
        paddle::DecodeOptions::default().with_limits(limits),
        frame::DecodeOptions::default().with_limits(limits),
    )
}
