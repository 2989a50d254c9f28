//! Memory that another framework owns.
#![allow(unsafe_code)]
#![allow(missing_docs, reason = "each name says what is tested")]

use std::sync::Arc;
use std::time::Duration;

use varwire::staging::{Cuda, Place, Producer, Target, Values};
use varwire::{Result, Scope, Variable};

use crate::framework::Framework;
use crate::{places, refused, staging, tensor};

/// Part of a framework's buffer, or some other address, as values.
pub fn borrow(
    device: &Cuda,
    framework: &Arc<Framework>,
    address: u64,
    len: u64,
    producer: Producer,
) -> Result<Values<Cuda>> {
    // SAFETY: the framework frees its buffer only when dropped, and any other address is refused.
    unsafe { device.borrow(address, len, producer, framework.clone()) }
}

pub fn a_late_producer_is_waited_for(devices: &[Cuda]) -> Result<()> {
    let (staging, places) = (staging(devices, 2)?, places(devices));
    for (seed, by_event) in [(1, false), (2, true)] {
        let expected = tensor(&[30_000], seed)?;
        let framework = Arc::new(Framework::new(expected.bytes()));
        let _key = framework.stall(Duration::from_millis(200));
        framework.upload();
        let producer = if by_event {
            Producer::Event(framework.event)
        } else {
            Producer::Stream(framework.stream)
        };
        let values = borrow(
            &devices[0],
            &framework,
            framework.address,
            expected.byte_len(),
            producer,
        )?;

        let mut scopes = [Scope::default()];
        scopes[0].insert("w", Variable::new(expected.description().clone(), values)?);
        // The host comes last and only once, since a broadcast to it waits.
        let targets = Vec::from_iter(
            places
                .iter()
                .filter(|&&place| by_event || place != Place::Host)
                .map(|&place| Target::new(place, 0, format!("{place:?}"))),
        );
        staging.broadcast(&mut scopes, 0, "w", &targets)?;
        scopes[0].remove("w");
        for (name, copy) in scopes[0].iter() {
            assert!(
                staging.download(copy)? == expected,
                "{name} was copied too early"
            );
            copy.storage().wait()?;
        }
        assert_eq!(
            Arc::strong_count(&framework),
            1,
            "the owner is let go after its last use"
        );
    }
    Ok(())
}

pub fn a_wrong_pointer_or_size_is_refused(devices: &[Cuda]) -> Result<()> {
    let (framework, pageable) = (Arc::new(Framework::new(&[0; 400])), [0u8; 400]);
    let borrow =
        |device, address, len| borrow(device, &framework, address, len, Producer::Finished);
    refused!(
        borrow(&devices[0], framework.address, 1 << 40),
        LengthMismatch { .. }
    );
    refused!(
        borrow(&devices[0], framework.pinned_address(), 400),
        Device(_)
    );
    refused!(
        borrow(&devices[0], pageable.as_ptr().addr() as u64, 400),
        Device(_)
    );
    devices[1..]
        .iter()
        .for_each(|other| refused!(borrow(other, framework.address, 400), Device(_)));
    refused!(
        Variable::new(
            tensor(&[101], 0)?.into_parts().0,
            borrow(&devices[0], framework.address, 400)?
        ),
        LengthMismatch {
            expected: 404,
            found: 400
        }
    );
    refused!(Cuda::new(9999), UnknownDevice(9999));
    assert_eq!(borrow(&devices[0], 0, 0)?.place(), Place::Device(0));
    Ok(())
}
