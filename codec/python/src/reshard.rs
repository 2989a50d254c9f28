//! One rank's part in resharding a model. The package carries the messages.

use std::collections::BTreeMap;

use pyo3::prelude::*;
use varwire::files::{Checkpoint, Tensor};
use varwire::shard::{ModelPlan, Move};
use varwire::{
    Description, Envelope, Lent, Message, Placement, Readable, Scope, Strided, Variable, patch,
};

use crate::error::Result;
use crate::kinds::{ShardingFields, sharding_of};
use crate::patch::Update;
use crate::targets::Targets;
use crate::tensors::{download, map, message_of, on_host};
use crate::view::{Views, dtype_named};

/// A tensor's name, dtype and global shape, and its shardings before and after.
type MoveFields = (String, String, Vec<u64>, ShardingFields, ShardingFields);

#[pyclass(frozen, module = "varwire._varwire")]
pub struct Resharding {
    plan: ModelPlan,
    has_terms: bool,
}

#[pymethods]
impl Resharding {
    #[new]
    fn new(moves: Vec<MoveFields>, rank: u64) -> Result<Self> {
        let mut all = Vec::new();
        let mut has_terms = false;
        for (name, dtype, shape, from, to) in moves {
            let tensor = Description::new(dtype_named(&dtype)?, &shape)?;
            let [from, to] = [sharding_of(from)?, sharding_of(to)?];
            let mut placements = from.placements().iter().chain(to.placements());
            has_terms |= placements.any(|placement| matches!(placement, Placement::Partial(_)));
            all.push(Move::new(name, tensor, from, to));
        }
        Ok(Self {
            plan: ModelPlan::new(&all, rank)?,
            has_terms,
        })
    }

    fn targets(&self) -> Vec<u64> {
        self.plan.targets().collect()
    }

    fn sources(&self) -> Vec<u64> {
        self.plan.sources().collect()
    }

    /// The regions for `target`, or their patches against those of `base`. No receiver keeps the terms
    /// of a partial placement, so a plan that has one sends the regions anyway.
    fn cut(
        &self,
        py: Python<'_>,
        shards: &Shards,
        base: Option<&Shards>,
        target: u64,
    ) -> Result<Update> {
        let message = py.detach(|| {
            let regions = self.plan.cut(&shards.0, target)?;
            match base.filter(|_| !self.has_terms) {
                Some(base) => patch::diff(&self.plan.cut(&base.0, target)?.into(), &regions.into()),
                None => Ok(regions),
            }
        })?;
        Ok(Update(message))
    }

    /// Writes what each source has sent to the shards.
    fn receive(
        &self,
        py: Python<'_>,
        shards: Views<'_>,
        updates: BTreeMap<u64, PyRef<'_, Update>>,
    ) -> Result<()> {
        let mut targets = Targets::of(shards)?;
        let updates: BTreeMap<u64, Message> = updates
            .iter()
            .map(|(&source, update)| (source, update.0.clone()))
            .collect();
        Ok(py.detach(|| match targets.staging()? {
            None => self.write(targets.on_host(), &updates),
            Some(_) => self.write_through_host(&mut targets, &updates),
        })?)
    }
}

impl Resharding {
    fn write(
        &self,
        shards: &mut Scope<Lent<'_>>,
        updates: &BTreeMap<u64, Message>,
    ) -> varwire::Result<()> {
        // Terms are added up as they are written, so they cannot be checked first.
        if !self.has_terms {
            patch::check_regions(&self.plan, shards, updates)?.commit(shards);
            return Ok(());
        }
        let mut receiver = self.plan.receiver(shards)?;
        for (&source, message) in updates {
            receiver.accept(source, message)?;
        }
        receiver.finish()
    }

    /// Regions have strides, which staging lacks. So the shards are copied to the host and back.
    fn write_through_host(
        &self,
        targets: &mut Targets,
        updates: &BTreeMap<u64, Message>,
    ) -> varwire::Result<()> {
        let mut copies = Scope::new();
        for (name, shard) in targets.on_gpus.iter() {
            copies.insert(name, download(shard.clone())?);
        }
        for (name, shard) in targets.on_host().iter() {
            let values = shard.storage().packed()?;
            copies.insert(name, Variable::new(shard.description().clone(), values)?);
        }
        self.write(&mut copies.lend()?, updates)?;

        let mut result = Checkpoint::new(Envelope::default());
        for (name, shard) in copies.iter() {
            result.push(Tensor::new(name, shard.clone()))?;
        }
        targets.fill_from(&result)
    }
}

/// What a rank has to send, on the host.
#[pyclass(frozen, module = "varwire._varwire")]
pub struct Shards(Scope<Strided>);

#[pymethods]
impl Shards {
    #[new]
    fn new(py: Python<'_>, views: Views<'_>) -> Result<Self> {
        let shards = message_of(Envelope::default(), views)?;
        Ok(Self(py.detach(|| map(shards, on_host))?.into()))
    }
}
