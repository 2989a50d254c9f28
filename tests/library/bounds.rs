//! What is offered to one write, what `recycle` keeps, and the limit on LoD offsets and row ids.

use std::io::{self, IoSlice, Write};

use bytes::Buf;
use varwire::io::Writer;
use varwire::paddle::saved;
use varwire::{Buffer, DType, Description, Envelope, Outline, Pieces};

/// Counts what it is given, and like macOS refuses a write of 2 GiB.
struct Picky(u64);

impl Write for Picky {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_vectored(&[IoSlice::new(bytes)])
    }

    fn write_vectored(&mut self, pieces: &[IoSlice<'_>]) -> io::Result<usize> {
        let len: usize = pieces.iter().map(|piece| piece.len()).sum();
        if len > i32::MAX as usize {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        self.0 += len as u64;
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[test]
fn no_write_is_offered_2_gib() {
    // The pages are never touched, so they take no memory.
    let values = Buffer::zeroed(5 << 30).unwrap();
    let variables = [("w".into(), Description::new(DType::U8, &[5 << 30]).unwrap())];
    let mut writer = Writer::new(Picky(0), saved::Encoder::new());
    writer.start(Outline::new(&Envelope::default(), &variables).unwrap()).unwrap();
    writer.write_values(&values).unwrap();
    writer.finish().unwrap();
    // The record's front has 20 bytes, and a `TensorDesc` of 2 and 6.
    assert_eq!(writer.into_inner().0, (5 << 30) + 28);

    let mut pieces = Pieces::new();
    pieces.push(&values);
    pieces.push_copy(b"end");
    let mut sink = Picky(0);
    while pieces.has_remaining() {
        let mut slices = [IoSlice::new(&[]); 4];
        let count = pieces.chunks_vectored(&mut slices);
        assert_eq!(pieces.chunk().len(), slices[0].len());
        let len = sink.write_vectored(&slices[..count]).unwrap();
        pieces.advance(len);
    }
    assert_eq!(sink.0, (5 << 30) + 3);
}
