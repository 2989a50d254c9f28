//! How many copies staging makes, and how much memory it pins.

use varwire::staging::{Place, Staging, Target};
use varwire::{Message, Result, Scope, frame};
use varwire_gpu_check::broadcast;
use varwire_gpu_check::fixtures::{
    FIRST, SLOT_LEN, drain, frame_of, places, receive_frame, staging, tensor, upload,
};

use crate::on_the_stand_in;

#[test]
fn a_bad_broadcast_copies_nothing() {
    let report = on_the_stand_in(broadcast::a_bad_broadcast_changes_nothing);
    assert_eq!(report.copy_counts, [0; 3]);
}

#[test]
fn a_broadcast_uploads_once_whether_it_has_one_variable_or_many() {
    let report = on_the_stand_in(|devices| {
        let staging = Staging::new(devices.to_vec())?;
        let places = places(devices);
        let host = devices.len();
        let mut scopes = vec![Scope::default(); places.len()];
        let names: Vec<_> = (0..200).map(|index| format!("w{index}")).collect();
        for name in &names {
            scopes[host].insert(name, staging.upload(&tensor(&[100], 0)?, Place::Host)?);
        }

        let mut targets = Vec::new();
        for (index, &place) in places.iter().enumerate() {
            targets.push(Target::new(place, index, "w0"));
        }
        staging.broadcast(&mut scopes, host, "w0", &targets)?;

        let fused = staging.fuse(&scopes[host], &names, FIRST)?;
        let every_device: Vec<_> = places[..host].iter().copied().zip(0..).collect();
        staging.broadcast_fused(&mut scopes, &fused, &every_device)?;
        Ok(())
    });

    // Each of the two broadcasts uploads to the first device, and copies to the other two.
    let [upload_count, download_count, across_count] = report.copy_counts;
    assert_eq!(upload_count, 2);
    assert_eq!(download_count, 0);
    assert_eq!(across_count, 4);
}

#[test]
fn pinned_memory_stays_at_the_size_of_the_pool() {
    let report = on_the_stand_in(|devices| {
        let staging = staging(devices, 2)?;
        let element_count = 100 * SLOT_LEN / size_of::<f32>();
        let sent = Message::new("m").with("w", tensor(&[element_count as u64], 0)?)?;

        let placed = upload(&staging, &sent, &[FIRST])?;
        drain(staging.encode(&placed, frame::Encoder::new())?)?;
        Ok(())
    });
    assert_eq!(report.peak_pinned_len, 2 * SLOT_LEN);
}

#[test]
fn small_tensors_share_a_slot() {
    let report = on_the_stand_in(|devices| {
        // Each tensor is just large enough that its piece is a slice of a slot, and not a copy.
        let staging = staging(devices, 2)?;
        let mut sent = Message::new("m");
        for index in 0..8 {
            sent.push(format!("w{index}"), tensor(&[1024], index)?)?;
        }
        let bytes = frame_of(&sent)?;
        let placed = receive_frame(&staging, 0, bytes.clone())?;

        // All the pieces are kept, so no slot comes back, and two must be enough for eight tensors.
        let encoding = staging.encode(&placed, frame::Encoder::new())?;
        let pieces: Vec<_> = encoding.collect::<Result<_>>()?;

        assert!(pieces.concat() == bytes);
        Ok(())
    });
    assert_eq!(report.peak_pinned_len, 2 * SLOT_LEN);
}
