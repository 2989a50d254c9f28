//! The table of results, which also knows which rows were asked for.

use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::{Map, Value};

/// The rows that have been measured so far.
pub struct Table {
    /// Only rows whose names start with this are wanted.
    prefix: String,
    rows: Vec<Row>,
}

struct Row {
    name: String,
    /// Above 1 means that varwire is better.
    ratio: f64,
    /// The measurements behind the ratio, for a person to read.
    detail: String,
}

impl Table {
    pub fn new(prefix: String) -> Self {
        Self {
            prefix,
            rows: Vec::new(),
        }
    }

    /// Whether the row with this name was asked for.
    pub fn wants(&self, row: &str) -> bool {
        row.starts_with(&self.prefix)
    }

    /// Whether some row whose name starts with `group` could have been asked for.
    pub fn wants_any(&self, group: &str) -> bool {
        self.wants(group) || self.prefix.starts_with(group)
    }

    /// Adds a row, if it was asked for.
    pub fn add(&mut self, row: &str, ratio: f64, detail: String) {
        if self.wants(row) {
            self.rows.push(Row {
                name: row.into(),
                ratio,
                detail,
            });
        }
    }

    /// Adds a row that divides the time of `peer` by varwire's. Both are in seconds.
    pub fn add_times(&mut self, row: &str, ours: f64, peer: &str, theirs: f64) {
        let detail = format!(
            "varwire {}, {peer} {}",
            format_seconds(ours),
            format_seconds(theirs)
        );
        self.add(row, theirs / ours, detail);
    }

    /// Fails if the prefix matched no row.
    pub fn ensure_not_empty(&self) -> Result<()> {
        let prefix = &self.prefix;
        ensure!(!self.rows.is_empty(), "no row starts with {prefix:?}");
        Ok(())
    }

    /// Prints one JSON object, from row name to ratio.
    pub fn print_json(&self) {
        let mut ratios = Map::new();
        for row in &self.rows {
            ratios.insert(row.name.clone(), row.ratio.into());
        }
        println!("{}", Value::Object(ratios));
    }

    /// Prints a line for each row.
    pub fn print_text(&self) {
        for row in &self.rows {
            println!("{:<34}{:>11.3}   {}", row.name, row.ratio, row.detail);
        }
    }
}

/// A time in the unit that suits it, such as `1.34µs`.
pub fn format_seconds(seconds: f64) -> String {
    format!("{:.2?}", Duration::from_secs_f64(seconds))
}
