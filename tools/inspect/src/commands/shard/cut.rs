//! Decides how each variable of a message is spread over the mesh, and makes each rank's shard.

use anyhow::{Result, ensure};
use varwire::files::internal::{Sink, abridged, escape};
use varwire::files::{Checkpoint, Progress};
use varwire::shard::Cutter;
use varwire::{Description, Name, Placement, Sharding};

use super::rules::Rules;
use crate::notice::notice;
use crate::origin;

/// A message that is ready to be sharded.
pub struct Cut {
    message: Checkpoint,
    variables: Vec<(Name, Description)>,
    /// One for each variable, in order.
    spreads: Vec<Spread>,
}

/// What the ranks get of one variable.
enum Spread {
    Sharded(Sharding),
    /// Every rank gets the variable as it is, since LoD and row ids cannot be sharded.
    Whole,
}

impl Cut {
    /// Fits its sharding to each variable, and tells the user of those that it does not suit.
    pub fn new(message: Checkpoint, rules: &Rules) -> Result<Self> {
        let variables = message.descriptions()?;
        let mut spreads = Vec::new();
        let mut names_lacking_a_dim = Vec::new();
        let mut whole_names = Vec::new();
        for (name, variable) in &variables {
            let sharding = rules.sharding_of(name);
            ensure!(
                variable.dist().is_none(),
                "variable {name:?} is a shard already; assemble it first, or reshard its folder"
            );
            ensure!(
                variable.patch().is_none(),
                "variable {name:?} is a patch; shard both versions, and make a delta of each rank's file"
            );
            if variable.is_plain() {
                let fitted = fit(sharding, variable)?;
                if fitted != *sharding {
                    names_lacking_a_dim.push(escape(name));
                }
                spreads.push(Spread::Sharded(fitted));
            } else {
                whole_names.push(escape(name));
                spreads.push(Spread::Whole);
            }
        }

        if !names_lacking_a_dim.is_empty() {
            notice(format_args!(
                "replicated {} along the axes whose sharded dim is lacking",
                abridged(names_lacking_a_dim.iter())
            ));
        }
        if !whole_names.is_empty() {
            notice(format_args!(
                "replicated {} whole, since LoD and row ids cannot be sharded",
                abridged(whole_names.iter())
            ));
        }

        Ok(Self {
            message,
            variables,
            spreads,
        })
    }

    pub fn byte_len(&self) -> u64 {
        self.message.byte_len()
    }

    /// Gives the message the checksums for its shards to carry, unless it has them. They go in the
    /// header, so they take a pass of their own over the values.
    pub fn stamp(&mut self) -> Result<()> {
        if !origin::is_stamped(self.message.envelope()) {
            origin::stamp(&mut self.message)?;
        }
        Ok(())
    }

    /// Writes the message of each of `ranks` to its sink, in one pass over the values.
    pub fn write(&self, ranks: &[u64], sinks: &mut [Sink], progress: &Progress) -> Result<()> {
        for (&rank, sink) in ranks.iter().zip(&mut *sinks) {
            let mut variables = Vec::new();
            for (position, (name, _)) in self.variables.iter().enumerate() {
                variables.push((name.clone(), self.description_for(position, rank)?));
            }
            // A file of frames has room for any number of messages.
            let _ = sink.start_message(self.message.envelope(), &variables)?;
        }

        for position in 0..self.variables.len() {
            self.write_variable(position, ranks, sinks, progress)?;
        }
        for sink in sinks {
            sink.end_message()?;
        }
        Ok(())
    }

    fn write_variable(
        &self,
        position: usize,
        ranks: &[u64],
        sinks: &mut [Sink],
        progress: &Progress,
    ) -> Result<()> {
        let tensor = &self.message.tensors()[position];
        let mut cutters = Vec::new();
        if let Spread::Sharded(_) = self.spreads[position] {
            for &rank in ranks {
                let cutter = Cutter::new(&self.description_for(position, rank)?);
                cutters.push(cutter.map_err(|error| error.in_variable(tensor.name()))?);
            }
        }

        for window in tensor.windows() {
            let window = window?;
            for (index, sink) in sinks.iter_mut().enumerate() {
                match cutters.get(index) {
                    Some(cutter) => {
                        sink.write_values(position, &cutter.cut(window.start, &window.values)?)?
                    }
                    None => sink.write_values(position, &window.values)?,
                }
            }
            progress(window.values.len() as u64)?;
        }
        for sink in sinks {
            sink.end_variable(position)?;
        }
        Ok(())
    }

    /// What `rank` gets of the variable at `position`.
    fn description_for(&self, position: usize, rank: u64) -> varwire::Result<Description> {
        let (name, whole) = &self.variables[position];
        match &self.spreads[position] {
            Spread::Sharded(sharding) => whole
                .piece(sharding, rank)
                .map_err(|error| error.in_variable(name)),
            Spread::Whole => Ok(whole.clone()),
        }
    }
}

/// `sharding`, but replicating along each axis that would cut a dim which `variable` lacks.
fn fit(sharding: &Sharding, variable: &Description) -> varwire::Result<Sharding> {
    let dim_count = variable.shape().len();
    let mut placements = sharding.placements().to_vec();
    for placement in &mut placements {
        if let Some(dim) = placement.dim()
            && dim as usize >= dim_count
        {
            *placement = Placement::Replicate;
        }
    }

    let fitted = Sharding::new(sharding.mesh().clone(), &placements)?;
    Ok(fitted.with_split_rule(sharding.split_rule()))
}
