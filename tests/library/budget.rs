//! A budget's queue, and readers that share one.

use std::pin::pin;
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};
use std::thread;

use varwire::io::{Budget, Reader};
use varwire::paddle::saved;
use varwire_tests::wire::Wire;
use varwire_tests::{assert_fails, encode, message, ramp};

const MIB: u64 = 1 << 20;

fn poll<T>(future: std::pin::Pin<&mut impl Future<Output = T>>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn large_calls_wait_in_turn_and_small_ones_pass() {
    let budget = Budget::new(16 * MIB, 8 * MIB);
    assert_fails!(budget.take(7 * MIB + 1), OverBudget { max, .. } if *max == 7 * MIB);
    let held = [budget.take(7 * MIB).unwrap(), budget.take(7 * MIB).unwrap()];
    assert!(!budget.is_short());

    let mut first = pin!(budget.take_async(7 * MIB));
    let mut second = pin!(budget.take_async(MIB));
    assert!(poll(first.as_mut()).is_pending());
    assert!(
        poll(second.as_mut()).is_pending(),
        "it would fit, but the first is older"
    );
    assert!(budget.is_short());
    drop(budget.take(1000).unwrap());
    assert!(budget.try_take(3 * MIB).is_none());

    drop(held);
    assert!(poll(second.as_mut()).is_pending());
    let Poll::Ready(Ok(mut share)) = poll(first) else {
        panic!("it has its turn")
    };
    assert!(poll(second).is_ready());
    let kept = share.split_off(MIB);
    drop(share);
    assert_eq!((budget.used_len(), kept.byte_len()), (MIB, MIB));
}

#[test]
fn a_call_that_gives_up_leaves_the_queue() {
    let budget = Budget::new(8 * MIB, 0);
    let _held = budget.take(6 * MIB).unwrap();
    let mut first = Box::pin(budget.take_async(7 * MIB));
    let mut second = pin!(budget.take_async(MIB));
    assert!(poll(first.as_mut()).is_pending() && poll(second.as_mut()).is_pending());
    drop(first);
    assert!(poll(second).is_ready() && !budget.is_short());
}

/// Were each to take its header and then wait for its values, together they would hold everything.
#[test]
fn readers_with_large_headers_never_deadlock_or_overdraw() {
    let rows = ramp(&[40_000, 4])
        .with_rows(1 << 20, (0..40_000).collect())
        .unwrap();
    let sent = message("m", [("rows", rows)]);
    let budget = Budget::new(2 * MIB, 0);
    let held_len = AtomicU64::new(0);
    thread::scope(|threads| {
        for wire in Wire::ALL.iter().cycle().take(32) {
            threads.spawn(|| {
                let input = encode(wire.encoder(), &sent).repeat(5);
                let mut reader = Reader::new(&input[..], wire.decoder());
                for _ in 0..5 {
                    let (received, share) = reader.read_message_within(&budget).unwrap().unwrap();
                    let len = share.byte_len();
                    assert!(held_len.fetch_add(len, Ordering::SeqCst) + len <= 2 * MIB);
                    assert!(len > 40_000 * 24 && received == sent);
                    held_len.fetch_sub(len, Ordering::SeqCst);
                }
                assert!(reader.read_message_within(&budget).unwrap().is_none());
            });
        }
    });
    assert_eq!(budget.used_len(), 0);
}

#[test]
fn a_reader_gives_back_what_an_unfinished_or_refused_message_held() {
    let budget = Budget::new(MIB, 0);
    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &message("m", [("w", ramp(&[100_000]))]));
        let mut reader = Reader::new(&bytes[..bytes.len() - 1], wire.decoder());
        assert_fails!(reader.read_message_within(&budget), Truncated { .. });
        assert!(reader.claimed_len() > 400_000 && reader.claimed_len() == budget.used_len());
        drop(reader);

        let bytes = encode(wire.encoder(), &message("m", [("w", ramp(&[300_000]))]));
        assert_fails!(
            Reader::new(&bytes[..], wire.decoder()).read_message_within(&budget),
            OverBudget { .. }
        );
        assert_eq!(budget.used_len(), 0);
    }
    let mut unmetered = Reader::new(&[][..], saved::Decoder::new(saved::Record::Dense));
    assert_fails!(unmetered.read_message_within(&budget), Unsupported(_));
}
