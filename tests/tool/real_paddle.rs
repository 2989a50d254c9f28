//! Exchanges with a real Paddle process. The first run installs it: see `tools/paddle-oracle`.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Once;
use std::thread::sleep;
use std::time::Duration;

use serde_json::json;
use varwire::{Placement, Variable, shard::shard};
use varwire_tests::{
    assert_includes, describe, expected, message, ramp, repo, sharding, vector_path,
};

use crate::harness::{Folder, Outcome, Server, brpc_bytes, run_with};

/// One of the scripts in `tools/paddle-oracle`, under real Paddle.
fn under_paddle(script: &str, args: &[&str]) -> Command {
    let command = |script: &str, args: &[&str]| {
        let mut command = Command::new(repo("tools/paddle-oracle/run"));
        command.arg(script).args(args);
        command
    };
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| _ = run_with(command("oracle.py", &["--help"]), &[]).ok());
    command(script, args)
}

fn oracle(args: &[&str]) -> Command {
    under_paddle("oracle.py", args)
}

fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap()
        .port()
}

pub fn run_oracle(args: &[&str]) -> Outcome {
    run_with(oracle(args), &[])
}

#[test]
#[ignore = "needs real Paddle"]
fn paddle_calls_our_server() {
    let server = Server::start(&[]);
    let check = |name| {
        run_oracle(&[name, "--port", server.port()])
            .ok()
            .text()
            .to_owned()
    };
    assert_eq!(check("check-server"), "120 messages came back equal\n");
    assert_eq!(check("check-sum"), "x0 is twice x1\n");
}

#[test]
#[ignore = "needs real Paddle"]
fn we_call_paddles_server() {
    let port = free_port();
    let server = Server::spawn(oracle(&["serve", "--port", &port.to_string()]));
    let sum = server
        .send(&[
            &vector_path("paddle/brpc/sum.brpc"),
            "--json",
            "--values",
            "x0",
        ])
        .json();
    let doubled: Vec<_> = (0..100).map(|i| f64::from(2 * i)).collect();
    assert_eq!(sum["messages"][0]["variables"][0]["values"], json!(doubled));
    server.send(&["--ask", "absent"]).fails("no such variable");

    for (path, meaning) in expected("paddle", "brpc/") {
        let name = path.as_str();
        let receivable =
            ["bool", "i32", "i64", "f32", "f64"].map(|dtype| format!("dtype_{dtype}."));
        let unfit = name.contains("dtype_") && !receivable.iter().any(|dtype| name.contains(dtype));
        if unfit || name.ends_with("reply_error.brpc") || name.ends_with("sum.brpc") {
            continue;
        }
        let (file, variables) = (vector_path(&path), meaning["variables"].as_array().unwrap());
        let asks = variables
            .iter()
            .flat_map(|variable| ["--ask", variable["name"].as_str().unwrap()]);
        let reply = server
            .send(
                &[&*file, "--json"]
                    .into_iter()
                    .chain(asks)
                    .collect::<Vec<_>>(),
            )
            .json();
        assert_includes(
            &reply["messages"][0]["variables"],
            &meaning["variables"],
            name,
        );
    }
}

#[test]
#[ignore = "needs real Paddle"]
fn paddle_reads_a_dist_tensor_as_its_local_shard() {
    let spread = sharding(&[2, 2], &[Placement::shard(1), Placement::Replicate]);
    let sent = message(
        "m",
        [
            ("w", shard(&ramp(&[2, 5]), &spread, 3).unwrap()),
            ("after", ramp(&[2])),
        ],
    );
    let folder = Folder::new();
    let described =
        run_oracle(&["describe", &folder.write("dist.brpc", &brpc_bytes(&sent))]).json();
    let local = message(
        "m",
        [
            (
                "w",
                Variable::dense(&[2, 2], vec![3f32, 4.0, 8.0, 9.0]).unwrap(),
            ),
            ("after", ramp(&[2])),
        ],
    );
    assert_includes(
        &describe(&local),
        &described["messages"][0],
        "Paddle's reading",
    );
    assert_eq!(
        described["messages"][0]["variables"][0]["crc32"],
        describe(&local)["variables"][0]["crc32"]
    );
}

#[test]
#[ignore = "needs real Paddle"]
fn a_stock_stage_runs_between_send_and_serve() {
    let folder = Folder::new();
    let previous = Server::start(&[]);
    let port = free_port().to_string();
    let mut command = under_paddle(
        "stock.py",
        &["--port", &port, "--previous", previous.port()],
    );
    // It writes its logs to its working folder.
    command
        .current_dir(folder.path(""))
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut stage = Server::spawn_on(command, format!("127.0.0.1:{port}"));
    // It listens before it has registered its message, and nothing says when it has.
    sleep(Duration::from_secs(5));

    let send = |stage: &Server, x: f32, flags: &[&str]| {
        let batch = message("", [("x", Variable::dense(&[2], vec![x, -1.0]).unwrap())]);
        stage.send(&[&[&*folder.write("x.brpc", &brpc_bytes(&batch))], flags].concat())
    };
    for id in [0u8, 1, 2, 3, 10] {
        let x = f32::from(id) + 0.25;
        let flags = [
            "--name",
            "forward",
            "--microbatch",
            &id.to_string(),
            "--ask",
            "x",
            "--json",
        ];
        assert_eq!(
            send(&stage, x, &flags).json()["messages"][0]["variables"][0]["name"],
            "x"
        );
        // The result comes later, as a call to the stage before.
        let expected = json!([{"values": [2.0 * x, -2.0]}, {"values": [f32::from(id)]}]);
        let ask = [
            "--ask",
            "y",
            "--ask",
            "microbatch_id",
            "--values",
            "y",
            "--values",
            "microbatch_id",
            "--json",
        ];
        let result = (0..300).find_map(|_| {
            sleep(Duration::from_millis(100));
            let outcome = previous.send(&ask);
            let found = (outcome.code == Some(0))
                .then(|| outcome.json()["messages"][0]["variables"].clone());
            found.filter(|found| found[1]["values"] == expected[1]["values"])
        });
        assert_includes(
            &result.expect("the stage never called back"),
            &expected,
            "result",
        );
    }

    assert_eq!(send(&stage, 0.0, &["--microbatch", "0"]).code, Some(2));
    send(
        &stage,
        0.0,
        &["--name", "forward", "--microbatch", "0", "--ask", "y"],
    )
    .fails("does not carry");
    assert!(stage.is_running());
    // The released defaults still kill it, and the error says why.
    send(&stage, 0.0, &[]).fails("--microbatch");
}
