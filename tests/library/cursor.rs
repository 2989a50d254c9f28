//! The `Cursor` of the format kit.

use bytes::Buf;
use varwire::Bytes;
use varwire::format::{Cursor, Gather};

#[test]
fn the_position_follows_every_way_of_consuming_bytes() {
    let mut bytes = Bytes::from_static(b"0123456789");
    let mut input = Cursor::new(&mut bytes, 100);
    assert_eq!(input.position(), 100);

    assert_eq!(input.split_to(2), "01");
    assert_eq!(input.position(), 102);

    input.advance(3);
    assert_eq!(input.position(), 105);

    assert_eq!(input.get_u8(), b'5');
    assert_eq!(input.position(), 106);

    input.clear();
    assert_eq!(input.position(), 110);
}

#[test]
fn looking_consumes_nothing_and_the_caller_keeps_what_is_unread() {
    let mut bytes = Bytes::from_static(b"0123456789");
    let mut input = Cursor::new(&mut bytes, 0);

    assert_eq!(input.slice(..4), "0123");
    assert_eq!(input.position(), 0);

    input.advance(7);
    assert_eq!(bytes, "789");
}

#[test]
fn positions_go_on_from_piece_to_piece_and_past_32_bits() {
    let start = u64::from(u32::MAX) - 1;
    let mut gather = Gather::default();

    let mut first_piece = Bytes::from_static(b"abc");
    let mut input = Cursor::new(&mut first_piece, start);
    assert_eq!(gather.take(&mut input, 5).unwrap(), None);
    assert_eq!(input.position(), start + 3);

    let mut second_piece = Bytes::from_static(b"defg");
    let mut input = Cursor::new(&mut second_piece, input.position());
    assert_eq!(gather.take(&mut input, 5).unwrap().unwrap(), "abcde");
    assert_eq!(input.position(), start + 5);
}
