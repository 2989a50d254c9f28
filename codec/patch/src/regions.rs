//! Applies the updates that several ranks have made of their regions of a model.

use std::collections::{BTreeMap, HashMap};

use varwire_core::{
    Description, Error, ErrorKind, Message, Name, Placement, Readable, Result, Scope, Storage,
    Variable,
};
use varwire_shard::{ModelPlan, Region, Selection, find_regions};

use crate::checked::{Content, Write, prepare};
use crate::pairing::{check_agree, check_fits};
use crate::{Checked, Outcome};

/// [`check`](crate::check) for a model that its senders shard in another way.
///
/// Each source [cuts](ModelPlan::cut) its message for this rank, and sends that or an update of it,
/// as a [`Sender`](crate::Sender) for each target makes. `updates` has what came from each source, by
/// its rank. Committing the result changes all of `shards` at once.
///
/// A tensor's outcome is `Changed` if that of any of its regions is.
///
/// # Errors
/// Fails as `check` does. It also fails if a source is missing or not planned, if a message does not
/// have exactly the planned regions, or if a sharding is partial, since nobody here holds its terms.
pub fn check_regions(
    plan: &ModelPlan,
    shards: &Scope<impl AsRef<[u8]>>,
    updates: &BTreeMap<u64, Message>,
) -> Result<Checked> {
    let missing: Vec<u64> = plan
        .sources()
        .filter(|source| !updates.contains_key(source))
        .collect();
    if !missing.is_empty() {
        return Err(ErrorKind::MissingRanks(missing).into());
    }
    let mut outcomes = BTreeMap::new();
    for (name, shard) in plan.new_shards() {
        check_shard(shards.get(name)?, shard).map_err(|error| error.in_variable(name))?;
        outcomes.insert(name.clone(), Outcome::Unchanged);
    }

    let mut checked = Checked::default();
    // For each memory and each place in it where a region starts, the first variable for that.
    let mut firsts: HashMap<(&Name, u64), (&Name, &Variable)> = HashMap::new();
    for (&source, update) in updates {
        let regions = plan.regions_from(source)?;
        let variables = find_regions(&regions, update)?;
        for (region, incoming) in regions.into_iter().zip(variables) {
            let name = region.name;
            let in_variable = |error: Error| {
                error
                    .in_variable(name)
                    .in_context(format_args!("from rank {source}"))
            };
            let place = (shards.owner(name)?, region.selection.whole_offset(0));
            if let Some((other, earlier)) = firsts.insert(place, (name, incoming)) {
                check_agree(other, earlier, incoming).map_err(in_variable)?;
            }

            let shard = shards.get(name)?.bytes();
            let (outcome, content) =
                prepare_region(region, shard, incoming).map_err(in_variable)?;
            checked.writes.extend(content.map(|content| Write {
                name: name.clone(),
                tensor_len: shard.len() as u64,
                content,
            }));
            if outcome != Outcome::Unchanged && outcomes[name] != Outcome::Changed {
                outcomes.insert(name.clone(), outcome);
            }
        }
    }
    checked.outcomes = outcomes.into_iter().collect();
    Ok(checked)
}

fn check_shard(found: &Description, planned: &Description) -> Result<()> {
    let mut placements = planned
        .dist()
        .into_iter()
        .flat_map(|dist| dist.sharding().placements());
    if placements.any(|placement| matches!(placement, Placement::Partial(_))) {
        return Err(partial());
    }
    found.check_takes(planned)
}

fn prepare_region(
    region: Region<'_>,
    shard: &[u8],
    incoming: &Variable,
) -> Result<(Outcome, Option<Content>)> {
    if region.is_term {
        return Err(partial());
    }
    check_fits(&region.description, incoming)?;
    let selection = region.selection;
    let picked = Picked {
        selection: &selection,
        shard,
    };
    let (outcome, content) = prepare(&Variable::new(region.description, picked)?, incoming)?;

    let content = content.map(|content| match content {
        Content::Words(mut stores) => {
            for offset in &mut stores.offsets {
                *offset = selection.whole_offset(*offset);
            }
            Content::Words(stores)
        }
        _ => Content::Region(incoming.storage().clone(), selection),
    });
    Ok((outcome, content))
}

fn partial() -> Error {
    Error::unsupported("updating from or to a partial placement")
}

/// A region where it lies in its shard.
struct Picked<'a> {
    selection: &'a Selection,
    shard: &'a [u8],
}

impl Storage for Picked<'_> {
    fn byte_len(&self) -> u64 {
        self.selection.byte_len()
    }
}

impl Readable for Picked<'_> {
    fn copy_out(&self, offset: u64, out: &mut [u8]) {
        self.selection.read_part(self.shard, offset, out);
    }

    fn contiguous(&self) -> Option<&[u8]> {
        let start = self.selection.whole_offset(0);
        let end = self.selection.whole_offset(self.byte_len() - 1) + 1;
        (end - start == self.byte_len()).then(|| &self.shard[start as usize..end as usize])
    }
}
