//! Files to and from devices. The same calls on the host give the expected bytes and values.
#![allow(missing_docs, reason = "each name says what is tested")]

use std::fs;
use std::time::Duration;

use tempfile::tempdir;
use varwire::files::{self, Checkpoint, ReadOptions, WriteOptions};
use varwire::frame::Compression;
use varwire::staging::{Device, Options, Place, Staging, Values};
use varwire::{Message, Result, Scope};

use crate::assert_fails;
use crate::fixtures::{FIRST, download, places, sample, small_slots, staging, tensor, upload};

/// Plain tensors of 3 MB in all, which is enough for several threads and windows.
fn model(seed: u64) -> Result<Message> {
    Message::new("")
        .with("bias", tensor(&[7], seed)?)?
        .with("embed", tensor(&[601, 1000], seed + 1)?)?
        .with("empty", tensor(&[0], seed)?)?
        .with("head", tensor(&[150, 1000], seed + 2)?)
}

fn compressed(compression: Compression) -> WriteOptions {
    WriteOptions::default()
        .with_compression(compression)
        .with_sync(false)
}

/// Each kind of file, with a message that it holds whole.
fn cases() -> Result<[(&'static str, Message, WriteOptions); 4]> {
    Ok([
        ("kinds.vwf", sample()?, compressed(Compression::None)),
        ("raw.vwf", model(1)?, compressed(Compression::None)),
        ("auto.vwf", model(2)?, compressed(Compression::Auto)),
        (
            "model.safetensors",
            model(3)?,
            compressed(Compression::None),
        ),
    ])
}

/// Slots that cut a window of a file, and slots that hold more than one.
fn stagings<D: Device>(devices: &[D]) -> Result<[Staging<D>; 2]> {
    let with_slots = |count, len| {
        let options = Options::default().with_slot_count(count).with_slot_len(len);
        Staging::with_options(devices.to_vec(), options)
    };
    Ok([with_slots(1, 300_001)?, with_slots(6, 3 << 19)?])
}

pub(crate) fn targets<D: Device>(message: &Message<Values<D>>) -> Scope<Values<D>> {
    message.clone().into()
}

pub fn a_saved_file_has_the_bytes_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    let folder = tempdir()?;
    for staging in stagings(devices)? {
        for (name, message, options) in cases()? {
            let path = folder.path().join(name);
            files::save(&path, &message, &options)?;
            let expected = fs::read(&path)?;
            fs::remove_file(&path)?;

            staging.save(
                &path,
                &upload(&staging, &message, &places(devices))?,
                &options,
            )?;

            assert!(fs::read(&path)? == expected, "{name} differs");
        }
    }
    Ok(())
}

pub fn a_loaded_file_has_the_values_of_the_host<D: Device>(devices: &[D]) -> Result<()> {
    let folder = tempdir()?;
    let ordinal = devices[devices.len() - 1].ordinal();
    for (name, message, options) in cases()? {
        let path = folder.path().join(name);
        files::save(&path, &message, &options)?;
        let checkpoint = Checkpoint::open_with(path, &ReadOptions::default().with_thread_count(3))?;

        for staging in stagings(devices)? {
            let loaded = staging.load(&checkpoint, ordinal)?;

            for (_, variable) in loaded.variables() {
                assert_eq!(variable.storage().place(), Place::Device(ordinal));
            }
            assert!(download(&staging, &loaded)? == message, "{name} differs");
        }
    }
    Ok(())
}

pub fn targets_on_several_devices_are_filled_in_place<D: Device>(devices: &[D]) -> Result<()> {
    let [_, staging] = stagings(devices)?;
    let live = upload(&staging, &model(1)?, &places(devices)[..devices.len()])?;
    let update = model(10)?;

    staging.load_into(&Checkpoint::of_message(&update)?, &targets(&live))?;

    assert!(download(&staging, &live)? == update, "the values differ");
    Ok(())
}

pub fn a_wrong_target_changes_nothing<D: Device>(devices: &[D]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let old = tensor(&[7], 0)?;
    let bias = staging.upload(&old, FIRST)?;
    let on_host = staging.upload(&tensor(&[150, 1000], 0)?, Place::Host)?;
    let turned = staging.upload(&tensor(&[1000, 150], 0)?, FIRST)?;
    let checkpoint = Checkpoint::of_message(&model(1)?)?;
    let load = |wrong| {
        staging.load_into(
            &checkpoint,
            &Scope::from_iter([("bias", bias.clone()), wrong]),
        )
    };

    assert_fails!(load(("head", turned)), ShapeMismatch { .. });
    assert_fails!(load(("head", on_host)), Misuse(_));
    assert_fails!(load(("absent", bias.clone())), UnknownName);
    assert_fails!(staging.load(&checkpoint, 9999), UnknownDevice(9999));

    assert!(staging.download(&bias)? == old, "it was written");
    Ok(())
}

pub fn a_damaged_value_never_reaches_a_device<D: Device>(devices: &[D]) -> Result<()> {
    let folder = tempdir()?;
    let path = folder.path().join("damaged.vwf");
    let old = model(1)?;
    let new = model(10)?;
    files::save(&path, &new, &compressed(Compression::None))?;
    let mut bytes = fs::read(&path)?;
    bytes[2_000_000] ^= 1;
    fs::write(&path, bytes)?;

    for staging in stagings(devices)? {
        let live = upload(&staging, &old, &[FIRST])?;

        let error = staging
            .load_into(&Checkpoint::open(&path)?, &targets(&live))
            .unwrap_err();

        let on_host = Checkpoint::open(&path)?.get("embed")?.load().unwrap_err();
        assert_eq!(error.to_string(), on_host.to_string());
        let after = download(&staging, &live)?;
        let [after, old, new] =
            [&after, &old, &new].map(|model| model.get("embed").unwrap().bytes());
        for index in 0..after.len() {
            assert!(after[index] == old[index] || after[index] == new[index]);
        }
    }
    Ok(())
}

pub fn a_save_that_runs_out_of_slots_leaves_no_file<D: Device>(devices: &[D]) -> Result<()> {
    let folder = tempdir()?;
    let message = Message::new("").with("w", tensor(&[7], 0)?)?;
    let placed = upload(&staging(devices, 1)?, &message, &[FIRST])?;
    let options = small_slots(1).with_timeout(Duration::from_millis(1));
    let staging = Staging::with_options(devices.to_vec(), options)?;
    let _only_slot = staging.pool().try_take()?;

    let result = staging.save(
        folder.path().join("w.vwf"),
        &placed,
        &WriteOptions::default(),
    );

    assert_fails!(result, PoolExhausted { .. });
    assert_eq!(fs::read_dir(folder.path())?.count(), 0);
    Ok(())
}
