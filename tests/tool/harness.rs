//! Runs the tool, and servers beside it.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use serde_json::Value;
use varwire::Message;
use varwire::paddle::{EncodeOptions, brpc};

pub const VARWIRE: &str = env!("CARGO_BIN_EXE_varwire");

pub fn tool(args: &[&str]) -> Command {
    let mut command = Command::new(VARWIRE);
    command.args(args);
    command
}

/// The tool under the shell's `setup`, such as a `ulimit`.
pub fn confined(setup: &str, args: &[&str]) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", &format!("{setup}; exec \"$0\" \"$@\""), VARWIRE])
        .args(args);
    command
}

#[derive(Debug)]
pub struct Outcome {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

pub fn run(args: &[&str]) -> Outcome {
    run_with(tool(args), &[])
}

pub fn run_with(mut command: Command, stdin: &[u8]) -> Outcome {
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped.spawn().unwrap();
    let mut pipe = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        // The tool may rightly stop reading early.
        scope.spawn(move || pipe.write_all(stdin).ok());
        child.wait_with_output().unwrap()
    });
    let stderr = String::from_utf8_lossy(&output.stderr).into();
    Outcome {
        code: output.status.code(),
        stdout: output.stdout,
        stderr,
    }
}

impl Outcome {
    #[track_caller]
    pub fn ok(&self) -> &Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.ok().stdout).unwrap()
    }

    /// Asserts exit status 1, and that standard error has `reason`.
    #[track_caller]
    pub fn fails(&self, reason: &str) -> &Self {
        assert!(
            self.code == Some(1) && self.stderr.contains(reason),
            "{:?}: {}",
            self.code,
            self.stderr
        );
        self
    }
}

/// A temporary folder.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// A copy of one of the folders in `tests/faults`.
    pub fn of_fault(case: &str) -> Self {
        let folder = Self::new();
        for entry in std::fs::read_dir(varwire_tests::repo("tests/faults").join(case)).unwrap() {
            let entry = entry.unwrap();
            std::fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        folder
    }

    /// The tool, with this as its working folder.
    pub fn tool(&self, args: &[&str]) -> Command {
        let mut command = tool(args);
        command.current_dir(&self.0);
        command
    }

    pub fn run(&self, args: &[&str]) -> Outcome {
        run_with(self.tool(args), &[])
    }

    pub fn read(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn path(&self, name: &str) -> String {
        self.0.path().join(name).to_str().unwrap().into()
    }

    pub fn write(&self, name: &str, bytes: &[u8]) -> String {
        std::fs::write(self.path(name), bytes).unwrap();
        self.path(name)
    }

    pub fn names(&self) -> Vec<String> {
        let entries = std::fs::read_dir(self.0.path()).unwrap();
        let mut names: Vec<_> = entries
            .map(|e| e.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}

/// A brpc frame of any dtypes.
pub fn brpc_bytes(message: &Message) -> varwire::Bytes {
    let mut options = EncodeOptions::default();
    options.any_dtype = true;
    varwire_tests::encode(brpc::Encoder::with_options(options), message)
}

pub fn frame_bytes(message: &Message) -> varwire::Bytes {
    varwire_tests::encode(varwire::frame::Encoder::new(), message)
}

/// A process that has printed `listening on HOST:PORT`. It is ended when this is dropped.
pub struct Server {
    child: Child,
    pub endpoint: String,
}

impl Server {
    pub fn start(flags: &[&str]) -> Self {
        let mut command = tool(&["serve"]);
        command.args(flags).stderr(Stdio::null());
        Self::spawn(command)
    }

    pub fn spawn(mut command: Command) -> Self {
        let mut server = Self {
            child: command.stdout(Stdio::piped()).spawn().unwrap(),
            endpoint: String::new(),
        };
        let mut line = String::new();
        BufReader::new(server.child.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        server.endpoint = line
            .trim_end()
            .strip_prefix("listening on ")
            .expect(&line)
            .into();
        assert!(server.endpoint.starts_with("127.0.0.1:"));
        server
    }

    /// A process that prints nothing, once it takes connections on `endpoint`.
    pub fn spawn_on(mut command: Command, endpoint: String) -> Self {
        let mut server = Self {
            child: command.spawn().unwrap(),
            endpoint,
        };
        while TcpStream::connect(&server.endpoint).is_err() {
            assert!(server.is_running());
            std::thread::sleep(Duration::from_millis(100));
        }
        server
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    pub fn port(&self) -> &str {
        self.endpoint.rsplit_once(':').unwrap().1
    }

    pub fn connect(&self) -> TcpStream {
        let socket = TcpStream::connect(&self.endpoint).unwrap();
        socket
            .set_read_timeout(Some(Duration::from_secs(60)))
            .unwrap();
        socket
    }

    pub fn send(&self, args: &[&str]) -> Outcome {
        run(&[&["send", &self.endpoint], args].concat())
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
