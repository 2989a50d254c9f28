//! What is offered to one write, and the limit on LoD offsets and row ids.

use std::io::{self, IoSlice, Write};

use bytes::Buf;
use varwire::io::Writer;
use varwire::paddle::{self, brpc, saved};
use varwire::{
    Buffer, DType, Decoder, Description, Encoder, Envelope, Limits, Lod, Outline, Pieces, frame,
};
use varwire_tests::{assert_fails, encode, message, ramp};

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
    writer
        .start(Outline::new(&Envelope::default(), &variables).unwrap())
        .unwrap();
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

/// The encoder and the decoder of each format, within `limits`.
fn codecs(limits: Limits, record: saved::Record) -> [(Box<dyn Encoder>, Box<dyn Decoder>); 3] {
    let mut write_paddle = paddle::EncodeOptions::default();
    let mut read_paddle = paddle::DecodeOptions::default();
    let mut write_frame = frame::EncodeOptions::default();
    let mut read_frame = frame::DecodeOptions::default();
    write_paddle.limits = limits;
    read_paddle.limits = limits;
    write_frame.limits = limits;
    read_frame.limits = limits;
    [
        (
            Box::new(frame::Encoder::with_options(write_frame)),
            Box::new(frame::Decoder::with_options(read_frame)),
        ),
        (
            Box::new(brpc::Encoder::with_options(write_paddle)),
            Box::new(brpc::Decoder::with_options(read_paddle)),
        ),
        (
            Box::new(saved::Encoder::with_options(write_paddle)),
            Box::new(saved::Decoder::with_options(record, read_paddle)),
        ),
    ]
}

#[test]
fn lod_offsets_and_row_ids_have_a_limit_of_their_own_in_every_format() {
    let lod = ramp(&[4])
        .with_lod(Lod::from_lengths([[1, 1, 2]]).unwrap())
        .unwrap();
    let rows = ramp(&[4]).with_rows(9, vec![1, 2, 3, 4]).unwrap();
    for (variable, record) in [
        (lod, saved::Record::Dense),
        (rows, saved::Record::SelectedRows),
    ] {
        // Each of the two has 32 bytes of them.
        let sent = message("", [("0", variable.clone()), ("1", variable)]);
        let mut limits = Limits::default();
        limits.max_index_len = 64;
        let enough = codecs(limits, record);
        limits.max_index_len = 63;
        for ((encoder, decoder), (mut strict_encoder, strict_decoder)) in
            enough.into_iter().zip(codecs(limits, record))
        {
            let bytes = encode(encoder, &sent);
            assert_eq!(decoder.decode(bytes.clone()).unwrap(), sent);
            assert_fails!(
                strict_encoder.encode(&sent),
                OverLimit {
                    limit: "max_index_len",
                    ..
                }
            );
            assert_fails!(
                strict_decoder.decode(bytes),
                OverLimit {
                    limit: "max_index_len",
                    ..
                }
            );
        }
    }
}
