//! Slices of a `Buffer`.

use std::ops::Bound;

use varwire::{Buffer, Bytes};

/// The digits in both kinds of memory: owned by the buffer, and shared with a `Bytes`.
fn digit_buffers() -> [Buffer; 2] {
    let owned = Buffer::from(b"0123456789".to_vec());
    let shared = Buffer::from(Bytes::from_static(b"0123456789"));
    [owned, shared]
}

#[test]
fn a_slice_takes_any_kind_of_range() {
    for buffer in digit_buffers() {
        assert_eq!(*buffer.slice(2..5), *b"234");
        assert_eq!(*buffer.slice(2..=5), *b"2345");
        assert_eq!(*buffer.slice(..3), *b"012");
        assert_eq!(*buffer.slice(7..), *b"789");
        assert_eq!(*buffer.slice(..), *b"0123456789");
        assert_eq!(
            *buffer.slice((Bound::Excluded(7), Bound::Unbounded)),
            *b"89"
        );
        assert!(buffer.slice(10..).is_empty());
    }
}

#[test]
fn a_slice_shares_memory_and_outlives_its_buffer() {
    for buffer in digit_buffers() {
        let start = buffer.as_ptr().addr();

        let slice = buffer.slice(2..8).slice(1..3);
        drop(buffer);

        assert_eq!(slice.as_ptr().addr(), start + 3);
        assert_eq!(*slice, *b"34");
    }
}

#[test]
fn writing_to_a_slice_leaves_its_buffer_unchanged() {
    for buffer in digit_buffers() {
        for mut slice in [buffer.slice(..), buffer.slice(2..5)] {
            slice.make_mut().unwrap().fill(b'x');

            assert!(slice.iter().all(|&byte| byte == b'x'));
            assert_eq!(*buffer, *b"0123456789");
        }
    }
}

#[test]
fn a_whole_slice_that_is_left_alone_is_written_in_place() {
    let buffer = Buffer::from(vec![1u8; 10]);
    let address = buffer.as_ptr();

    let mut whole = buffer.slice(0..10);
    drop(buffer);

    assert_eq!(whole.make_mut().unwrap().as_ptr(), address);
}

#[test]
#[should_panic(expected = "out of range")]
fn a_slice_past_the_end_panics() {
    Buffer::from(vec![0u8; 10]).slice(..11);
}

#[test]
#[should_panic(expected = "starts at 5 but ends at 4")]
fn a_reversed_slice_panics() {
    Buffer::from(vec![0u8; 10]).slice((Bound::Included(5), Bound::Excluded(4)));
}

#[test]
fn buffers_that_are_allocated_together_are_aligned_and_each_is_written_in_place() {
    let lens = [3, 0, 20 << 20, 65, 20 << 20, 1, 40 << 20, 7];
    let mut buffers = Buffer::zeroed_together(&lens).unwrap();

    for (number, buffer) in (1..).zip(&mut buffers) {
        let address = buffer.as_ptr();
        assert!(buffer.is_empty() || address.addr() % 64 == 0);
        assert!(buffer.iter().all(|&byte| byte == 0));
        buffer.make_mut().unwrap().fill(number);
        assert_eq!(buffer.as_ptr(), address);
    }

    for ((number, buffer), len) in (1..).zip(&buffers).zip(lens) {
        assert_eq!(buffer.len() as u64, len);
        assert!(buffer.iter().all(|&byte| byte == number));
    }
    assert!(Buffer::zeroed_together(&[1, u64::MAX]).is_err());
}
