//! Cuts a message down to what a format can hold, and says what that leaves out.
//!
//! A frame holds everything. What the other formats leave out is of two sorts. A *detail*, such as
//! the envelope, is dropped with a notice, since the tensors still mean the same. A *loss*, such as
//! row ids, changes what a tensor means, so the user must ask for it.

use std::cmp::Reverse;

use varwire_core::{Description, Envelope, Kind, Layout, Name};

use crate::Format;
use crate::formats::saved::Order;

/// A message's envelope and descriptions, as one format can hold them.
#[doc(hidden)]
pub struct Fit {
    pub envelope: Envelope,
    /// In the order for writing.
    pub variables: Vec<(Name, Description)>,
    /// The position that each of them has in the input.
    pub input_positions: Vec<usize>,
    /// The details that are dropped, in the words of a notice.
    pub dropped: Vec<&'static str>,
    /// Each sort of loss, once.
    pub losses: Vec<Loss>,
}

/// A part of the variables' meaning that the format cannot hold.
pub struct Loss {
    /// What is lost, in the words of a notice.
    pub what: &'static str,
    /// The first variable that has it.
    pub variable: Name,
}

#[doc(hidden)]
impl Fit {
    /// The fit for one file. `record_order` matters only if `format` is saved tensors.
    pub fn new(
        format: Format,
        record_order: Order,
        envelope: &Envelope,
        variables: &[(Name, Description)],
    ) -> Self {
        let input_positions = match format {
            Format::Pdiparams => record_order.sort(variables),
            Format::Safetensors if !are_aligned_end_to_end(variables) => widest_first(variables),
            _ => (0..variables.len()).collect(),
        };
        let mut fit = Self::in_order(format, input_positions, envelope, variables);
        if format == Format::Pdiparams && record_order == Order::Unnamed && !fit.is_numbered() {
            fit.dropped.push("the names");
        }

        // A file of saved tensors holds either dense tensors, with their LoD, or selected rows.
        let are_all_rows = variables
            .iter()
            .all(|(_, description)| description.rows().is_some());
        fit.make_plain_where_needed(format, are_all_rows);
        fit
    }

    /// The fit for a folder, whose files can begin at any variable.
    pub(crate) fn for_folder(
        format: Format,
        envelope: &Envelope,
        variables: &[(Name, Description)],
    ) -> Self {
        let input_positions = match format {
            Format::Pdiparams => Order::OfProgram.sort(variables),
            Format::Safetensors => widest_first(variables),
            _ => (0..variables.len()).collect(),
        };
        let mut fit = Self::in_order(format, input_positions, envelope, variables);
        // Each record has a file of its own, so selected rows are never beside a dense tensor.
        let keeps_saved_rows = true;
        fit.make_plain_where_needed(format, keeps_saved_rows);
        fit
    }

    fn in_order(
        format: Format,
        input_positions: Vec<usize>,
        envelope: &Envelope,
        variables: &[(Name, Description)],
    ) -> Self {
        let mut fit = Self {
            envelope: envelope_for(format, envelope),
            variables: input_positions
                .iter()
                .map(|&position| variables[position].clone())
                .collect(),
            input_positions,
            dropped: Vec::new(),
            losses: Vec::new(),
        };

        if fit.envelope != *envelope {
            let what = if format.is_wire() {
                "the rest of an error's envelope"
            } else {
                "the envelope"
            };
            fit.dropped.push(what);
        }
        fit.drop_layouts(format);
        fit
    }

    /// Whether each variable is named by its position, as a reader of saved tensors would name it.
    fn is_numbered(&self) -> bool {
        let mut variables = self.variables.iter().enumerate();
        variables.all(|(position, (name, _))| **name == position.to_string())
    }

    fn drop_layouts(&mut self, format: Format) {
        let mut has_dropped = false;
        for (_, description) in &mut self.variables {
            if description.layout() != Layout::default() && !holds_layout(format, description) {
                *description = description.clone().with_layout(Layout::default());
                has_dropped = true;
            }
        }
        if has_dropped {
            self.dropped.push("the data layout");
        }
    }

    /// Takes away the LoD, row ids and placements that `format` cannot hold.
    fn make_plain_where_needed(&mut self, format: Format, keeps_saved_rows: bool) {
        if format.is_wire() {
            return;
        }

        let is_saved = format == Format::Pdiparams;
        for (name, description) in &mut self.variables {
            if description.is_plain() {
                continue;
            }
            let what = match description.kind() {
                Kind::Dense(_) if is_saved => continue,
                Kind::Dense(_) => "LoD",
                Kind::SelectedRows(_) if is_saved && keeps_saved_rows => continue,
                Kind::SelectedRows(_) if is_saved => "row ids beside dense tensors",
                Kind::SelectedRows(_) => "row ids",
                Kind::Patch(_) => "patches",
                _ => "placements",
            };

            *description = description.clone().into_plain();
            if !self.losses.iter().any(|loss| loss.what == what) {
                let variable = name.clone();
                self.losses.push(Loss { what, variable });
            }
        }
    }
}

/// Whether `format` has a place for this variable's data layout.
fn holds_layout(format: Format, description: &Description) -> bool {
    match format {
        Format::Frame => true,
        Format::Brpc => description.dist().is_some(),
        Format::Pdiparams | Format::Safetensors | Format::Npy => false,
    }
}

/// As much of `envelope` as `format` can hold.
fn envelope_for(format: Format, envelope: &Envelope) -> Envelope {
    match format {
        Format::Frame => envelope.clone(),
        Format::Brpc => {
            let mut kept = envelope.clone();
            // In brpc an error is always a reply, and has no name and asks for nothing.
            if kept.error.is_some() {
                kept.name = Name::default();
                kept.recv.clear();
                kept.is_reply = true;
            }
            kept
        }
        Format::Pdiparams | Format::Npy => Envelope::default(),
        Format::Safetensors => {
            let mut kept = Envelope::default();
            kept.metadata = envelope.metadata.clone();
            kept
        }
    }
}

/// Safetensors have no padding. With the widest dtypes first, every tensor is aligned even so.
fn widest_first(variables: &[(Name, Description)]) -> Vec<usize> {
    let mut positions: Vec<usize> = (0..variables.len()).collect();
    positions.sort_by_key(|&position| {
        let (_, description) = &variables[position];
        Reverse(description.dtype().bits())
    });
    positions
}

/// Whether each tensor starts at a multiple of its element's size, if there are no gaps.
fn are_aligned_end_to_end(variables: &[(Name, Description)]) -> bool {
    let mut start = 0u64;
    for (_, description) in variables {
        if !start.is_multiple_of(description.dtype().element_len() as u64) {
            return false;
        }
        // The encoder refuses sizes that overflow.
        start = start.wrapping_add(description.byte_len());
    }
    true
}
