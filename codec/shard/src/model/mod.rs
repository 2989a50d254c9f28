//! One rank's part in resharding all the tensors of a model.

mod receiver;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use varwire_core::{
    Description, Error, ErrorKind, Message, Name, Readable, Result, Scope, Sharding, Variable,
};

use crate::{Plan, Selection};
pub use receiver::ModelReceiver;

/// One tensor of a model, and how it is sharded before and after.
#[derive(Clone, Debug)]
pub struct Move {
    name: Name,
    tensor: Description,
    from: Sharding,
    to: Sharding,
}

impl Move {
    /// `tensor` describes the global tensor.
    pub fn new(name: impl Into<Name>, tensor: Description, from: Sharding, to: Sharding) -> Self {
        Self {
            name: name.into(),
            tensor,
            from,
            to,
        }
    }
}

/// One rank's part in resharding a whole model, with one message for each pair of ranks.
///
/// Each rank makes its own plan from the same moves, in any order. It [`cut`](Self::cut)s a message
/// for each of its [`targets`](Self::targets), and gives the message of each of its
/// [`sources`](Self::sources) to its [`receiver`](Self::receiver). A rank that keeps some of its
/// values is among its own targets and sources. Replicas share the sending by the tensors' sizes.
///
/// ```
/// use varwire_core::{Mesh, Placement, Scope, Sharding, Variable};
/// use varwire_shard::{ModelPlan, Move, shard};
///
/// let weights = Variable::dense(&[2, 2], vec![1f32, 2.0, 3.0, 4.0])?;
/// let trainers = Sharding::new(Mesh::new(&[2], vec![0, 1], ["tp"])?, &[Placement::shard(0)])?;
/// let servers = Sharding::new(Mesh::new(&[2], vec![2, 3], ["tp"])?, &[Placement::shard(1)])?;
/// let moves = [Move::new("w", weights.description().clone(), trainers.clone(), servers)];
///
/// let mut column = [0f32; 2];
/// let mut live = Scope::from_iter([("w", Variable::lent(&[2, 1], &mut column)?)]);
/// let plan = ModelPlan::new(&moves, 3)?;
/// let mut receiver = plan.receiver(&mut live)?;
/// for source in plan.sources() {
///     // Each trainer does this, and sends the message.
///     let own = Scope::from_iter([("w", shard(&weights, &trainers, source)?)]);
///     let message = ModelPlan::new(&moves, source)?.cut(&own, 3)?;
///
///     receiver.accept(source, &message)?;
/// }
/// receiver.finish()?;
/// assert_eq!(column, [2.0, 4.0]);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct ModelPlan {
    /// The tensors that this rank holds before or after, ordered by name.
    tensors: Vec<(Name, Plan)>,
    /// For each rank, the indices of the tensors that go to it, and of those that come from it.
    outgoing: BTreeMap<u64, Vec<usize>>,
    incoming: BTreeMap<u64, Vec<usize>>,
}

/// What one source sends of one tensor.
#[doc(hidden)]
#[derive(Debug)]
pub struct Region<'a> {
    pub name: &'a Name,
    pub description: Description,
    /// The new shard, and where the region lies in it.
    pub shard: &'a Description,
    pub selection: Selection,
    /// Whether the region is a term that has to be reduced with others.
    pub is_term: bool,
    tensor: usize,
}

impl ModelPlan {
    /// The plan of `rank`. It leaves out the tensors whose meshes both lack that rank.
    ///
    /// # Errors
    /// Fails if a name is repeated, and otherwise as [`Plan::new`] does.
    pub fn new(moves: &[Move], rank: u64) -> Result<Self> {
        let mut by_name: Vec<&Move> = moves.iter().collect();
        by_name.sort_by_key(|entry| &entry.name);
        if let Some(pair) = by_name.windows(2).find(|pair| pair[0].name == pair[1].name) {
            return Err(Error::from(ErrorKind::RepeatedName).in_variable(&pair[0].name));
        }

        // Tensors of about the same size get consecutive turns, and so different replicas.
        let mut by_size = by_name;
        by_size.sort_by_key(|entry| Reverse(entry.tensor.byte_len()));
        let mut tensors = Vec::new();
        for (
            turn,
            Move {
                name,
                tensor,
                from,
                to,
            },
        ) in (0..).zip(by_size)
        {
            if from.mesh().position(rank).is_some() || to.mesh().position(rank).is_some() {
                let plan = Plan::in_turn(tensor, from, to, rank, turn);
                tensors.push((name.clone(), plan.map_err(|error| error.in_variable(name))?));
            }
        }
        tensors.sort_by(|(a, _), (b, _)| a.cmp(b));

        let mut outgoing = BTreeMap::<u64, Vec<usize>>::new();
        let mut incoming = BTreeMap::<u64, Vec<usize>>::new();
        for (index, (_, plan)) in tensors.iter().enumerate() {
            for transfer in plan.sends().chain(plan.kept()) {
                outgoing.entry(transfer.target()).or_default().push(index);
            }
            for transfer in plan.receives().chain(plan.kept()) {
                incoming.entry(transfer.source()).or_default().push(index);
            }
        }
        Ok(Self {
            tensors,
            outgoing,
            incoming,
        })
    }

    /// The ranks that this one sends a message to, in order.
    pub fn targets(&self) -> impl ExactSizeIterator<Item = u64> {
        self.outgoing.keys().copied()
    }

    /// The ranks that this one gets a message from, in order.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = u64> {
        self.incoming.keys().copied()
    }

    /// The shards that this rank holds afterwards, ordered by name.
    pub fn new_shards(&self) -> impl Iterator<Item = (&Name, &Description)> {
        let tensors = self.tensors.iter();
        tensors.filter_map(|(name, plan)| Some((name, plan.new_shard.as_ref()?)))
    }

    /// The message for `target`, which has a plain tensor for each region that goes there. `shards`
    /// are this rank's, as dist tensors or as plain ones of the same shapes.
    ///
    /// # Errors
    /// Fails if this rank sends nothing to `target`, if a shard is missing or is not the planned one,
    /// or if memory runs out.
    pub fn cut(&self, shards: &Scope<impl Readable>, target: u64) -> Result<Message> {
        let indices = self
            .outgoing
            .get(&target)
            .ok_or(ErrorKind::UnexpectedRank(target))?;
        let mut message = Message::new("");
        for &index in indices {
            let (name, plan) = &self.tensors[index];
            let region = cut_region(plan, shards.get(name)?, target);
            message.push(name, region.map_err(|error| error.in_variable(name))?)?;
        }
        Ok(message)
    }

    /// The regions that come from `source`, ordered by name.
    #[doc(hidden)]
    pub fn regions_from(&self, source: u64) -> Result<Vec<Region<'_>>> {
        let indices = self
            .incoming
            .get(&source)
            .ok_or(ErrorKind::UnexpectedRank(source))?;
        let mut regions = Vec::new();
        for &tensor in indices {
            let (name, plan) = &self.tensors[tensor];
            let shard = plan.new_shard.as_ref().expect("it receives a part of it");
            let selection = plan.transfer_from(source).in_target(shard);
            let selection = selection.map_err(|error| error.in_variable(name))?;
            regions.push(Region {
                name,
                description: Description::new(shard.dtype(), selection.shape())?,
                shard,
                selection,
                is_term: plan.route.from.terms.count() > 1,
                tensor,
            });
        }
        Ok(regions)
    }
}

/// The variables of `message` that are these regions, in their order.
///
/// # Errors
/// Fails if one is missing, if the message has any other, or if it is an error reply.
pub fn find_regions<'a>(regions: &[Region<'_>], message: &'a Message) -> Result<Vec<&'a Variable>> {
    message.envelope().check_succeeded()?;
    let mut variables = Vec::new();
    for region in regions {
        let missing = || Error::from(ErrorKind::UnknownName).in_variable(region.name);
        variables.push(message.get(region.name).ok_or_else(missing)?);
    }
    check_region_count(message.variables().len(), regions.len())?;
    Ok(variables)
}

fn check_region_count(found: usize, planned: usize) -> Result<()> {
    varwire_core::format::check_count("regions", found as u64, "the plan", planned as u64)
}

fn cut_region(plan: &Plan, shard: &Variable<impl Readable>, target: u64) -> Result<Variable> {
    shard.check_takes(plan.old_shard.as_ref().expect("it sends a part of it"))?;
    plan.transfer_to(target).cut(shard)
}
