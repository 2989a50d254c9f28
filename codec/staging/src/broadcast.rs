//! One variable to many places.

use varwire_core::{ErrorKind, Name, Result, Scope, Variable};

use crate::{Device, Place, Staging, Values};

/// Where a broadcast puts a variable.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target {
    place: Place,
    scope: usize,
    name: Name,
}

impl Target {
    /// At `place`, under `name` in the scope at this position among the broadcast's scopes.
    pub fn new(place: Place, scope: usize, name: impl Into<Name>) -> Self {
        Self {
            place,
            scope,
            name: name.into(),
        }
    }
}

impl<D: Device> Staging<D> {
    /// Gives each target the variable `name` of `scopes[source]`, description and all. Returns each
    /// target's values, which tell when its copy is complete.
    ///
    /// Copies start when the source is ready. A target that is the source itself is skipped. Host
    /// targets share one buffer, which this call waits for. Devices are filled by at most one upload,
    /// and then from each other. An error changes no scope, and a missing source, scope or device is
    /// found before anything is copied.
    ///
    /// ```
    /// use varwire_core::{Scope, Variable};
    /// use varwire_staging::{Host, Place, Staging, Target};
    ///
    /// let staging = Staging::new(vec![Host::new(0), Host::new(1)])?;
    /// let mut scopes = [Scope::default(), Scope::default()];
    /// scopes[0].insert("w", staging.upload(&Variable::dense(&[1], vec![7i32])?, Place::Device(0))?);
    ///
    /// let targets = [0, 1].map(|at| Target::new(Place::Device(at), at as usize, "w"));
    /// for copy in staging.broadcast(&mut scopes, 0, "w", &targets)? {
    ///     copy.wait()?;
    /// }
    /// assert_eq!(scopes[1].get("w")?.storage().place(), Place::Device(1));
    /// # Ok::<(), varwire_core::Error>(())
    /// ```
    pub fn broadcast(
        &self,
        scopes: &mut [Scope<Values<D>>],
        source: usize,
        name: &str,
        targets: &[Target],
    ) -> Result<Vec<Values<D>>> {
        check_scopes(
            scopes.len(),
            targets.iter().map(|target| target.scope).chain([source]),
        )?;
        let (description, values) = scopes[source].get(name)?.clone().into_parts();
        let own = Target::new(values.place(), source, name);
        let copies = self.spread(
            &values,
            targets
                .iter()
                .map(|target| (*target != own).then_some(target.place)),
        )?;
        for (target, copy) in targets.iter().zip(&copies) {
            scopes[target.scope].insert(
                &target.name,
                Variable::new(description.clone(), copy.clone())?,
            );
        }
        Ok(copies)
    }

    /// A copy of `values` at each place, and `values` themselves where there is none.
    pub(crate) fn spread(
        &self,
        values: &Values<D>,
        places: impl Iterator<Item = Option<Place>> + Clone,
    ) -> Result<Vec<Values<D>>> {
        places
            .clone()
            .flatten()
            .chain([values.place()])
            .try_for_each(|place| self.check(place))?;
        let (mut copies, mut origin) = (Vec::new(), values.clone());
        for place in places.clone() {
            copies.push(match place {
                Some(place) if place != Place::Host => self.pack(&[(0, &origin)], place)?,
                _ => values.clone(),
            });
            if origin.place() == Place::Host {
                origin = copies[copies.len() - 1].clone();
            }
        }
        // Last, so that the devices are busy while this waits.
        if places.clone().any(|place| place == Some(Place::Host)) {
            let shared = self.pack(&[(0, values)], Place::Host)?;
            copies
                .iter_mut()
                .zip(places)
                .filter(|(_, place)| *place == Some(Place::Host))
                .for_each(|(copy, _)| *copy = shared.clone());
        }
        Ok(copies)
    }
}

pub(crate) fn check_scopes(count: usize, mut positions: impl Iterator<Item = usize>) -> Result<()> {
    match positions.all(|position| position < count) {
        true => Ok(()),
        false => Err(ErrorKind::Misuse("a broadcast names a scope that it was not given").into()),
    }
}
