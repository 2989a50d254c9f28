//! Exchanges with a real Paddle process. The first run installs it: see `tools/paddle-oracle`.

use std::net::TcpListener;
use std::process::{Command, Stdio};
use std::sync::Once;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};
use varwire::shard::shard;
use varwire::{Placement, Variable};
use varwire_tests::{
    assert_includes, describe, expected, message, ramp, repo, sharding, vector_path,
};

use crate::harness::{Folder, Outcome, Run, Server, brpc_bytes, tensor_of};

/// A script in `tools/paddle-oracle` under real Paddle. `line` is its name and its arguments.
fn under_paddle(line: &str) -> Command {
    let launcher = repo("tools/paddle-oracle/run");

    // Tests run side by side, and only one of them may install Paddle.
    static INSTALL: Once = Once::new();
    INSTALL.call_once(|| {
        let mut help = Command::new(&launcher);
        help.args(["oracle.py", "--help"]).run().succeeds();
    });

    let mut command = Command::new(launcher);
    command.args(line.split_whitespace());
    command
}

fn free_port() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.local_addr().unwrap().port()
}

#[test]
#[ignore = "needs real Paddle"]
fn paddle_calls_our_server() {
    let server = Server::start("");
    let port = server.port();

    let echoes = under_paddle(&format!("oracle.py check-server --port {port}")).run();
    assert_eq!(echoes.succeeds().text(), "120 messages came back equal\n");

    let sum = under_paddle(&format!("oracle.py check-sum --port {port}")).run();
    assert_eq!(sum.succeeds().text(), "x0 is twice x1\n");
}

/// Whether Paddle's server can receive the capture at `path`, and send its variables back.
fn can_be_echoed(path: &str) -> bool {
    const RECEIVABLE_DTYPES: [&str; 5] = ["bool", "i32", "i64", "f32", "f64"];

    if path.ends_with("reply_error.brpc") || path.ends_with("sum.brpc") {
        return false;
    }
    if !path.contains("dtype_") {
        return true;
    }
    let is_of_dtype = |dtype| path.contains(&format!("dtype_{dtype}."));
    RECEIVABLE_DTYPES.into_iter().any(is_of_dtype)
}

/// Sends the capture at `path`, and asserts that `server` gives back `variables` when asked.
#[track_caller]
fn assert_echoed(server: &Server, path: &str, variables: &Value) {
    let mut send = server.send("");
    send.arg(vector_path(path)).arg("--json");
    for variable in variables.as_array().unwrap() {
        send.arg("--ask").arg(variable["name"].as_str().unwrap());
    }

    assert_includes(&send.run().variables(), variables, path);
}

#[test]
#[ignore = "needs real Paddle"]
fn we_call_paddles_server() {
    let port = free_port();
    let server = Server::spawn(&mut under_paddle(&format!("oracle.py serve --port {port}")));

    let sum = server
        .send("")
        .arg(vector_path("paddle/brpc/sum.brpc"))
        .args(["--json", "--values", "x0"])
        .run();
    let doubled: Vec<_> = (0..100).map(|value| f64::from(2 * value)).collect();
    assert_eq!(sum.variables()[0]["values"], json!(doubled));

    server.send("--ask absent").run().fails("no such variable");

    for (path, meaning) in expected("paddle", "brpc/") {
        if can_be_echoed(&path) {
            assert_echoed(&server, &path, &meaning["variables"]);
        }
    }
}

#[test]
#[ignore = "needs real Paddle"]
fn paddle_reads_a_dist_tensor_as_its_local_shard() {
    // The first axis of the mesh cuts the columns, so rank 3 holds the last two of five.
    let by_columns = sharding(&[2, 2], &[Placement::shard(1), Placement::Replicate]);
    let dist_tensor = shard(&ramp(&[2, 5]), &by_columns, 3).unwrap();
    let sent = message("m", [("w", dist_tensor), ("after", ramp(&[2]))]);
    let folder = Folder::new();
    folder.write("dist.brpc", &brpc_bytes(&sent));

    let mut oracle = under_paddle("oracle.py describe");
    let as_paddle_reads_it = oracle.arg(folder.path("dist.brpc")).run().first_message();

    let last_columns = Variable::dense(&[2, 2], vec![3f32, 4.0, 8.0, 9.0]).unwrap();
    let local = describe(&message("m", [("w", last_columns), ("after", ramp(&[2]))]));
    assert_includes(&local, &as_paddle_reads_it, "Paddle's reading");
    // That would also hold if Paddle's reading left the values out.
    let paddles_crc = &as_paddle_reads_it["variables"][0]["crc32"];
    assert_eq!(*paddles_crc, local["variables"][0]["crc32"]);
}

/// An unmodified stage of a Paddle pipeline, which computes `y = 2 * x` for each microbatch.
struct Pipeline {
    stage: Server,
    /// Our server, as the stage before. Results do not come in a reply, but later as a call to it.
    previous: Server,
    folder: Folder,
}

impl Pipeline {
    fn start() -> Self {
        let folder = Folder::new();
        let previous = Server::start("");
        let previous_port = previous.port();
        let port = free_port();

        let mut command = under_paddle(&format!(
            "stock.py --port {port} --previous {previous_port}"
        ));
        // It writes its logs to its working folder.
        command.current_dir(&folder);
        command.stdout(Stdio::null()).stderr(Stdio::null());
        let stage = Server::spawn_on(&mut command, port);
        // It listens before it has registered its message, and nothing says when it has.
        sleep(Duration::from_secs(5));

        Self {
            stage,
            previous,
            folder,
        }
    }

    /// Sends the stage a batch whose tensor `x` holds `first_value` and -1.
    fn send(&self, first_value: f32, flags: &str) -> Outcome {
        let batch = message("", [("x", tensor_of(&[first_value, -1.0]))]);
        self.folder.write("x.brpc", &brpc_bytes(&batch));
        let mut send = self.stage.send(&format!("x.brpc {flags}"));
        send.current_dir(&self.folder).run()
    }

    /// Waits until the stage has called back for this microbatch, and returns `y` and the id.
    fn wait_for_result(&self, microbatch_id: u8) -> Value {
        let line = "--ask y --ask microbatch_id --values y --values microbatch_id --json";
        for _ in 0..300 {
            sleep(Duration::from_millis(100));
            let outcome = self.previous.send(line).run();
            // Before the first result, there is nothing to ask for.
            if !outcome.is_success() {
                continue;
            }
            let variables = outcome.variables();
            if variables[1]["values"] == json!([f32::from(microbatch_id)]) {
                return variables;
            }
        }
        panic!("the stage never called back");
    }
}

#[test]
#[ignore = "needs real Paddle"]
fn a_stock_stage_runs_between_send_and_serve() {
    let mut pipeline = Pipeline::start();

    for id in [0u8, 1, 2, 3, 10] {
        let x = f32::from(id) + 0.25;
        let flags = format!("--name forward --microbatch {id} --ask x --json");
        let reply = pipeline.send(x, &flags);
        assert_eq!(reply.variables()[0]["name"], "x");

        let expected = json!([{"values": [2.0 * x, -2.0]}, {"values": [f32::from(id)]}]);
        assert_includes(&pipeline.wait_for_result(id), &expected, "result");
    }

    // With `--microbatch`, the tool refuses the calls that would kill the stage.
    pipeline.send(0.0, "--microbatch 0").rejects_usage();
    let asks_for_more = pipeline.send(0.0, "--name forward --microbatch 0 --ask y");
    asks_for_more.fails("does not carry");
    assert!(pipeline.stage.is_running());

    // The released defaults still kill it, and the error says why.
    pipeline.send(0.0, "").fails("--microbatch");
}
