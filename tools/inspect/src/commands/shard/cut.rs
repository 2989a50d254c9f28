//! Decides how each variable of a message is spread over the mesh, and makes each rank's shard.

use anyhow::{Result, ensure};
use varwire::{Message, Placement, Sharding, Variable};

use crate::notice::notice;
use crate::origin;
use crate::text::{abridged, escape};

/// A message that is ready to be sharded.
pub struct Cut {
    message: Message,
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
    /// Fits `sharding` to each variable, and tells the user of those that it does not suit.
    pub fn new(mut message: Message, sharding: &Sharding) -> Result<Self> {
        let mut spreads = Vec::new();
        let mut names_lacking_a_dim = Vec::new();
        let mut whole_names = Vec::new();
        for (name, variable) in message.variables() {
            ensure!(
                variable.dist().is_none(),
                "variable {name:?} is a shard already; assemble it first"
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

        origin::stamp(&mut message);
        Ok(Self { message, spreads })
    }

    /// The message that `rank` gets.
    pub fn shard(&self, rank: u64) -> varwire::Result<Message> {
        debug_assert_eq!(self.spreads.len(), self.message.variables().len());
        let mut message = Message::from(self.message.envelope().clone());
        for ((name, variable), spread) in self.message.variables().iter().zip(&self.spreads) {
            let shard = match spread {
                Spread::Sharded(sharding) => varwire::shard::shard(variable, sharding, rank)
                    .map_err(|error| error.in_variable(name))?,
                Spread::Whole => variable.clone(),
            };
            message.push(name, shard)?;
        }
        Ok(message)
    }
}

/// `sharding`, but replicating along each axis that would cut a dim which `variable` lacks.
fn fit(sharding: &Sharding, variable: &Variable) -> varwire::Result<Sharding> {
    let dim_count = variable.shape().len();
    let mut placements = sharding.placements().to_vec();
    for placement in &mut placements {
        if let Placement::Shard { dim, .. } = *placement
            && dim as usize >= dim_count
        {
            *placement = Placement::Replicate;
        }
    }

    let fitted = Sharding::new(sharding.mesh().clone(), &placements)?;
    Ok(fitted.with_split_rule(sharding.split_rule()))
}
