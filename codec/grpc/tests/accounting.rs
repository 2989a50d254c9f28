//! Both halves of a call count the bytes of their frames, however those are cut into chunks.

use varwire::{Encoder, Message, Variable, frame};
use varwire_grpc::tonic::transport::{self, Endpoint, server::TcpIncoming};
use varwire_grpc::{Client, Options, Server};

async fn echo(request: Message) -> varwire::Result<Message> {
    Ok(request)
}

#[tokio::test]
async fn a_sender_and_a_receiver_count_the_bytes_of_their_frames() {
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let endpoint = Endpoint::new(format!("http://{}", incoming.local_addr().unwrap())).unwrap();
    tokio::spawn(transport::Server::builder().serve_with_incoming(Server::new(echo), incoming));

    let variable = Variable::dense(&[1000], vec![0.5f32; 1000]).unwrap();
    let request = Message::new("push").with("w", variable).unwrap();
    let frame_len = frame::Encoder::new().encode(&request).unwrap().byte_len();

    let options = Options::default().with_max_chunk_len(100);
    let client = Client::with_options(endpoint.connect().await.unwrap(), options);
    let (mut sender, mut receiver) = client.open().unwrap();
    assert_eq!(sender.written_len(), 0);

    sender.write_message(&request).await.unwrap();
    assert_eq!(sender.written_len(), frame_len);

    drop(sender);
    assert_eq!(receiver.read_message().await.unwrap(), Some(request));
    assert_eq!(receiver.read_message().await.unwrap(), None);
    assert_eq!(receiver.read_len(), frame_len);
}
