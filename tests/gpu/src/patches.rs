//! Patches for tensors on a device. The host's patches and the new values are what is expected.
#![allow(missing_docs, reason = "each name says what is tested")]

use varwire::patch::{self, Outcome};
use varwire::staging::{Device, Place, Staging, Values};
use varwire::{DType, Description, Message, Result, Scope, Variable};

use crate::assert_fails;
use crate::fixtures::{FIRST, download, tensor, upload};
use crate::kernels::{compressing, noise};

/// A tensor of noise, in which `version` has been added to one byte in 997.
pub fn version_of(dtype: DType, len: u64, version: u8) -> Result<Variable> {
    let mut bytes = noise(len)?.bytes().to_vec();
    for byte in bytes.iter_mut().rev().step_by(997) {
        *byte = byte.wrapping_add(version);
    }
    let count = len * 8 / u64::from(dtype.bits());
    Variable::new(Description::new(dtype, &[count])?, bytes.into())
}

/// Every size of word, a tensor of two blocks, one that stays, one that goes whole and an empty one.
fn model(version: u8) -> Result<Message> {
    Message::new("")
        .with("bytes", version_of(DType::F4E2M1, 5002, version)?)?
        .with("empty", tensor(&[0], 0)?)?
        .with("frozen", tensor(&[100], 0)?)?
        .with(
            "halves",
            version_of(DType::BF16, (1 << 20) + 6002, version)?,
        )?
        .with("replaced", tensor(&[100], version.into())?)?
        .with("wide", version_of(DType::F64, 9000, version)?)
}

fn update(from: u8, to: u8) -> Result<Message> {
    patch::diff(&Scope::from(model(from)?), &Scope::from(model(to)?))
}

fn placed<D: Device>(
    staging: &Staging<D>,
    version: u8,
    places: &[Place],
) -> Result<Message<Values<D>>> {
    upload(staging, &model(version)?, places)
}

pub fn a_device_makes_the_patches_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 600_011)?;
    let new = placed(&staging, 200, &[FIRST])?.into();
    for base_place in [FIRST, Place::Host] {
        let made = staging.diff(&placed(&staging, 0, &[base_place])?.into(), &new)?;

        assert!(
            download(&staging, &made)? == update(0, 200)?,
            "the patches differ"
        );
        assert_eq!(made.get("replaced").unwrap().storage().place(), FIRST);
    }
    Ok(())
}

pub fn an_update_is_checked_and_then_stored_in_place<D: Device>(devices: &[D]) -> Result<()> {
    use Outcome::{AlreadyNew, Changed, Unchanged};
    let staging = compressing(devices, 600_011)?;
    let last = Place::Device(devices[devices.len() - 1].ordinal());
    let live = placed(&staging, 0, &[FIRST, last])?;
    let scope = Scope::from(live.clone());

    for (before, outcome) in [(0, Changed), (200, AlreadyNew)] {
        let checked = staging.check(&scope, &update(0, 200)?)?;

        let outcomes: Vec<Outcome> = checked
            .outcomes()
            .iter()
            .map(|(_, outcome)| *outcome)
            .collect();
        assert_eq!(
            outcomes,
            [outcome, Unchanged, Unchanged, outcome, outcome, outcome]
        );
        assert!(
            download(&staging, &live)? == model(before)?,
            "checking wrote"
        );
        checked.commit()?;
        assert!(
            download(&staging, &live)? == model(200)?,
            "the values differ"
        );
    }
    Ok(())
}

pub fn a_wrong_base_or_result_changes_nothing_on_a_device<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 600_011)?;
    let live = placed(&staging, 0, &[FIRST])?;
    let scope = Scope::from(live.clone());

    let mut wrong_base = update(0, 1)?;
    *wrong_base.get_mut("wide").unwrap() = update(2, 1)?.remove("wide").unwrap();
    assert_fails!(staging.check(&scope, &wrong_base), WrongBase { .. });

    // The changes of one patch, under the checksums of another of the same size.
    let mut wrong_result = update(0, 1)?;
    let claimed = wrong_result.get_mut("bytes").unwrap();
    let opposite = update(0, 255)?.remove("bytes").unwrap();
    *claimed = Variable::new(claimed.description().clone(), opposite.storage().clone())?;
    assert_fails!(staging.check(&scope, &wrong_result), Checksum { .. });

    assert!(download(&staging, &live)? == model(0)?, "it was written");
    Ok(())
}

pub fn tensors_at_one_address_are_changed_once<D: Device>(devices: &[D]) -> Result<()> {
    let staging = compressing(devices, 600_011)?;
    let version = |version| version_of(DType::BF16, 5000, version);
    let pair =
        |a, b| Ok::<_, varwire::Error>(Scope::from_iter([("a", version(a)?), ("b", version(b)?)]));
    let shared = staging.upload(&version(0)?, FIRST)?;
    let live = Scope::from_iter([("a", shared.clone()), ("b", shared.clone())]);

    assert_fails!(
        staging.check(&live, &patch::diff(&pair(0, 0)?, &pair(1, 2)?)?),
        TiesDiffer { .. }
    );
    staging
        .check(&live, &patch::diff(&pair(0, 0)?, &pair(1, 1)?)?)?
        .commit()?;

    assert!(
        staging.download(&shared)? == version(1)?,
        "the values differ"
    );
    Ok(())
}
