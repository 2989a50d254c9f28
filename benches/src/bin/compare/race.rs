//! Times jobs against one another.
//!
//! The jobs take turns, so that a busy spell on the machine slows all of them and not just one.
//! Noise only ever adds time, so each job's best time is the one that counts.

use varwire_benches::timing::{Job, time};

use crate::table::format_seconds;

/// The number of rounds in a race. In a round, each side is timed once.
pub const ROUND_COUNT: usize = 10;

/// The best time of each job, in seconds.
pub fn race<const N: usize>(mut jobs: [Job<'_>; N]) -> [f64; N] {
    let mut best = [f64::INFINITY; N];
    for _ in 0..ROUND_COUNT {
        for (job, best) in jobs.iter_mut().zip(&mut best) {
            *best = best.min(time(job));
        }
    }
    best
}

/// The outcome of [`race_settings`], in seconds.
pub struct Times {
    pub ours: f64,
    pub theirs: f64,
}

/// Races two sides that have a job for each of their settings. A side's time is that of its fastest
/// setting.
pub fn race_settings(mut our_settings: Vec<Job<'_>>, mut peer_settings: Vec<Job<'_>>) -> Times {
    let mut best = Times {
        ours: f64::INFINITY,
        theirs: f64::INFINITY,
    };
    for _ in 0..ROUND_COUNT {
        for ours in &mut our_settings {
            best.ours = best.ours.min(time(ours));
        }
        for theirs in &mut peer_settings {
            best.theirs = best.theirs.min(time(theirs));
        }
    }
    best
}

/// How the time of some work grows when the work is made ten times as large.
pub struct Growth {
    /// 1 means that time grows in proportion, and less means that it grows faster.
    pub ratio: f64,
    /// The two times, for a person to read.
    pub detail: String,
}

impl Growth {
    /// Races a job against one that is ten times its size.
    pub fn measure(label: &str, small: Job<'_>, large: Job<'_>) -> Self {
        let [small, large] = race([small, large]);
        Self {
            ratio: 10.0 * small / large,
            detail: format!(
                "{label} {} then {}",
                format_seconds(small),
                format_seconds(large)
            ),
        }
    }
}
