//! Fits a message to what a format can hold, and says what that drops.

use std::cmp::Reverse;

use varwire::{Description, Envelope, Kind, Layout, Message, Name, Result, Variable};

use super::{Format, Order};

pub struct Fit {
    pub envelope: Envelope,
    /// In the order for writing.
    pub variables: Vec<(Name, Description)>,
    /// The position that each of them had.
    pub origins: Vec<usize>,
    /// What is dropped with a notice.
    pub dropped: Vec<&'static str>,
    /// What is dropped only on request, each with the first variable that has it.
    pub lost: Vec<(&'static str, Name)>,
}

impl Fit {
    /// `records` is the order of saved tensors.
    pub fn new(
        format: Format,
        records: Order,
        envelope: &Envelope,
        variables: &[(Name, Description)],
    ) -> Self {
        let (variables, origins) = order(format, records, variables)
            .into_iter()
            .map(|at| (variables[at].clone(), at))
            .unzip();
        let mut fit = Self {
            envelope: envelope_for(format, envelope),
            variables,
            origins,
            dropped: Vec::new(),
            lost: Vec::new(),
        };
        if fit.envelope != *envelope {
            fit.dropped.push(if format.is_wire() {
                "the rest of an error's envelope"
            } else {
                "the envelope"
            });
        }
        if format != Format::Frame {
            fit.strip_variables(format, records);
        }
        fit
    }

    /// The fit of a whole message, and the message that it leaves.
    pub fn of_message(
        format: Format,
        records: Order,
        message: &Message,
    ) -> Result<(Self, Message)> {
        let fit = Self::new(format, records, message.envelope(), &descriptions(message));
        let mut fitted = Message::from(fit.envelope.clone());
        for ((name, description), &origin) in fit.variables.iter().zip(&fit.origins) {
            let values = message.variables()[origin].1.storage().clone();
            fitted.push(name, Variable::new(description.clone(), values)?)?;
        }
        Ok((fit, fitted))
    }

    fn strip_variables(&mut self, format: Format, records: Order) {
        let is_saved = format == Format::Pdiparams;
        let all_rows = self
            .variables
            .iter()
            .all(|(_, description)| description.rows().is_some());
        let (mut has_layout, mut has_names) = (false, false);
        for (position, (name, description)) in self.variables.iter_mut().enumerate() {
            if format.is_wire() && description.dist().is_some() {
                continue;
            }
            has_layout |= description.layout() != Layout::default();
            has_names |= is_saved && records == Order::Unnamed && **name != position.to_string();
            *description = description.clone().with_layout(Layout::default());
            let loss = match description.kind() {
                _ if description.is_plain() || format.is_wire() => continue,
                Kind::Dense(_) if is_saved => continue,
                Kind::Dense(_) => "LoD",
                Kind::SelectedRows(_) if is_saved && all_rows => continue,
                Kind::SelectedRows(_) if is_saved => "row ids beside dense tensors",
                Kind::SelectedRows(_) => "row ids",
                _ => "placements",
            };
            *description = description.clone().into_plain();
            if self.lost.iter().all(|(what, _)| *what != loss) {
                self.lost.push((loss, name.clone()));
            }
        }
        self.dropped.extend(has_layout.then_some("the data layout"));
        self.dropped.extend(has_names.then_some("the names"));
    }
}

pub fn descriptions(message: &Message) -> Vec<(Name, Description)> {
    message
        .outline()
        .variables()
        .map(|(name, found)| (name.clone(), found.clone()))
        .collect()
}

fn envelope_for(format: Format, envelope: &Envelope) -> Envelope {
    let mut kept = if format.is_wire() {
        envelope.clone()
    } else {
        Envelope::default()
    };
    match format {
        Format::Brpc if kept.error.is_some() => {
            (kept.name, kept.recv, kept.is_reply) = (Name::default(), Vec::new(), true)
        }
        Format::Safetensors => kept.metadata = envelope.metadata.clone(),
        _ => {}
    }
    kept
}

/// Safetensors keep their order, unless that would misalign a tensor.
fn order(format: Format, records: Order, variables: &[(Name, Description)]) -> Vec<usize> {
    let bits = |at: &usize| u64::from(variables[*at].1.dtype().bits());
    let mut order: Vec<_> = (0..variables.len()).collect();
    let aligned_end = order.iter().try_fold(0u64, |start, at| {
        start
            .is_multiple_of(bits(at) / 8)
            .then(|| start.wrapping_add(variables[*at].1.byte_len()))
    });
    match format {
        Format::Pdiparams => order = records.sort(variables.iter().map(|(name, _)| name)),
        Format::Safetensors if aligned_end.is_none() => order.sort_by_key(|at| Reverse(bits(at))),
        _ => {}
    }
    order
}
