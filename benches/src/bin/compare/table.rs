//! The rows that were asked for, and their results.

use anyhow::{Result, ensure};
use varwire_benches::Job;

/// Each side of a row runs this many times, in turn with the other, and its best time counts.
pub const ALTERNATIONS: usize = 10;

/// The best time of each job.
pub fn race<const N: usize>(mut jobs: [Job<'_>; N]) -> [f64; N] {
    let mut best = [f64::INFINITY; N];
    for _ in 0..ALTERNATIONS {
        best.iter_mut()
            .zip(&mut jobs)
            .for_each(|(best, job)| *best = best.min(varwire_benches::time(job)));
    }
    best
}

pub struct Table {
    prefix: String,
    rows: Vec<(String, f64, String)>,
}

impl Table {
    pub fn new(prefix: String) -> Self {
        Self {
            prefix,
            rows: Vec::new(),
        }
    }

    pub fn wants(&self, row: &str) -> bool {
        row.starts_with(&self.prefix)
    }

    /// Whether some row that starts with `group` could be wanted.
    pub fn wants_any(&self, group: &str) -> bool {
        self.wants(group) || self.prefix.starts_with(group)
    }

    pub fn add(&mut self, row: &str, ratio: f64, detail: String) {
        if self.wants(row) {
            self.rows.push((row.into(), ratio, detail));
        }
    }

    /// Adds a row of two times in seconds.
    pub fn add_times(&mut self, row: &str, ours: f64, peer: &str, theirs: f64) {
        self.add(
            row,
            theirs / ours,
            format!("varwire {}, {peer} {}", time(ours), time(theirs)),
        );
    }

    /// Adds a row of the worst of some cases, each a job and one that is ten times its size. 1 means
    /// that time grows in proportion.
    pub fn add_scaling(&mut self, row: &str, cases: Vec<(&str, [Job<'_>; 2])>) {
        let (mut worst, mut details) = (f64::INFINITY, Vec::new());
        for (name, jobs) in cases {
            let [small, large] = race(jobs);
            worst = worst.min(10.0 * small / large);
            details.push(format!("{name} {} then {}", time(small), time(large)));
        }
        self.add(row, worst, details.join(", "));
    }

    pub fn print(&self, json: bool) -> Result<()> {
        ensure!(
            !self.rows.is_empty(),
            "no row starts with {:?}",
            self.prefix
        );
        if json {
            let ratios = self
                .rows
                .iter()
                .map(|(row, ratio, _)| (row.clone(), (*ratio).into()));
            println!("{}", serde_json::Value::Object(ratios.collect()));
        } else {
            for (row, ratio, detail) in &self.rows {
                println!("{row:<34}{ratio:>11.3}   {detail}");
            }
        }
        Ok(())
    }
}

fn time(seconds: f64) -> String {
    format!("{:.2?}", std::time::Duration::from_secs_f64(seconds))
}
