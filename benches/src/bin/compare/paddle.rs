//! The `paddle.*` rows: against Paddle's own encoder and decoder, timed inside C++.

use anyhow::Result;
use varwire_benches::{paddle, time};

use crate::peers::{json_of, oracle, seconds};
use crate::table::{ALTERNATIONS, Table};

pub fn run(table: &mut Table) -> Result<()> {
    let mut rows = Vec::new();
    for name in paddle::ROWS
        .into_iter()
        .filter(|name| table.wants(&format!("paddle.{name}")))
    {
        rows.push((name, paddle::row(name)?, [f64::INFINITY; 3]));
    }
    if rows.is_empty() {
        return Ok(());
    }
    for _ in 0..ALTERNATIONS {
        let theirs = json_of(oracle(&["bench"]))?;
        for (name, job, [ours, encode, decode]) in &mut rows {
            let theirs = &theirs[name.trim_end_matches("_into")];
            *encode = encode.min(seconds(&theirs["encode_ns"])?);
            *decode = decode.min(seconds(&theirs["decode_ns"])?);
            *ours = ours.min(time(job));
        }
    }
    for (name, _, [ours, encode, decode]) in rows {
        let theirs = if name.ends_with("_into") {
            decode
        } else {
            encode + decode
        };
        table.add_times(&format!("paddle.{name}"), ours, "Paddle", theirs);
    }
    Ok(())
}
