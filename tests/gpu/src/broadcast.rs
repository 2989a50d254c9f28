//! Broadcasts, plain and fused.
#![allow(missing_docs, reason = "each name says what is tested")]

use varwire::staging::{Device, Place, Target};
use varwire::{Result, Scope, Storage};

use crate::{places, refused, sample, staging, tensor, upload};

pub fn every_target_gets_the_variable<D: Device>(devices: &[D]) -> Result<()> {
    let (staging, places) = (staging(devices, 2)?, places(devices));
    for (name, variable) in sample()?.variables() {
        for source in [0, devices.len()] {
            let mut scopes = vec![Scope::default(); places.len()];
            scopes[source].insert(name, staging.upload(variable, places[source])?);
            let address = scopes[source].get(name)?.storage().address();
            let wanted = Vec::from_iter(
                [name.as_str(), "copy"]
                    .into_iter()
                    .flat_map(|name| (0..places.len()).map(move |at| (at, name))),
            );
            let targets = Vec::from_iter(
                wanted
                    .iter()
                    .map(|&(at, name)| Target::new(places[at], at, name)),
            );
            let copies = staging.broadcast(&mut scopes, source, name, &targets)?;
            for (&(at, name), copy) in wanted.iter().zip(&copies) {
                copy.wait()?;
                assert!(
                    copy.is_ready()?
                        && copy.place() == places[at]
                        && copy.address() == scopes[at].get(name)?.storage().address()
                );
                assert!(
                    staging.download(scopes[at].get(name)?)? == *variable,
                    "{name} differs"
                );
            }
            assert_eq!(copies[source].address(), address, "the source is skipped");
            assert_eq!(
                copies[devices.len()].address(),
                copies[copies.len() - 1].address(),
                "host targets share their bytes"
            );
            assert!(
                variable.byte_len() == 0 || copies[0].address() != copies[places.len()].address()
            );
        }
    }
    Ok(())
}

pub fn a_bad_broadcast_changes_nothing<D: Device>(devices: &[D]) -> Result<()> {
    let (staging, mut scopes) = (staging(devices, 2)?, [Scope::default(), Scope::default()]);
    scopes[0].insert("w", staging.upload(&tensor(&[3], 0)?, Place::Host)?);
    let good = Target::new(Place::Device(0), 1, "w");
    refused!(
        staging.broadcast(&mut scopes, 0, "absent", std::slice::from_ref(&good)),
        UnknownName
    );
    refused!(
        staging.broadcast(
            &mut scopes,
            0,
            "w",
            &[good.clone(), Target::new(Place::Device(99), 1, "v")]
        ),
        UnknownDevice(99)
    );
    refused!(
        staging.broadcast(
            &mut scopes,
            0,
            "w",
            &[good, Target::new(Place::Host, 2, "v")]
        ),
        Misuse(_)
    );
    refused!(
        staging.fuse(&scopes[0], &["w", "absent"], Place::Device(0)),
        UnknownName
    );
    refused!(
        staging.fuse(&scopes[0], &["w", "w"], Place::Device(0)),
        RepeatedName
    );
    let fused = staging.fuse(&scopes[0], &["w"], Place::Host)?;
    refused!(
        staging.broadcast_fused(
            &mut scopes,
            &fused,
            &[(Place::Device(0), 1), (Place::Device(99), 1)]
        ),
        UnknownDevice(99)
    );
    assert_eq!(scopes[1].iter().count(), 0);
    Ok(())
}

pub fn fused_variables_arrive_aligned_in_one_buffer<D: Device>(devices: &[D]) -> Result<()> {
    let (staging, places, sent) = (staging(devices, 2)?, places(devices), sample()?);
    let (names, targets) = (
        Vec::from_iter(sent.variables().iter().map(|(name, _)| name)),
        Vec::from_iter(places.iter().copied().zip(0..)),
    );
    for (sources, place) in [
        (&[Place::Host][..], places[0]),
        (&places, places[0]),
        (&places, Place::Host),
    ] {
        let (mut source, mut scopes) = (Scope::default(), vec![Scope::default(); places.len()]);
        source.store(upload(&staging, &sent, sources)?)?;
        let fused = staging.fuse(&source, &names, place)?;
        for (copy, scope) in staging
            .broadcast_fused(&mut scopes, &fused, &targets)?
            .iter()
            .zip(&scopes)
        {
            let whole = copy.values();
            assert_eq!(
                whole.address() == fused.values().address(),
                whole.place() == place
            );
            for (name, expected) in sent.variables() {
                let found = scope.get(name)?;
                assert!(staging.download(found)? == *expected, "{name} differs");
                if found.byte_len() > 0 {
                    let offset = found.storage().address() - whole.address();
                    assert!(offset % 256 == 0 && offset + found.byte_len() <= whole.byte_len());
                }
            }
        }
    }
    Ok(())
}
