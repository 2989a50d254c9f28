//! Writes the regions that reach a rank straight into the shards of its model.

use std::collections::{BTreeMap, HashMap};

use varwire_core::{
    Buffer, Description, Error, ErrorKind, Event, Lent, Message, Name, Result, Scope,
};

use super::{ModelPlan, Region, check_region_count, find_regions};
use crate::partial::{fill, filler_of};
use crate::terms::Terms;

/// Fills the new shards of one rank. [`ModelPlan::receiver`] makes one.
///
/// Values are written as they come, so until [`finish`](Self::finish) has succeeded the shards hold
/// a mix of old and new ones. To change a model all at once, use `varwire::patch::check_regions`.
/// Only the terms of a partial sum are buffered.
#[derive(Debug)]
pub struct ModelReceiver<'a, 'lent> {
    plan: &'a ModelPlan,
    shards: &'a mut Scope<Lent<'lent>>,
    /// The sources whose messages have not ended.
    due: BTreeMap<u64, Incoming<'a>>,
    /// By the index of the tensor.
    terms: HashMap<usize, Terms>,
}

/// How far one source's message has come.
#[derive(Debug)]
struct Incoming<'a> {
    regions: Vec<Region<'a>>,
    has_arrived: Vec<bool>,
    arriving: Option<Arriving>,
}

#[derive(Debug)]
struct Arriving {
    index: usize,
    filled_len: u64,
    /// The values so far, if they are a term.
    term: Buffer,
}

impl ModelPlan {
    /// Begins to fill `shards`, which must have a tensor for each of [`new_shards`](Self::new_shards):
    /// that dist tensor, or a plain one of its dtype and shape.
    ///
    /// # Errors
    /// Fails if one is missing or does not fit. Nothing has been written then.
    pub fn receiver<'a, 'lent>(
        &'a self,
        shards: &'a mut Scope<Lent<'lent>>,
    ) -> Result<ModelReceiver<'a, 'lent>> {
        let mut fillers = Vec::new();
        for (name, shard) in self.new_shards() {
            let outcome = shards.get(name)?.check_takes(shard);
            outcome.map_err(|error| error.in_variable(name))?;
            fillers.extend(filler_of(shard)?.map(|filler| (name, filler)));
        }
        let mut due = BTreeMap::new();
        for source in self.sources() {
            let regions = self.regions_from(source)?;
            let incoming = Incoming {
                has_arrived: vec![false; regions.len()],
                regions,
                arriving: None,
            };
            due.insert(source, incoming);
        }

        // A later term of a partial sum or product holds only zeros or ones, and receives nothing.
        for (name, filler) in fillers {
            fill(shards.get_mut(name)?.lent_bytes(), &filler);
        }
        Ok(ModelReceiver {
            plan: self,
            shards,
            due,
            terms: HashMap::new(),
        })
    }
}

impl ModelReceiver<'_, '_> {
    /// Takes the whole message that `source` has cut for this rank.
    ///
    /// # Errors
    /// Fails before it writes anything if no message is due from `source`, or if the message is an
    /// error reply or does not have exactly the planned regions. It also fails if memory runs out.
    pub fn accept(&mut self, source: u64, message: &Message) -> Result<()> {
        let regions = &self.incoming(source)?.regions;
        for (region, variable) in regions.iter().zip(find_regions(regions, message)?) {
            check_region(region, variable)?;
        }

        self.accept_event(source, Event::MessageStart(message.envelope().clone()))?;
        for (name, variable) in message.variables() {
            self.accept_event(
                source,
                Event::VariableStart(name.clone(), variable.description().clone()),
            )?;
            self.accept_event(source, Event::Data(variable.storage().to_bytes()))?;
            self.accept_event(source, Event::VariableEnd)?;
        }
        self.accept_event(source, Event::MessageEnd).map(drop)
    }

    /// Takes that message an event at a time, as a decoder or a reader gives them, so that it is
    /// never whole in memory. Returns whether it has ended. Events of several sources may alternate.
    ///
    /// # Errors
    /// Fails as [`accept`](Self::accept) does, but only once it comes to the fault.
    pub fn accept_event(&mut self, source: u64, event: Event) -> Result<bool> {
        let incoming = self
            .due
            .get_mut(&source)
            .ok_or(ErrorKind::UnexpectedRank(source))?;
        match (event, &mut incoming.arriving) {
            (Event::MessageStart(envelope), None) => envelope.check_succeeded()?,
            (Event::VariableStart(name, description), None) => {
                incoming.start(&name, &description)?
            }
            (Event::Data(bytes), Some(arriving)) => {
                let region = &incoming.regions[arriving.index];
                let offset = arriving.filled_len;
                if offset + bytes.len() as u64 > region.description.byte_len() {
                    return Err(out_of_order());
                }
                if region.is_term {
                    arriving.term.make_mut()?[offset as usize..][..bytes.len()]
                        .copy_from_slice(&bytes);
                } else {
                    let shard = self.shards.get_mut(region.name)?.lent_bytes();
                    region.selection.write_part(&bytes, offset, shard);
                }
                arriving.filled_len += bytes.len() as u64;
            }
            (Event::VariableEnd, Some(arriving)) => {
                let region = &incoming.regions[arriving.index];
                if arriving.filled_len < region.description.byte_len() {
                    return Err(out_of_order());
                }
                if region.is_term {
                    let (_, plan) = &self.plan.tensors[region.tensor];
                    let terms = self.terms.entry(region.tensor).or_default();
                    if let Some(sum) = terms.add(&plan.route.from, source, &arriving.term)? {
                        let shard = self.shards.get_mut(region.name)?.lent_bytes();
                        region.selection.write_part(&sum, 0, shard);
                    }
                }
                incoming.has_arrived[arriving.index] = true;
                incoming.arriving = None;
            }
            (Event::MessageEnd, None) => {
                let arrived_count = incoming.has_arrived.iter().filter(|&&has| has).count();
                check_region_count(arrived_count, incoming.regions.len())?;
                self.due.remove(&source);
                return Ok(true);
            }
            _ => return Err(out_of_order()),
        }
        Ok(false)
    }

    /// Says that no more will come.
    ///
    /// # Errors
    /// [`ErrorKind::MissingRanks`] if the message of some source has not ended.
    pub fn finish(self) -> Result<()> {
        if !self.due.is_empty() {
            return Err(ErrorKind::MissingRanks(self.due.into_keys().collect()).into());
        }
        Ok(())
    }

    fn incoming(&self, source: u64) -> Result<&Incoming<'_>> {
        Ok(self
            .due
            .get(&source)
            .ok_or(ErrorKind::UnexpectedRank(source))?)
    }
}

impl Incoming<'_> {
    fn start(&mut self, name: &Name, description: &Description) -> Result<()> {
        let index = match self
            .regions
            .binary_search_by(|region| region.name.cmp(name))
        {
            Ok(index) if !self.has_arrived[index] => index,
            Ok(_) => return Err(Error::from(ErrorKind::RepeatedName).in_variable(name)),
            Err(_) => return Err(Error::from(ErrorKind::UnknownName).in_variable(name)),
        };
        let region = &self.regions[index];
        check_region(region, description)?;

        let mut term = Buffer::default();
        if region.is_term {
            term = Buffer::zeroed(description.byte_len())?;
        }
        self.arriving = Some(Arriving {
            index,
            filled_len: 0,
            term,
        });
        Ok(())
    }
}

fn check_region(region: &Region<'_>, found: &Description) -> Result<()> {
    let outcome = region.description.check_takes(found);
    outcome.map_err(|error| error.in_variable(region.name))
}

fn out_of_order() -> Error {
    ErrorKind::Misuse("the receiver was not given every event of a message, in order").into()
}
