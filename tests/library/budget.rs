//! A memory budget's queue, and readers that share one budget.

use std::pin::{Pin, pin};
use std::sync::atomic::{AtomicU64, Ordering};
use std::task::{Context, Poll, Waker};
use std::thread;

use varwire::io::{Budget, Reader};
use varwire::paddle::saved;
use varwire_tests::wire::Wire;
use varwire_tests::{assert_fails, encode, message, ramp};

const MIB: u64 = 1 << 20;

fn poll<T>(future: Pin<&mut impl Future<Output = T>>) -> Poll<T> {
    future.poll(&mut Context::from_waker(Waker::noop()))
}

#[test]
fn large_calls_wait_in_turn_and_small_ones_pass() {
    let budget = Budget::new(16 * MIB, 8 * MIB);
    assert_fails!(budget.take(7 * MIB + 1), OverBudget { max, .. } if *max == 7 * MIB);
    let held = [budget.take(7 * MIB).unwrap(), budget.take(7 * MIB).unwrap()];
    assert!(!budget.is_short());

    // The second would fit, but the first is older.
    let mut first = pin!(budget.take_async(7 * MIB));
    let mut second = pin!(budget.take_async(MIB));
    assert!(poll(first.as_mut()).is_pending());
    assert!(poll(second.as_mut()).is_pending());
    assert!(budget.is_short());

    // Only a small call may pass the queue.
    drop(budget.take(1000).unwrap());
    assert!(budget.try_take(3 * MIB).is_none());

    // Even with room for both, the second waits until the first has taken its share.
    drop(held);
    assert!(poll(second.as_mut()).is_pending());
    let Poll::Ready(Ok(mut share)) = poll(first) else {
        panic!("the first call did not get its turn")
    };
    assert!(poll(second).is_ready());

    let kept = share.split_off(MIB);
    drop(share);
    assert_eq!(kept.byte_len(), MIB);
    assert_eq!(budget.used_len(), MIB);
}

#[test]
fn a_call_that_gives_up_leaves_the_queue() {
    let budget = Budget::new(8 * MIB, 0);
    let _held = budget.take(6 * MIB).unwrap();
    let mut first = Box::pin(budget.take_async(7 * MIB));
    let mut second = pin!(budget.take_async(MIB));
    assert!(poll(first.as_mut()).is_pending());
    assert!(poll(second.as_mut()).is_pending());

    drop(first);

    assert!(poll(second).is_ready());
    assert!(!budget.is_short());
}

/// If each reader took memory for its header and then waited for memory for its values, the headers
/// together would use up the budget, and no reader could go on.
#[test]
fn readers_with_large_headers_never_deadlock_or_overdraw() {
    const BUDGET_LEN: u64 = 2 * MIB;
    const MESSAGE_COUNT: usize = 5;
    /// Each row has an id of 8 bytes and four `f32`.
    const ROWS_LEN: u64 = 40_000 * (8 + 16);

    let ids = (0..40_000).collect();
    let rows = ramp(&[40_000, 4]).with_rows(1 << 20, ids).unwrap();
    let sent = message("m", [("rows", rows)]);
    let budget = Budget::new(BUDGET_LEN, 0);
    // The test keeps its own account, instead of trusting the budget's.
    let held_len = AtomicU64::new(0);

    let read_all = |wire: &Wire| {
        let input = encode(wire.encoder(), &sent).repeat(MESSAGE_COUNT);
        let mut reader = Reader::new(&input[..], wire.decoder());
        for _ in 0..MESSAGE_COUNT {
            let (received, share) = reader.read_message_within(&budget).unwrap().unwrap();
            let share_len = share.byte_len();
            let others_len = held_len.fetch_add(share_len, Ordering::SeqCst);
            assert!(others_len + share_len <= BUDGET_LEN);
            assert!(share_len > ROWS_LEN);
            assert!(received == sent);
            held_len.fetch_sub(share_len, Ordering::SeqCst);
        }
        assert!(reader.read_message_within(&budget).unwrap().is_none());
    };
    thread::scope(|threads| {
        for wire in Wire::ALL.iter().cycle().take(32) {
            threads.spawn(|| read_all(wire));
        }
    });

    assert_eq!(budget.used_len(), 0);
}

#[test]
fn a_reader_gives_back_what_an_unfinished_message_held() {
    let budget = Budget::new(MIB, 0);
    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &message("m", [("w", ramp(&[100_000]))]));
        let mut reader = Reader::new(&bytes[..bytes.len() - 1], wire.decoder());

        assert_fails!(reader.read_message_within(&budget), Truncated { .. });
        assert!(reader.claimed_len() > 400_000);
        assert_eq!(reader.claimed_len(), budget.used_len());

        drop(reader);
        assert_eq!(budget.used_len(), 0);
    }
}

#[test]
fn a_reader_gives_back_what_a_refused_message_held() {
    let budget = Budget::new(MIB, 0);
    for wire in Wire::ALL {
        let bytes = encode(wire.encoder(), &message("m", [("w", ramp(&[300_000]))]));
        let mut reader = Reader::new(&bytes[..], wire.decoder());

        assert_fails!(reader.read_message_within(&budget), OverBudget { .. });

        drop(reader);
        assert_eq!(budget.used_len(), 0);
    }
}

#[test]
fn saved_tensors_cannot_be_read_within_a_budget() {
    let budget = Budget::new(MIB, 0);
    let mut reader = Reader::new(&[][..], saved::Decoder::new(saved::Record::Dense));

    assert_fails!(reader.read_message_within(&budget), Unsupported(_));
}
