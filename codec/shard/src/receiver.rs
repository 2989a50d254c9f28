//! Fills a rank's new shard from the regions that reach it when a tensor is resharded.

use varwire_core::{Buffer, ErrorKind, Result, Variable};

use crate::checks::check_plain;
use crate::partial::{fill, filler_of};
use crate::plan::Plan;
use crate::terms::Terms;
use crate::transfer::Transfer;

/// A rank's new shard while it is being filled. [`Plan::receiver`] makes one.
///
/// Each other rank whose old shard overlaps the new one sends that overlap, which is called a
/// *region*. The regions may arrive in any order.
///
/// When the source is a partial sum, several ranks send a term of the same region. The receiver
/// buffers those until the last has come, and then adds them in the order of the mesh. So the
/// result does not depend on the order of arrival.
#[derive(Debug)]
pub struct Receiver {
    plan: Plan,
    shard: Variable,
    /// For each of the plan's sources, whether its region has come.
    has_arrived: Vec<bool>,
    terms: Terms,
}

impl Plan {
    /// Begins to fill this rank's new shard.
    ///
    /// `old_shard` is needed if anything is [`kept`](Self::kept). `buffer` is memory of the new
    /// shard's size to fill; without it, memory is allocated.
    ///
    /// # Errors
    /// Fails if memory runs out, or if:
    /// - this rank is not in the target mesh;
    /// - `buffer` has the wrong size;
    /// - something is kept, and `old_shard` is missing or is not the one that the plan starts from.
    pub fn receiver(
        &self,
        old_shard: Option<&Variable>,
        buffer: Option<Buffer>,
    ) -> Result<Receiver> {
        let mut receiver = Receiver::new(self, buffer)?;
        if let Some(kept) = self.kept() {
            let Some(old_shard) = old_shard else {
                return Err(ErrorKind::MissingRanks(vec![kept.source()]).into());
            };
            self.check_old_shard(old_shard)?;
            receiver.keep(kept, old_shard)?;
        }
        Ok(receiver)
    }
}

impl Receiver {
    /// A receiver that has no region yet, not even its own.
    fn new(plan: &Plan, buffer: Option<Buffer>) -> Result<Self> {
        let Some(description) = &plan.new_shard else {
            return Err(ErrorKind::Misuse("this rank is not in the target mesh").into());
        };
        let mut shard = match buffer {
            Some(buffer) => Variable::new(description.clone(), buffer)?,
            None => Variable::zeroed(description.clone())?,
        };

        // A later term of a partial sum or product holds only zeros or ones, and receives nothing.
        if let Some(filler) = filler_of(description)? {
            fill(shard.bytes_mut()?, &filler);
        }
        Ok(Self {
            plan: plan.clone(),
            shard,
            has_arrived: vec![false; plan.sources.len()],
            terms: Terms::default(),
        })
    }

    /// Takes the region that the rank `source` has [`cut`](Plan::cut) for this rank.
    ///
    /// A region carries only its dtype and shape. So it is up to the transport to tell which tensor
    /// it belongs to, and which rank sent it.
    ///
    /// # Errors
    /// Fails if no region is due from `source`, if `region` is not a plain tensor of the planned
    /// dtype and shape, or if memory runs out. An error changes nothing.
    pub fn accept(&mut self, source: u64, region: &Variable) -> Result<()> {
        let source_index = match self.plan.sources.binary_search(&source) {
            Ok(index) if !self.has_arrived[index] => index,
            _ => return Err(ErrorKind::UnexpectedRank(source).into()),
        };
        check_plain(region)?;
        region.check_dtype(self.shard.dtype())?;
        region.check_shape(&self.plan.transfer_from(source).shape())?;

        self.add_term(source, region)?;
        self.has_arrived[source_index] = true;
        Ok(())
    }

    /// The ranks whose regions have yet to come.
    pub fn missing(&self) -> impl Iterator<Item = u64> {
        let sources = self.plan.sources.iter().zip(&self.has_arrived);
        sources
            .filter(|&(_, &has_arrived)| !has_arrived)
            .map(|(&source, _)| source)
    }

    /// The new shard.
    ///
    /// # Errors
    /// Fails if regions are [`missing`](Self::missing).
    pub fn finish(self) -> Result<Variable> {
        let missing_ranks: Vec<u64> = self.missing().collect();
        if !missing_ranks.is_empty() {
            return Err(ErrorKind::MissingRanks(missing_ranks).into());
        }
        Ok(self.shard)
    }

    /// Takes the region that comes from this rank's own old shard.
    fn keep(&mut self, kept: Transfer<'_>, old_shard: &Variable) -> Result<()> {
        let is_partial = self.plan.route.from.terms.count() > 1;
        if is_partial {
            return self.add_term(kept.source(), &kept.cut(old_shard)?);
        }
        // With nothing to add to it, the region goes from shard to shard in a single copy.
        let from = kept.in_source(old_shard)?;
        let to = kept.in_target(&self.shard)?;
        from.copy_to(old_shard.bytes(), &to, self.shard.bytes_mut()?);
        Ok(())
    }

    fn add_term(&mut self, source: u64, region: &Variable) -> Result<()> {
        let place = self.plan.transfer_from(source).in_target(&self.shard)?;
        let shard = self.shard.bytes_mut()?;
        if let Some(values) = self
            .terms
            .add(&self.plan.route.from, source, region.storage())?
        {
            place.scatter(&values, 0, shard);
        }
        Ok(())
    }
}
