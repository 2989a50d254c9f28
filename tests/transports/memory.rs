//! A tensor of 1 GiB to a gRPC server and back.
//!
//! This is a test program of its own with one test, since it measures the whole process.
#![cfg(target_os = "linux")]

mod serve_grpc;

use std::process;
use std::time::Duration;

use crc32fast::Hasher;
use varwire::{DType, Decoder, Description, Envelope, Event, Outline, Result};
use varwire_grpc::{Client, Receiver, Sender, Server};
use varwire_tests::huge;
use varwire_tests::tensors::{Texture, tensor};

use crate::serve_grpc::channel_to;

const TENSOR_LEN: u64 = 1 << 30;
const PIECE_LEN: usize = 1 << 20;
const PIECE_COUNT: usize = TENSOR_LEN as usize / PIECE_LEN;

/// A handler that sends each piece back as it arrives, and so never holds a whole tensor.
async fn relay(mut sender: Sender, mut receiver: Receiver) -> Result<()> {
    while let Some(event) = receiver.read_event().await? {
        match event {
            Event::MessageStart(envelope) => {
                let variables = receiver.decoder().upcoming().unwrap();
                sender.start(Outline::new(&envelope, variables)?)?;
            }
            Event::Data(piece) => sender.write_values(&piece.into()).await?,
            Event::MessageEnd => sender.finish().await?,
            _ => {}
        }
    }
    Ok(())
}

/// Sends the tensor as three pieces of noise in rotation, and returns the CRC-32 of its values.
async fn send_tensor(mut sender: Sender) -> Result<u32> {
    let envelope = Envelope::new("huge");
    let variables = [("w".into(), Description::new(DType::F32, &[TENSOR_LEN / 4])?)];
    sender.start(Outline::new(&envelope, &variables)?)?;

    let pieces = [1, 2, 3].map(|seed| tensor(Texture::Noise, DType::F32, PIECE_LEN / 4, seed));
    let mut crc = Hasher::new();
    for piece in pieces.iter().cycle().take(PIECE_COUNT) {
        crc.update(piece.bytes());
        sender.write_values(piece.storage()).await?;
    }

    sender.finish().await?;
    Ok(crc.finalize())
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
#[ignore = "takes long"]
async fn one_gib_passes_under_the_default_limit_in_little_memory() {
    let channel = channel_to(Server::streaming(relay)).await;
    let (sender, mut receiver) = Client::new(channel).open().unwrap();
    let sending = tokio::spawn(send_tensor(sender));

    // Without back-pressure, the tensor would pile up meanwhile.
    tokio::time::sleep(Duration::from_secs(2)).await;

    let mut received_crc = Hasher::new();
    while let Some(event) = receiver.read_event().await.unwrap() {
        if let Event::Data(piece) = event {
            received_crc.update(&piece);
        }
    }

    let sent_crc = sending.await.unwrap().unwrap();
    assert_eq!(received_crc.total_len(), TENSOR_LEN);
    assert_eq!(received_crc.finalize(), sent_crc);
    assert!(huge::peak_memory(process::id()) < huge::MAX_MEMORY);
}
