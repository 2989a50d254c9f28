//! Broadcasts, plain and fused. Each place has one scope, at the same index.
#![allow(missing_docs, reason = "each name says what is tested")]

use varwire::staging::{Device, Fused, Options, Place, Staging, Target, Values};
use varwire::{Message, Result, Scope, Storage, Variable};

use crate::assert_fails;
use crate::fixtures::{FIRST, places, sample, staging, tensor, upload};

pub fn every_target_gets_the_variable<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let places = places(devices);
    let first_device = 0;
    let host = places.len() - 1;
    for (name, variable) in sample()?.variables() {
        for source in [first_device, host] {
            check_broadcast(&staging, &places, source, name, variable)?;
        }
    }
    Ok(())
}

/// Broadcasts from `places[source]` to every place twice: under `name`, and under another name.
fn check_broadcast<D: Device>(
    staging: &Staging<D>,
    places: &[Place],
    source: usize,
    name: &str,
    variable: &Variable,
) -> Result<()> {
    let mut scopes = vec![Scope::default(); places.len()];
    let placed = staging.upload(variable, places[source])?;
    let source_address = placed.storage().address();
    scopes[source].insert(name, placed);
    let mut targets = Vec::new();
    for target_name in [name, "copy"] {
        for (index, &place) in places.iter().enumerate() {
            targets.push(Target::new(place, index, target_name));
        }
    }

    let copies = staging.broadcast(&mut scopes, source, name, &targets)?;

    let (same_name, renamed) = copies.split_at(places.len());
    for (target_name, copies) in [(name, same_name), ("copy", renamed)] {
        for (index, copy) in copies.iter().enumerate() {
            copy.wait()?;
            assert!(copy.is_ready()?);
            assert_eq!(copy.place(), places[index]);
            let stored = scopes[index].get(target_name)?;
            assert_eq!(copy.address(), stored.storage().address());
            assert!(staging.download(stored)? == *variable, "{name} differs");
        }
    }

    let is_skipped = same_name[source].address() == source_address;
    assert!(is_skipped, "the source is not copied to itself");
    let host = places.len() - 1;
    let is_shared = same_name[host].address() == renamed[host].address();
    assert!(is_shared, "targets on the host share their bytes");
    if variable.byte_len() > 0 {
        assert_ne!(same_name[0].address(), renamed[0].address());
    }
    Ok(())
}

pub fn a_bad_broadcast_changes_nothing<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let mut scopes = [Scope::default(), Scope::default()];
    scopes[0].insert("w", staging.upload(&tensor(&[3], 0)?, Place::Host)?);
    let good = Target::new(FIRST, 1, "w");
    let absent_device = Place::Device(99);

    let targets = [good.clone()];
    let result = staging.broadcast(&mut scopes, 0, "absent", &targets);
    assert_fails!(result, UnknownName);

    let targets = [good.clone(), Target::new(absent_device, 1, "v")];
    let result = staging.broadcast(&mut scopes, 0, "w", &targets);
    assert_fails!(result, UnknownDevice(99));

    let absent_scope = 2;
    let targets = [good, Target::new(Place::Host, absent_scope, "v")];
    let result = staging.broadcast(&mut scopes, 0, "w", &targets);
    assert_fails!(result, Misuse(_));

    let result = staging.fuse(&scopes[0], &["w", "absent"], FIRST);
    assert_fails!(result, UnknownName);
    let result = staging.fuse(&scopes[0], &["w", "w"], FIRST);
    assert_fails!(result, RepeatedName);

    let fused = staging.fuse(&scopes[0], &["w"], Place::Host)?;
    let result = staging.broadcast_fused(&mut scopes, &fused, &[(FIRST, 1), (absent_device, 1)]);
    assert_fails!(result, UnknownDevice(99));

    assert_eq!(scopes[1].iter().count(), 0);
    Ok(())
}

pub fn fused_variables_arrive_aligned_in_one_buffer<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let places = places(devices);
    let sent = sample()?;
    let names: Vec<_> = sent.variables().iter().map(|(name, _)| name).collect();
    let targets: Vec<_> = places.iter().copied().zip(0..).collect();

    for (source_places, fused_place) in [
        (vec![Place::Host], FIRST),
        (places.clone(), FIRST),
        (places.clone(), Place::Host),
    ] {
        let mut source = Scope::default();
        source.store(upload(&staging, &sent, &source_places)?)?;
        let mut scopes = vec![Scope::default(); places.len()];

        let fused = staging.fuse(&source, &names, fused_place)?;
        let copies = staging.broadcast_fused(&mut scopes, &fused, &targets)?;

        for (copy, scope) in copies.iter().zip(&scopes) {
            let is_the_same_buffer = copy.values().address() == fused.values().address();
            assert_eq!(is_the_same_buffer, copy.values().place() == fused_place);
            check_fused_scope(&staging, scope, copy, &sent)?;
        }
    }
    Ok(())
}

/// Without NCCL, or with one device, this takes the usual path.
pub fn a_fused_broadcast_may_go_through_nccl<D: Device>(devices: &[D]) -> Result<()> {
    let staging = Staging::with_options(devices.to_vec(), Options::default().with_nccl(true))?;
    let last = Place::Device(devices[devices.len() - 1].ordinal());
    let mut places = places(devices);
    places.push(FIRST);
    let targets: Vec<_> = places.iter().copied().zip(0..).collect();

    // The second is too long for one call to NCCL.
    for (element_count, fused_place) in [(5, FIRST), (9 << 20, last)] {
        let sent = Message::new("m").with("w", tensor(&[element_count], 3)?)?;
        let mut source = Scope::default();
        source.store(upload(&staging, &sent, &[Place::Host])?)?;
        let mut scopes = vec![Scope::default(); places.len()];

        let fused = staging.fuse(&source, &["w"], fused_place)?;
        let copies = staging.broadcast_fused(&mut scopes, &fused, &targets)?;
        drop(fused);

        for ((copy, scope), place) in copies.iter().zip(&scopes).zip(&places) {
            assert_eq!(copy.values().place(), *place);
            check_fused_scope(&staging, scope, copy, &sent)?;
        }
    }
    Ok(())
}

/// Checks that `scope` has the variables of `sent`, each aligned within the buffer of `fused`.
fn check_fused_scope<D: Device>(
    staging: &Staging<D>,
    scope: &Scope<Values<D>>,
    fused: &Fused<D>,
    sent: &Message,
) -> Result<()> {
    let buffer = fused.values();
    for (name, expected) in sent.variables() {
        let stored = scope.get(name)?;
        assert!(staging.download(stored)? == *expected, "{name} differs");
        if stored.byte_len() > 0 {
            let offset = stored.storage().address() - buffer.address();
            assert_eq!(offset % 256, 0);
            assert!(offset + stored.byte_len() <= buffer.byte_len());
        }
    }
    Ok(())
}
