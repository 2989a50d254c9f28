//! The gRPC service.

use std::time::Duration;

use futures_util::future;
use serde_json::Value;
use tokio::time::timeout;
use varwire::frame::Compression;
use varwire::{DType, Description, Envelope, Message, Outline, Result, Scope, Variable};
use varwire_grpc::tonic::{Code, Status};
use varwire_grpc::{Client, Options, Receiver, Sender, Server, status};
use varwire_tests::{assert_includes, expected, message, ramp, repo, vector_path};

use crate::serve_grpc::serve;

async fn echo(request: Message) -> Result<Message, Box<dyn std::error::Error + Send + Sync>> {
    match &*request.envelope().name {
        "forbidden" => Err(Status::permission_denied("not you").into()),
        "absent" => Ok(Scope::new().message("", &["w"], &[])?),
        "panic" => panic!("as it was asked to"),
        _ => Ok(request),
    }
}

fn options(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

#[tokio::test]
async fn messages_of_any_size_pass_in_chunks_of_any_size() {
    let (channel, _) =
        serve(Server::new(echo).options(options(|all| all.encode.compression = Compression::Auto)))
            .await;
    // Three bytes hold one of data, and 4 MiB is the most that the server takes.
    for (max_chunk_len, count) in [(3, 100), (1000, 10_000), (4 << 20, 3 << 20)] {
        let sent = message(
            "m",
            [
                ("w", ramp(&[count])),
                ("empty", ramp(&[0, 4])),
                ("rows", ramp(&[2, 2]).with_rows(1000, vec![7, 0]).unwrap()),
            ],
        );
        assert!(
            Client::with_options(
                channel.clone(),
                options(|all| all.max_chunk_len = max_chunk_len)
            )
            .call(&sent)
            .await
            .unwrap()
                == sent
        );
    }
    let over = Client::with_options(channel, options(|all| all.max_chunk_len = (4 << 20) + 1));
    assert_eq!(
        over.call(&message("m", [("w", ramp(&[3 << 20]))]))
            .await
            .unwrap_err()
            .code(),
        Code::OutOfRange
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn sixty_four_calls_each_get_their_own_reply() {
    let client = Client::new(serve(Server::new(echo)).await.0);
    let sent = Vec::from_iter((0..64).map(|id| {
        message(
            "m",
            [(
                "w",
                Variable::dense(&[id * 3000], vec![id; id as usize * 3000]).unwrap(),
            )],
        )
    }));
    for (task, sent) in Vec::from_iter(sent.iter().cloned().map(|sent| {
        let client = client.clone();
        tokio::spawn(async move { client.call(&sent).await })
    }))
    .into_iter()
    .zip(&sent)
    {
        assert!(task.await.unwrap().unwrap() == *sent);
    }
}

#[tokio::test]
async fn each_failure_ends_its_own_call_with_a_fitting_status() {
    let (channel, _) =
        serve(Server::new(echo).options(options(|all| all.decode.limits.max_values_len = 1000)))
            .await;
    let client = Client::new(channel.clone());
    for (name, code) in [
        ("forbidden", Code::PermissionDenied),
        ("absent", Code::NotFound),
        ("panic", Code::Internal),
    ] {
        assert_eq!(
            client.call(&Message::new(name)).await.unwrap_err().code(),
            code
        );
    }
    let refusal = client
        .call(&message("m", [("w", ramp(&[8 << 20]))]))
        .await
        .unwrap_err();
    assert!(
        refusal.code() == Code::ResourceExhausted && refusal.message().contains("max_values_len"),
        "{refusal}"
    );
    let unsendable = Client::with_options(channel, options(|all| all.encode.limits.max_rank = 0));
    assert!(
        unsendable
            .call(&message("m", [("w", ramp(&[1]))]))
            .await
            .unwrap_err()
            .message()
            .contains("max_rank")
    );

    let (mut sender, mut receiver) = client.open().unwrap();
    sender
        .start(
            Outline::new(
                &Envelope::default(),
                &[("w".into(), Description::new(DType::U8, &[9]).unwrap())],
            )
            .unwrap(),
        )
        .unwrap();
    sender.write_values(&vec![0u8; 8].into()).await.unwrap();
    assert!(
        client
            .call(&Message::new("while the other stalls"))
            .await
            .is_ok()
    );
    drop(sender);
    assert_eq!(
        status(&receiver.read_message().await.unwrap_err()).code(),
        Code::DataLoss
    );
}

#[tokio::test]
async fn a_sender_waits_for_a_receiver_that_does_not_read_and_then_goes_on() {
    let (go, wait) = tokio::sync::watch::channel(false);
    let late = Server::streaming(move |mut sender: Sender, mut receiver: Receiver| {
        let mut wait = wait.clone();
        async move {
            wait.changed().await.unwrap();
            sender
                .write_message(&receiver.read_message().await?.unwrap())
                .await
        }
    });
    let ((mut sender, mut receiver), sent) = (
        Client::new(serve(late).await.0).open().unwrap(),
        message("m", [("w", ramp(&[8 << 20]))]),
    );
    assert!(
        timeout(Duration::from_millis(500), sender.write_message(&sent))
            .await
            .is_err()
    );
    assert!(
        timeout(Duration::from_millis(1), receiver.read_message())
            .await
            .is_err()
    );
    go.send(true).unwrap();
    assert!(
        future::try_join(sender.flush(), receiver.read_message())
            .await
            .unwrap()
            .1
            == Some(sent)
    );
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn a_python_client_exchanges_frames_and_is_told_what_is_wrong() {
    let (_, address) =
        serve(Server::new(echo).options(options(|all| all.encode.compression = Compression::Auto)))
            .await;
    let (valid, invalid) = (expected("frame", "valid/"), expected("frame", "invalid/"));
    let mut python = std::process::Command::new("python3");
    python
        .arg("-B")
        .arg(repo("format-spec/reference/grpc_client.py"))
        .arg(address);
    let output = python
        .args(
            valid
                .iter()
                .chain(&invalid)
                .map(|(path, _)| vector_path(path)),
        )
        .output()
        .unwrap();
    let answers: Vec<Value> =
        serde_json::from_slice(&output.stdout).unwrap_or_else(|_| panic!("{output:?}"));
    assert_eq!(answers.len(), valid.len() + invalid.len());
    for ((path, meaning), answer) in valid.iter().chain(&invalid).zip(&answers) {
        match meaning["fault"].as_str() {
            None => assert_includes(answer, meaning, path),
            Some("checksum" | "truncated") => assert_eq!(answer["status"], "DATA_LOSS", "{path}"),
            Some("unknown") => assert_eq!(answer["status"], "UNIMPLEMENTED", "{path}"),
            Some(_) => assert!(
                ["INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"]
                    .contains(&answer["status"].as_str().unwrap()),
                "{path}: {answer}"
            ),
        }
    }
}

#[tokio::test]
async fn a_failure_after_the_reply_fails_the_call() {
    let late = Server::streaming(|mut sender: Sender, _| async move {
        sender.write_message(&Message::new("reply")).await.unwrap();
        Err(Status::aborted("not committed"))
    });
    assert_eq!(
        Client::new(serve(late).await.0)
            .call(&Message::new("m"))
            .await
            .unwrap_err()
            .code(),
        Code::Aborted
    );
}
