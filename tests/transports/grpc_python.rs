//! Python's gRPC library, grpcio, as the client of our server and as the server of our client.
//!
//! These tests wait for a Python process, so they need other threads to run the server meanwhile.

use std::io::{BufRead, BufReader, Lines};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use tokio::task::{block_in_place, spawn_blocking};
use varwire::Message;
use varwire_grpc::Client;
use varwire_grpc::tonic::Code;
use varwire_tests::{assert_includes, expected, repo, vector_path};

use crate::grpc_services::{
    Seen, auto_compression, echo, from_tenant_blue, greeting, listening, never_answering,
    short_timeout,
};
use crate::serve_grpc::{connect, serve};

/// A Python script, by its path in the repository.
fn python(script: &str) -> Command {
    let mut command = Command::new("python3");
    // `-B` keeps Python from writing bytecode into the repository.
    command.arg("-B").arg(repo(script));
    command
}

/// The statuses that may answer an invalid frame, by its `fault` in `expected.json`.
fn fitting_statuses(fault: &str) -> &'static [&'static str] {
    match fault {
        "checksum" | "truncated" => &["DATA_LOSS"],
        "unknown" => &["UNIMPLEMENTED"],
        _ => &["INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"],
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn a_python_client_exchanges_frames_and_is_told_what_is_wrong() {
    let address = serve(echo().options(auto_compression()));
    let vectors = [expected("frame", "valid/"), expected("frame", "invalid/")].concat();

    // It makes one call with each file, and prints a list of the answers.
    let mut client = python("format-spec/reference/grpc_client.py");
    client.arg(address);
    for (path, _) in &vectors {
        client.arg(vector_path(path));
    }
    let output = client.output().unwrap();

    let Ok(answers) = serde_json::from_slice::<Vec<Value>>(&output.stdout) else {
        panic!("{output:?}");
    };
    assert_eq!(answers.len(), vectors.len());
    for ((path, meaning), answer) in vectors.iter().zip(&answers) {
        if let Some(fault) = meaning["fault"].as_str() {
            let status = answer["status"].as_str().unwrap_or("no status");
            let fits = fitting_statuses(fault).contains(&status);
            assert!(fits, "{path}: {answer}");
        } else {
            assert_includes(answer, meaning, path);
        }
    }
}

fn spawn_grpcio_peer(args: &[&str]) -> Child {
    python("tests/transports/grpcio_peer.py")
        .args(args)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap()
}

/// Has grpcio's client make one call as `part` says. Returns the name of the reply, or else that
/// of the status.
async fn grpcio_call(part: &str, address: &str) -> String {
    let child = spawn_grpcio_peer(&[part, address]);
    let waiting = spawn_blocking(|| child.wait_with_output().unwrap());
    let output = waiting.await.unwrap();
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn a_handler_reads_the_metadata_of_grpcios_client() {
    let address = serve(greeting());

    assert_eq!(grpcio_call("greet", &address).await, "blue");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn the_deadline_of_grpcios_client_stops_the_handler() {
    let (server, mut log) = never_answering();
    let address = serve(server);

    assert_eq!(grpcio_call("time-out", &address).await, "DEADLINE_EXCEEDED");

    assert_eq!(log.next().await, Seen::Message);
    assert_eq!(log.next().await, Seen::Stopped);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn grpcios_client_is_told_of_the_servers_deadline() {
    let (server, mut log) = never_answering();
    let address = serve(server.options(short_timeout()));

    assert_eq!(grpcio_call("wait", &address).await, "DEADLINE_EXCEEDED");

    assert_eq!(log.next().await, Seen::Message);
    assert_eq!(log.next().await, Seen::Stopped);
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn a_handler_sees_that_grpcios_client_has_cancelled() {
    let (server, mut log) = listening();
    let address = serve(server);

    assert_eq!(grpcio_call("cancel", &address).await, "CANCELLED");

    assert_eq!(log.next().await, Seen::Message);
    assert_eq!(log.next().await, Seen::Failure(Code::Cancelled));
}

/// grpcio's server, which never answers. It reports its port, and the start and end of each call.
struct GrpcioServer {
    child: Child,
    reports: Lines<BufReader<ChildStdout>>,
}

impl GrpcioServer {
    fn start() -> Self {
        let mut child = spawn_grpcio_peer(&["serve"]);
        let reports = BufReader::new(child.stdout.take().unwrap()).lines();
        Self { child, reports }
    }

    fn next_report(&mut self) -> Value {
        let line = block_in_place(|| self.reports.next());
        serde_json::from_str(&line.unwrap().unwrap()).unwrap()
    }

    fn stop(mut self) {
        // It ends with its standard input, which waiting for it closes.
        self.child.wait().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Python with grpcio-tools"]
async fn grpcios_server_sees_our_metadata_deadline_and_cancel() {
    let mut server = GrpcioServer::start();
    let address = format!("127.0.0.1:{}", server.next_report()["port"]);
    let client = Client::new(connect(&address).await);
    let sent = Message::new("m");

    // The first call has metadata, and ends at its deadline.
    let mut request = from_tenant_blue(&sent);
    request.set_timeout(Duration::from_secs(2));
    let failure = client.call_with(request).await.unwrap_err();
    assert_eq!(failure.code(), Code::DeadlineExceeded);
    let start = server.next_report();
    assert_eq!(start["tenant"], "blue", "{start}");
    assert!(start["seconds_left"].as_f64().unwrap() < 2.1, "{start}");
    assert_eq!(server.next_report()["ended"], true);

    // The second has no deadline, which grpcio shows as a distant one. It ends when it is dropped.
    let call = tokio::spawn(async move { client.call(&sent).await });
    let start = server.next_report();
    assert!(start["seconds_left"].as_f64().unwrap() > 1e6, "{start}");
    call.abort();
    assert_eq!(server.next_report()["ended"], true);

    server.stop();
}
