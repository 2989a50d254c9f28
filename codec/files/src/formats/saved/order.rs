//! The order of the records in a file of saved tensors, which is all that ties them to names.

use varwire_core::Name;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// No program names the records. Variables that are all numbered go by number, whatever another
    /// format or tool has done to their order, and others go by name.
    Unnamed,
    /// By name, bytewise, as Paddle reads them for a program.
    OfProgram,
}

impl Order {
    /// The positions of `variables`, in the order of their records.
    pub fn sort<T>(self, variables: &[(Name, T)]) -> Vec<usize> {
        let name_at = |position: usize| {
            let (name, _) = &variables[position];
            name
        };

        let mut positions: Vec<usize> = (0..variables.len()).collect();
        if self == Self::Unnamed && are_all_numbered(variables) {
            positions.sort_by_cached_key(|&position| number_of(name_at(position)));
        } else {
            positions.sort_by_key(|&position| name_at(position));
        }
        positions
    }
}

/// Whether every name is a number, as after reading saved tensors without a program.
pub fn are_all_numbered<T>(variables: &[(Name, T)]) -> bool {
    variables.iter().all(|(name, _)| number_of(name).is_some())
}

/// The number of the record that a decoder would give this name to.
pub fn number_of(name: &str) -> Option<u64> {
    let number: u64 = name.parse().ok()?;
    // Names such as `007` and `+7` parse too, but no decoder gives them.
    if number.to_string() != name {
        return None;
    }
    Some(number)
}
