//! What a command printed and how it exited, with assertions about both.

use serde_json::Value;

/// The tool's exit statuses.
const SUCCESS: i32 = 0;
const FAILURE: i32 = 1;
const BAD_USAGE: i32 = 2;

/// The result of a command that has ended. Its assertions return it, so that they can be chained.
#[derive(Debug)]
pub struct Outcome {
    /// The exit status, or `None` if a signal ended the command.
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl Outcome {
    pub fn is_success(&self) -> bool {
        self.code == Some(SUCCESS)
    }

    pub fn is_failure(&self) -> bool {
        self.code == Some(FAILURE)
    }

    /// Asserts exit status 0.
    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.assert_code(SUCCESS);
        self
    }

    /// Asserts exit status 1, and that standard error contains `reason`.
    #[track_caller]
    pub fn fails(self, reason: &str) -> Self {
        self.assert_code(FAILURE);
        self.says(reason)
    }

    /// Asserts exit status 2, which means that the command line was wrong.
    #[track_caller]
    pub fn rejects_usage(self) -> Self {
        self.assert_code(BAD_USAGE);
        self
    }

    /// Asserts that standard error contains `text`.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        let stderr = &self.stderr;
        assert!(stderr.contains(text), "{text:?} is not in: {stderr}");
        self
    }

    /// Standard output as text.
    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    /// Standard output and then standard error.
    pub fn all_text(&self) -> String {
        format!("{}{}", self.text(), self.stderr)
    }

    /// Standard output as JSON. The command must have succeeded.
    #[track_caller]
    pub fn json(&self) -> Value {
        self.assert_code(SUCCESS);
        serde_json::from_slice(&self.stdout).unwrap()
    }

    /// The first message in a report that was printed with `--json`.
    #[track_caller]
    pub fn first_message(&self) -> Value {
        self.json()["messages"][0].take()
    }

    /// The variables of the report's first message, as a JSON array.
    #[track_caller]
    pub fn variables(&self) -> Value {
        self.first_message()["variables"].take()
    }

    /// The names of those variables, in order.
    #[track_caller]
    pub fn variable_names(&self) -> Vec<String> {
        let mut names = Vec::new();
        for variable in self.variables().as_array().unwrap() {
            names.push(variable["name"].as_str().unwrap().to_owned());
        }
        names
    }

    #[track_caller]
    fn assert_code(&self, expected: i32) {
        assert_eq!(self.code, Some(expected), "{}", self.stderr);
    }
}
