//! A tensor of 5 GiB through the library.
//!
//! This file has a single test, since it measures the memory of the whole process.

use varwire::Event;
use varwire::frame::{self, Compression};
use varwire::io::Reader;
use varwire_tests::huge;

#[test]
#[ignore = "takes long"]
#[cfg(target_os = "linux")]
fn five_gib_stream_through_the_encoder_and_the_decoder_in_little_memory() {
    for compression in [Compression::None, Compression::Auto] {
        let (source, sink) = std::io::pipe().unwrap();
        let writer = std::thread::spawn(move || huge::write(sink, compression));

        let mut reader = Reader::new(source, frame::Decoder::new());
        let mut received_crc = crc32fast::Hasher::new();
        let mut variable_count = 0;
        while let Some(event) = reader.read_event().unwrap() {
            match event {
                Event::Data(values) => received_crc.update(&values),
                Event::VariableEnd => variable_count += 1,
                _ => {}
            }
        }

        let sent_crc = writer.join().unwrap();
        assert_eq!(variable_count, 1);
        assert_eq!(received_crc.total_len(), huge::LEN);
        assert_eq!(received_crc.finalize(), sent_crc);
    }

    assert!(huge::peak_memory(std::process::id()) < huge::MAX_MEMORY);
}
