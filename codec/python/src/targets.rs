//! The tensors that a call fills in place.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;

use varwire::files::{Checkpoint, Tensor};
use varwire::patch::internal::changes_index;
use varwire::staging::{Cuda, Place, Staging};
use varwire::{Buffer, Description, Lent, Name, Result, Scope, Storage, Variable};

use crate::error::misuse;
use crate::gpu::{OnGpu, staging_for};
use crate::memory::Region;
use crate::view::Views;

/// Lent memory, together with what keeps it alive. Tensors that have the very same memory are tied.
#[derive(Default)]
pub struct Targets {
    /// It must not be moved out, since it borrows the regions.
    on_host: Scope<Lent<'static>>,
    /// By rising address. None overlaps another.
    regions: Vec<Region>,
    pub on_gpus: Scope<OnGpu>,
    /// Where each tensor is that is not empty.
    addresses: BTreeMap<Name, Range<u64>>,
}

/// Contiguous memory that may be written.
pub enum Destination {
    Host(Region),
    Gpu(OnGpu),
}

struct Target {
    name: Name,
    description: Description,
    destination: Destination,
}

impl Targets {
    /// Fails if a tensor cannot be written in place.
    pub fn of(views: Views<'_>) -> Result<Self> {
        let mut targets = Vec::new();
        for (name, view) in views {
            targets.push(Target {
                destination: view.as_target(&name)?,
                description: view.variable.description().clone(),
                name: Name::from(&*name),
            });
        }
        Self::new(targets)
    }

    /// New memory on the host for these tensors, and the region of each.
    pub fn allocate(tensors: &[(Name, Description)]) -> Result<(Self, Vec<Region>)> {
        let mut targets = Vec::new();
        let mut regions = Vec::new();
        let lens: Vec<u64> = tensors
            .iter()
            .map(|(_, tensor)| tensor.byte_len())
            .collect();
        for ((name, description), buffer) in tensors.iter().zip(Buffer::zeroed_together(&lens)?) {
            let region = Region::owning(buffer)?;
            regions.push(region.clone());
            targets.push(Target {
                name: name.clone(),
                description: description.clone(),
                destination: Destination::Host(region),
            });
        }
        Ok((Self::new(targets)?, regions))
    }

    fn new(mut targets: Vec<Target>) -> Result<Self> {
        // The host and all GPUs share one space of addresses.
        targets.sort_by_key(|target| target.destination.addresses().start);
        let mut all = Self::default();
        let mut previous: Option<&Target> = None;
        for target in &targets {
            if target.destination.addresses().is_empty() {
                all.lend(target)?;
                continue;
            }
            all.addresses
                .insert(target.name.clone(), target.destination.addresses());
            if let Some(previous) = previous
                && target.destination.addresses().start < previous.destination.addresses().end
            {
                all.tie(target, previous)?;
            } else {
                all.lend(target)?;
                previous = Some(target);
            }
        }
        Ok(all)
    }

    /// `target` must overlap none that has been lent.
    fn lend(&mut self, target: &Target) -> Result<()> {
        let description = target.description.clone();
        match &target.destination {
            Destination::Host(region) => {
                // SAFETY: a destination is writable, this one overlaps no other, and `regions` keeps
                // its bytes as long as the scope.
                #[allow(unsafe_code)]
                let bytes = unsafe { region.bytes_mut() };
                if !bytes.is_empty() {
                    self.regions.push(region.clone());
                }
                self.on_host
                    .insert(&target.name, Variable::new(description, Lent::new(bytes))?);
            }
            Destination::Gpu(values) => {
                self.on_gpus
                    .insert(&target.name, Variable::new(description, values.clone())?);
            }
        }
        Ok(())
    }

    fn tie(&mut self, target: &Target, owner: &Target) -> Result<()> {
        if target.destination.addresses() != owner.destination.addresses()
            || target.description != owner.description
        {
            let reason = "it overlaps another tensor without being the same, so it cannot be filled in place";
            return Err(misuse(&target.name, reason));
        }
        match target.destination {
            Destination::Host(_) => self.on_host.tie(&target.name, &owner.name),
            Destination::Gpu(_) => self.on_gpus.tie(&target.name, &owner.name),
        }
    }

    /// Whether `views` are these very tensors. A framework can move a tensor, and free its old memory.
    pub fn are_at(&self, views: &Views<'_>) -> Result<bool> {
        let mut addresses = BTreeMap::new();
        for (name, view) in views {
            addresses.insert(Name::from(&**name), view.as_target(name)?.addresses());
        }
        addresses.retain(|_, range| !range.is_empty());
        Ok(addresses == self.addresses)
    }

    pub fn on_host(&mut self) -> &mut Scope<Lent<'static>> {
        &mut self.on_host
    }

    /// It is `None` if all are on the host.
    pub fn staging(&self) -> Result<Option<Staging<Cuda>>> {
        let places: Vec<Place> = self
            .on_gpus
            .iter()
            .map(|(_, target)| target.storage().place())
            .collect();
        staging_for(places)
    }

    fn names(&self) -> impl Iterator<Item = &Name> {
        let on_host = self.on_host.iter().map(|(name, _)| name);
        on_host.chain(self.on_gpus.iter().map(|(name, _)| name))
    }

    pub fn description(&self, name: &str) -> Result<&Description> {
        match self.on_gpus.get(name) {
            Ok(target) => Ok(target),
            Err(_) => Ok(self.on_host.get(name)?),
        }
    }

    pub fn owner(&self, name: &str) -> Result<&Name> {
        self.on_gpus
            .owner(name)
            .or_else(|_| self.on_host.owner(name))
    }

    /// The names that share their memory with another.
    pub fn tied_names(&self) -> Result<HashSet<Name>> {
        let mut tied = HashSet::new();
        for name in self.names() {
            let owner = self.owner(name)?;
            if owner != name {
                tied.extend([name.clone(), owner.clone()]);
            }
        }
        Ok(tied)
    }

    /// Fails unless values that are described so can be written to the target `name`.
    pub fn check_takes(&self, name: &str, incoming: &Description) -> Result<()> {
        let outcome = self.description(name)?.check_takes(incoming);
        outcome.map_err(|error| error.in_variable(name))?;
        self.check_keeps_index(name, incoming)
    }

    /// The framework keeps a tensor's LoD or row ids, so they cannot change.
    pub fn check_keeps_index(&self, name: &str, incoming: &Description) -> Result<()> {
        if self
            .description(name)
            .is_ok_and(|target| changes_index(target, incoming))
        {
            return Err(misuse(
                name,
                "its LoD or row ids differ, and cannot be changed in place",
            ));
        }
        Ok(())
    }

    /// The names whose memory none of `given` stands for.
    pub fn missing_from<'a>(&self, given: impl Iterator<Item = &'a Name>) -> Vec<Name> {
        let filled: HashSet<&Name> = given.filter_map(|name| self.owner(name).ok()).collect();
        let is_missing = |name: &&Name| !self.owner(name).is_ok_and(|owner| filled.contains(owner));
        self.names().filter(is_missing).cloned().collect()
    }

    /// Fills those that `checkpoint` has a tensor for, each of which has passed
    /// [`check_takes`](Self::check_takes).
    pub fn fill_from(&mut self, checkpoint: &Checkpoint) -> Result<()> {
        let staging = self.staging()?;
        let missing = self.missing_from(checkpoint.tensors().iter().map(Tensor::name));
        let mut on_host = self.on_host.lend()?;
        let mut on_gpus = self.on_gpus.clone();
        for name in missing {
            on_host.remove(&name);
            on_gpus.remove(&name);
        }

        if let Some(staging) = staging {
            // Tied names on the host must be known to agree before a GPU is written.
            checkpoint.sources_for(&on_host)?;
            staging.load_into(checkpoint, &on_gpus)?;
        }
        checkpoint.load_into(&mut on_host)
    }

    /// The memory of the target `name`, if it has any and that is on the host.
    pub fn region_of(&self, name: &str) -> Option<Region> {
        let bytes = self.on_host.get(name).ok()?.bytes();
        self.region_at(bytes.as_ptr_range())
            .filter(|_| !bytes.is_empty())
    }

    /// The part of a target on the host that has these addresses.
    pub fn region_at(&self, bytes: Range<*const u8>) -> Option<Region> {
        let index = self
            .regions
            .partition_point(|region| region.range().end <= bytes.start.addr());
        self.regions.get(index)?.part(bytes)
    }
}

impl Destination {
    fn addresses(&self) -> Range<u64> {
        match self {
            Destination::Host(region) => region.range().start as u64..region.range().end as u64,
            Destination::Gpu(values) => values.address()..values.address() + values.byte_len(),
        }
    }
}
