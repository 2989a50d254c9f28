//! Copies one variable to many places, and stores each copy in a scope: a map from names to
//! variables, of which a trainer usually has one for each device.

use varwire_core::{ErrorKind, Name, Result, Scope, Variable};

use crate::pack::Part;
use crate::{Device, Place, Staging, Values};

/// Where a broadcast puts a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    place: Place,
    /// An index into the scopes of the broadcast.
    scope: usize,
    name: Name,
}

impl Target {
    /// A target whose values go to `place`. The variable is stored under `name`, in the scope that
    /// has the index `scope` among those given to the broadcast.
    pub fn new(place: Place, scope: usize, name: impl Into<Name>) -> Self {
        Self {
            place,
            scope,
            name: name.into(),
        }
    }
}

/// What one target of a broadcast gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Wanted {
    /// The source's own values, without a copy.
    Source,
    /// A copy at this place.
    CopyAt(Place),
}

impl<D: Device> Staging<D> {
    /// Gives each target the variable `name` of `scopes[source]`, with its whole description.
    /// Returns each target's values, which tell when its copy is complete.
    ///
    /// The copies start when the source is ready. A target that is the source itself is skipped.
    /// Targets on the host share one buffer, which this call waits for. Devices are filled by at
    /// most one upload, and then from each other.
    ///
    /// ```
    /// use varwire_core::{Scope, Variable};
    /// use varwire_staging::{Host, Place, Staging, Target};
    ///
    /// let staging = Staging::new(vec![Host::new(0), Host::new(1)])?;
    /// let weights = Variable::dense(&[1], vec![7i32])?;
    /// let mut scopes = [Scope::default(), Scope::default()];
    /// scopes[0].insert("w", staging.upload(&weights, Place::Device(0))?);
    ///
    /// let targets = [
    ///     Target::new(Place::Device(0), 0, "w"),
    ///     Target::new(Place::Device(1), 1, "w"),
    /// ];
    /// for copy in staging.broadcast(&mut scopes, 0, "w", &targets)? {
    ///     copy.wait()?;
    /// }
    /// assert_eq!(scopes[1].get("w")?.storage().place(), Place::Device(1));
    /// # Ok::<(), varwire_core::Error>(())
    /// ```
    ///
    /// # Errors
    /// Fails before anything is copied if the variable, a scope or a device is missing. It also
    /// fails if a device is out of memory or fails, or if no slot comes free in time. An error
    /// changes no scope.
    pub fn broadcast(
        &self,
        scopes: &mut [Scope<Values<D>>],
        source: usize,
        name: &str,
        targets: &[Target],
    ) -> Result<Vec<Values<D>>> {
        check_scope(source, scopes.len())?;
        for target in targets {
            check_scope(target.scope, scopes.len())?;
        }
        let (description, values) = scopes[source].get(name)?.clone().into_parts();

        let source_as_target = Target::new(values.place(), source, name);
        let mut wanted = Vec::with_capacity(targets.len());
        for target in targets {
            if *target == source_as_target {
                wanted.push(Wanted::Source);
            } else {
                wanted.push(Wanted::CopyAt(target.place));
            }
        }
        let copies = self.spread(&values, &wanted)?;

        for (target, copy) in targets.iter().zip(&copies) {
            let variable = Variable::new(description.clone(), copy.clone())?;
            scopes[target.scope].insert(&target.name, variable);
        }
        Ok(copies)
    }

    /// Starts the copies of a broadcast, and returns the values for each entry of `wanted`.
    pub(crate) fn spread(&self, source: &Values<D>, wanted: &[Wanted]) -> Result<Vec<Values<D>>> {
        for entry in wanted {
            if let Wanted::CopyAt(place) = *entry {
                self.check_place(place)?;
            }
        }
        self.check_place(source.place())?;

        // Each entry starts as the source, and is replaced below if it is to be a copy.
        let mut copies = vec![source.clone(); wanted.len()];

        // A source on the host is uploaded only once. The other devices copy from that first one.
        let mut origin = source.clone();
        for (copy, entry) in copies.iter_mut().zip(wanted) {
            if let Wanted::CopyAt(place @ Place::Device(_)) = *entry {
                *copy = self.pack(&[Part::whole(&origin)], place)?;
                if origin.place() == Place::Host {
                    origin = copy.clone();
                }
            }
        }

        // The host comes last, so that the devices are busy while this waits for the download.
        let on_host = Wanted::CopyAt(Place::Host);
        if wanted.contains(&on_host) {
            let shared = self.pack(&[Part::whole(source)], Place::Host)?;
            for (copy, entry) in copies.iter_mut().zip(wanted) {
                if *entry == on_host {
                    *copy = shared.clone();
                }
            }
        }
        Ok(copies)
    }
}

/// Fails unless `index` names one of the `scope_count` scopes of a broadcast.
pub(crate) fn check_scope(index: usize, scope_count: usize) -> Result<()> {
    if index >= scope_count {
        return Err(ErrorKind::Misuse("a broadcast names a scope that it was not given").into());
    }
    Ok(())
}
