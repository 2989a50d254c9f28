//! Tensors that another framework owns, which staging borrows.
#![allow(unsafe_code)]
#![allow(missing_docs, reason = "each name says what is tested")]

use std::sync::Arc;
use std::time::Duration;

use varwire::staging::{Cuda, Place, Producer, Target};
use varwire::{Message, Result, Scope, Storage, Variable, frame};

use crate::assert_fails;
use crate::fixtures::{FIRST, frame_of, places, staging, tensor};
use crate::framework::Part::{Hole, Mapped};
use crate::framework::{Framework, Segment, Stall};

/// Long enough that a copy that does not wait for its producer comes too early.
pub const BRIEFLY: Duration = Duration::from_millis(200);

/// A tensor that the framework has yet to write, because its stream is stalled.
pub struct LateTensor {
    /// Dropping this lets the framework go on. It comes first, so that it is dropped before the
    /// framework waits for its stream.
    pub stall: Stall,
    pub framework: Arc<Framework>,
}

impl LateTensor {
    /// Stalls the framework's stream for at most `limit`, and queues its upload behind that.
    pub fn new(framework: Framework, limit: Duration) -> Self {
        let stall = framework.stall(limit);
        framework.upload();
        Self {
            stall,
            framework: Arc::new(framework),
        }
    }

    pub fn by_stream(&self) -> Producer {
        Producer::Stream(self.framework.stream)
    }

    pub fn by_event(&self) -> Producer {
        Producer::Event(self.framework.event)
    }
}

pub fn a_late_producer_is_waited_for(devices: &[Cuda]) -> Result<()> {
    // A broadcast to the host waits, which would hide a device that copies too early. So the host
    // is a target in only one of the two runs.
    let with_host = places(devices);
    let without_host = &with_host[..devices.len()];
    check_late_broadcast(devices, 1, LateTensor::by_stream, without_host)?;
    check_late_broadcast(devices, 2, LateTensor::by_event, &with_host)
}

fn check_late_broadcast(
    devices: &[Cuda],
    seed: u64,
    producer: fn(&LateTensor) -> Producer,
    places: &[Place],
) -> Result<()> {
    let staging = staging(devices, 2)?;
    let expected = tensor(&[30_000], seed)?;
    let late = LateTensor::new(Framework::new(expected.bytes()), BRIEFLY);
    let values = late.framework.lend(&devices[0], producer(&late))?;
    let mut scopes = [Scope::default()];
    scopes[0].insert("w", Variable::new(expected.description().clone(), values)?);
    let mut targets = Vec::new();
    for &place in places {
        targets.push(Target::new(place, 0, format!("{place:?}")));
    }

    staging.broadcast(&mut scopes, 0, "w", &targets)?;
    scopes[0].remove("w");

    for (name, copy) in scopes[0].iter() {
        let downloaded = staging.download(copy)?;
        assert!(downloaded == expected, "{name} was copied too early");
        copy.storage().wait()?;
    }
    let owner_count = Arc::strong_count(&late.framework);
    assert_eq!(owner_count, 1, "the owner is let go after its last use");
    Ok(())
}

/// The handles 0 and 1 mean the legacy default stream, and 2 the calling thread's own.
pub fn the_default_streams_are_waited_for(devices: &[Cuda]) -> Result<()> {
    let staging = staging(devices, 2)?;
    for handle in [0, 1, 2] {
        let expected = tensor(&[30_000], 10 + handle as u64)?;
        let framework = Framework::new(expected.bytes()).on_default_stream(handle);
        let late = LateTensor::new(framework, BRIEFLY);
        let values = late.framework.lend(&devices[0], late.by_stream())?;
        let borrowed = Variable::new(expected.description().clone(), values)?;

        // Another thread downloads, and for it the handle 2 would mean another stream.
        let download = || staging.download(&borrowed);
        let downloaded = std::thread::scope(|scope| scope.spawn(download).join().unwrap())?;

        assert!(downloaded == expected, "stream {handle} was not waited for");
    }
    Ok(())
}

pub fn a_wrong_pointer_or_size_is_refused(devices: &[Cuda]) -> Result<()> {
    let first = &devices[0];
    let framework = Arc::new(Framework::new(&[0; 400]));
    let borrow = |device: &Cuda, address, len| {
        // SAFETY: each range below is either refused or empty.
        unsafe { device.borrow(address, len, Producer::Finished, ()) }
    };

    for too_long in [401, 1 << 40, u64::MAX] {
        let result = borrow(first, framework.address, too_long);
        assert_fails!(result, LengthMismatch { found: 400, .. });
    }

    let pageable = [0u8; 400];
    let pageable_address = pageable.as_ptr().addr() as u64;
    assert_fails!(borrow(first, pageable_address, 400), Device(_));
    assert_fails!(borrow(first, framework.pinned_address(), 400), Device(_));
    for other in &devices[1..] {
        assert_fails!(borrow(other, framework.address, 400), Device(_));
    }

    let longer_description = tensor(&[101], 0)?.description().clone();
    let values = framework.lend(first, Producer::Finished)?;
    assert_fails!(
        Variable::new(longer_description, values),
        LengthMismatch {
            expected: 404,
            found: 400
        }
    );

    assert_fails!(Cuda::new(9999), UnknownDevice(9999));
    assert_eq!(borrow(first, 0, 0)?.place(), Place::Device(0));
    Ok(())
}

/// Some frameworks allocate in stream order, from one of the driver's pools. So does staging, which
/// therefore plays the framework here.
pub fn a_tensor_from_a_memory_pool_can_be_borrowed(devices: &[Cuda]) -> Result<()> {
    let staging = staging(devices, 2)?;
    let expected = tensor(&[30_000], 3)?;
    let (description, pooled) = staging.upload(&expected, FIRST)?.into_parts();
    pooled.wait()?;
    let borrow = |len| {
        // SAFETY: the clone keeps the memory allocated, and a range that is too long is refused.
        unsafe { devices[0].borrow(pooled.address(), len, Producer::Finished, pooled.clone()) }
    };

    let borrowed = Variable::new(description, borrow(expected.byte_len())?)?;
    assert!(
        staging.download(&borrowed)? == expected,
        "the values differ"
    );
    assert_fails!(borrow(1 << 40), LengthMismatch { .. });
    Ok(())
}

pub fn a_tensor_may_span_several_mapped_parts(devices: &[Cuda]) -> Result<()> {
    let Some(segment) = Segment::new(&[Hole, Mapped, Mapped, Mapped, Hole]) else {
        println!("SKIPPED: the GPU cannot map memory in parts");
        return Ok(());
    };
    let staging = staging(devices, 2)?;

    // From the middle of the first mapped part to the middle of the third.
    let offset = segment.part_len * 3 / 2;
    let len = segment.part_len * 2;
    let values = segment.lend(&devices[0], offset, len)?;

    let expected = tensor(&[len / size_of::<f32>() as u64], 1)?;
    let mut bytes = frame_of(&Message::new("m").with("w", expected.clone())?)?;
    let mut collector = staging.collector(0)?;
    collector.lend("w", values.clone())?;
    collector.next_message(&mut frame::Decoder::new(), &mut bytes)?;

    let written = Variable::new(expected.description().clone(), values)?;
    assert!(staging.download(&written)? == expected, "the values differ");
    Ok(())
}

pub fn a_tensor_that_runs_into_a_hole_is_refused(devices: &[Cuda]) -> Result<()> {
    let Some(segment) = Segment::new(&[Mapped, Mapped, Hole, Mapped]) else {
        println!("SKIPPED: the GPU cannot map memory in parts");
        return Ok(());
    };
    let part_len = segment.part_len;
    let lend = |offset, len| segment.lend(&devices[0], offset, len);

    // Exactly up to the hole, and exactly the part after it.
    assert_eq!(lend(0, 2 * part_len)?.byte_len(), 2 * part_len);
    assert_eq!(lend(3 * part_len, part_len)?.byte_len(), part_len);

    // One byte into the hole, across it with both ends mapped, and past the reservation.
    assert_fails!(lend(0, 2 * part_len + 1), LengthMismatch { .. });
    assert_fails!(lend(0, 4 * part_len), LengthMismatch { .. });
    assert_fails!(lend(3 * part_len, part_len + 1), LengthMismatch { .. });

    // The error says how many bytes there are before the hole.
    let near_the_hole = lend(2 * part_len - 100, 200);
    assert_fails!(near_the_hole, LengthMismatch { found: 100, .. });

    let in_the_hole = lend(2 * part_len, 1);
    assert_fails!(in_the_hole, Device(_));
    Ok(())
}
