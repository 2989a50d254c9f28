//! Placements as they are typed and shown: `replicate`, `shard:DIM[:FACTOR]` or `partial[:REDUCTION]`.

use varwire::{Placement, Reduction, Sharding, SplitRule};

use crate::text::{abridged, escape};

pub fn parse(text: &str) -> Result<Placement, String> {
    use Reduction::*;
    let lower = text.to_ascii_lowercase();
    let parts: Vec<_> = lower.split(':').map(str::trim).collect();
    let shard = |dim: &str, factor: &str| {
        Some(Placement::Shard {
            dim: dim.parse().ok()?,
            order: 0,
            split_factor: factor.parse().ok()?,
        })
    };
    let placement = match parts[..] {
        ["replicate"] => Some(Placement::Replicate),
        ["shard", dim] => shard(dim, "1"),
        ["shard", dim, factor] => shard(dim, factor),
        ["partial"] => Some(Placement::Partial(Sum)),
        ["partial", name] => [Sum, Max, Min, Prod, Avg, Any, All]
            .into_iter()
            .find(|known| known.to_string() == name)
            .map(Placement::Partial),
        _ => None,
    };
    placement.ok_or_else(|| "write replicate, shard:DIM, shard:DIM:FACTOR, or partial:sum (or avg, max, min, prod, any or all); dims count from 0".into())
}

pub fn parse_split_rule(text: &str) -> Result<SplitRule, &'static str> {
    [SplitRule::Ceil, SplitRule::Balanced]
        .into_iter()
        .find(|rule| rule.to_string().eq_ignore_ascii_case(text))
        .ok_or("write ceil or balanced")
}

/// A sharding on one line.
pub fn describe(sharding: &Sharding) -> String {
    let mesh = sharding.mesh();
    let axes = mesh
        .axis_names()
        .iter()
        .zip(mesh.shape())
        .zip(sharding.placements());
    let axes = axes.map(|((name, size), placement)| {
        let placement = match *placement {
            Placement::Shard {
                dim,
                order,
                split_factor,
            } => {
                let factor = if split_factor == 1 {
                    String::new()
                } else {
                    format!(":{split_factor}")
                };
                format!(
                    "shard:{dim}{factor}{}",
                    if order == 0 {
                        String::new()
                    } else {
                        format!(" in turn {order}")
                    }
                )
            }
            Placement::Partial(reduction) => format!("partial:{reduction}"),
            _ => "replicate".into(),
        };
        format!("{}={size} {placement}", escape(name))
    });
    format!(
        "mesh [{}] of ranks {}, split {}",
        axes.collect::<Vec<_>>().join(", "),
        abridged(mesh.process_ids().iter()),
        sharding.split_rule()
    )
}
