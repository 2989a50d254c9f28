//! A tensor of 1 GiB to a gRPC server and back. It is one test, since it measures the whole process.

mod serve_grpc;

use varwire::{DType, Decoder, Description, Envelope, Event, Outline, Result};
use varwire_grpc::{Client, Receiver, Sender, Server};
use varwire_tests::huge;
use varwire_tests::tensors::{Texture, tensor};

async fn relay(mut sender: Sender, mut receiver: Receiver) -> Result<()> {
    while let Some(event) = receiver.read_event().await? {
        match event {
            Event::MessageStart(envelope) => sender.start(Outline::new(
                &envelope,
                receiver.decoder().upcoming().unwrap(),
            )?)?,
            Event::Data(values) => sender.write_values(&values.into()).await?,
            Event::MessageEnd => sender.finish().await?,
            _ => {}
        }
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes long"]
#[cfg(target_os = "linux")]
async fn one_gib_passes_under_the_default_limit_in_little_memory() {
    let (mut sender, mut receiver) =
        Client::new(serve_grpc::serve(Server::streaming(relay)).await.0)
            .open()
            .unwrap();
    let send = async move {
        let (variables, mut crc) = (
            [("w".into(), Description::new(DType::F32, &[1 << 28])?)],
            crc32fast::Hasher::new(),
        );
        sender.start(Outline::new(&Envelope::new("huge"), &variables)?)?;
        for piece in [1, 2, 3]
            .map(|seed| tensor(Texture::Noise, DType::F32, 1 << 18, seed))
            .iter()
            .cycle()
            .take(1024)
        {
            crc.update(piece.bytes());
            sender.write_values(piece.storage()).await?;
        }
        sender.finish().await.map(|()| crc.finalize())
    };
    let (sent, mut crc) = (tokio::spawn(send), crc32fast::Hasher::new());
    // Without back-pressure, the tensor would pile up meanwhile.
    tokio::time::sleep(std::time::Duration::from_secs(2)).await;
    while let Some(event) = receiver.read_event().await.unwrap() {
        if let Event::Data(data) = event {
            crc.update(&data);
        }
    }
    assert_eq!(
        (crc.total_len(), crc.finalize()),
        (1 << 30, sent.await.unwrap().unwrap())
    );
    assert!(huge::peak_memory(std::process::id()) < huge::MAX_MEMORY);
}
