//! Placements as the user types them and as the tool shows them.
//!
//! A placement says what the ranks along one axis of a mesh hold of a tensor. It is written
//! `replicate`, `shard:DIM[:FACTOR]`, `blocks:DIM:SIZE` or `partial[:REDUCTION]`.

use varwire::{Placement, Reduction, Sharding, SplitRule};

use varwire::files::internal::{abridged, escape};

const REDUCTIONS: [Reduction; 7] = [
    Reduction::Sum,
    Reduction::Max,
    Reduction::Min,
    Reduction::Prod,
    Reduction::Avg,
    Reduction::Any,
    Reduction::All,
];

/// Parses one item of `--place`.
pub fn parse(text: &str) -> Result<Placement, &'static str> {
    let lower_case = text.to_ascii_lowercase();
    let parts: Vec<&str> = lower_case.split(':').map(str::trim).collect();
    let placement = match parts[..] {
        ["replicate"] => Some(Placement::Replicate),
        ["shard", dim] => parse_shard(dim, "1"),
        ["shard", dim, split_factor] => parse_shard(dim, split_factor),
        ["blocks", dim, block_size] => parse_blocks(dim, block_size),
        ["partial"] => Some(Placement::Partial(Reduction::Sum)),
        ["partial", reduction] => parse_reduction(reduction).map(Placement::Partial),
        _ => None,
    };
    placement.ok_or(
        "write replicate, shard:DIM, shard:DIM:FACTOR, blocks:DIM:SIZE, or partial:sum \
         (or avg, max, min, prod, any or all); dims count from 0",
    )
}

fn parse_shard(dim: &str, split_factor: &str) -> Option<Placement> {
    Some(Placement::Shard {
        dim: dim.parse().ok()?,
        // With equal orders, axes that cut the same dim do so in the order of the mesh.
        order: 0,
        split_factor: split_factor.parse().ok()?,
    })
}

fn parse_blocks(dim: &str, block_size: &str) -> Option<Placement> {
    Some(Placement::blocks(
        dim.parse().ok()?,
        block_size.parse().ok()?,
    ))
}

fn parse_reduction(name: &str) -> Option<Reduction> {
    REDUCTIONS
        .into_iter()
        .find(|reduction| reduction.to_string() == name)
}

/// Parses the value of `--split`.
pub fn parse_split_rule(text: &str) -> Result<SplitRule, &'static str> {
    [SplitRule::Ceil, SplitRule::Balanced]
        .into_iter()
        .find(|rule| rule.to_string().eq_ignore_ascii_case(text))
        .ok_or("write ceil or balanced")
}

/// A sharding on one line: each axis with its size and placement, the ranks, and the split rule.
pub fn describe(sharding: &Sharding) -> String {
    let mesh = sharding.mesh();
    let mut axes = Vec::new();
    for (axis, &placement) in sharding.placements().iter().enumerate() {
        let name = escape(&mesh.axis_names()[axis]);
        let size = mesh.shape()[axis];
        axes.push(format!("{name}={size} {}", placement_text(placement)));
    }

    format!(
        "mesh [{}] of ranks {}, split {}",
        axes.join(", "),
        abridged(mesh.process_ids().iter()),
        sharding.split_rule()
    )
}

fn placement_text(placement: Placement) -> String {
    match placement {
        Placement::Shard {
            dim,
            order,
            split_factor: 1,
        } => format!("shard:{dim}{}", turn_text(order)),
        Placement::Shard {
            dim,
            order,
            split_factor,
        } => format!("shard:{dim}:{split_factor}{}", turn_text(order)),
        Placement::Blocks {
            dim,
            order,
            block_size,
        } => format!("blocks:{dim}:{block_size}{}", turn_text(order)),
        Placement::Partial(reduction) => format!("partial:{reduction}"),
        _ => "replicate".into(),
    }
}

fn turn_text(order: u32) -> String {
    match order {
        0 => String::new(),
        _ => format!(" in turn {order}"),
    }
}
