//! A tensor of 5 GiB through the library. It is one test, since it measures the whole process.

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
        let (mut reader, mut crc, mut ends) = (
            Reader::new(source, frame::Decoder::new()),
            crc32fast::Hasher::new(),
            0,
        );
        while let Some(event) = reader.read_event().unwrap() {
            match event {
                Event::Data(data) => crc.update(&data),
                event => ends += usize::from(event == Event::VariableEnd),
            }
        }
        assert_eq!(
            (ends, crc.total_len(), crc.finalize()),
            (1, huge::LEN, writer.join().unwrap())
        );
    }
    assert!(huge::peak_memory(std::process::id()) < huge::MAX_MEMORY);
}
