//! Exchanges with a real Paddle process. The first run installs it: see `tools/paddle-oracle`.

use std::net::TcpListener;
use std::process::Command;
use std::sync::Once;

use serde_json::json;
use varwire::{Placement, Variable, shard::shard};
use varwire_tests::{
    assert_includes, describe, expected, message, ramp, repo, sharding, vector_path,
};

use crate::harness::{Folder, Outcome, Server, brpc_bytes, run_with};

fn oracle(args: &[&str]) -> Command {
    let command = |args: &[&str]| {
        let mut command = Command::new(repo("tools/paddle-oracle/run"));
        command.arg("oracle.py").args(args);
        command
    };
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| _ = run_with(command(&["--help"]), &[]).ok());
    command(args)
}

pub fn run_oracle(args: &[&str]) -> Outcome {
    run_with(oracle(args), &[])
}

#[test]
#[ignore = "needs real Paddle"]
fn paddle_calls_our_server() {
    let server = Server::start(&[]);
    let check = |name| run_oracle(&[name, "--port", server.port()]).ok().text().to_owned();
    assert_eq!(check("check-server"), "120 messages came back equal\n");
    assert_eq!(check("check-sum"), "x0 is twice x1\n");
}

#[test]
#[ignore = "needs real Paddle"]
fn we_call_paddles_server() {
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let server = Server::spawn(oracle(&["serve", "--port", &port.to_string()]));
    let sum =
        server.send(&[&vector_path("paddle/brpc/sum.brpc"), "--json", "--values", "x0"]).json();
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
        let asks =
            variables.iter().flat_map(|variable| ["--ask", variable["name"].as_str().unwrap()]);
        let reply =
            server.send(&[&*file, "--json"].into_iter().chain(asks).collect::<Vec<_>>()).json();
        assert_includes(&reply["messages"][0]["variables"], &meaning["variables"], name);
    }
}

#[test]
#[ignore = "needs real Paddle"]
fn paddle_reads_a_dist_tensor_as_its_local_shard() {
    let spread = sharding(&[2, 2], &[Placement::shard(1), Placement::Replicate]);
    let sent =
        message("m", [("w", shard(&ramp(&[2, 5]), &spread, 3).unwrap()), ("after", ramp(&[2]))]);
    let folder = Folder::new();
    let described =
        run_oracle(&["describe", &folder.write("dist.brpc", &brpc_bytes(&sent))]).json();
    let local = message(
        "m",
        [
            ("w", Variable::dense(&[2, 2], vec![3f32, 4.0, 8.0, 9.0]).unwrap()),
            ("after", ramp(&[2])),
        ],
    );
    assert_includes(&describe(&local), &described["messages"][0], "Paddle's reading");
    assert_eq!(
        described["messages"][0]["variables"][0]["crc32"],
        describe(&local)["variables"][0]["crc32"]
    );
}
