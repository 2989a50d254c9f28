//! The flags that say how each variable is spread over the mesh.

use std::str::FromStr;

use anyhow::{Context, Result};
use varwire::{Limits, Mesh, Placement, Sharding, SplitRule, check_limit};

use crate::filter::Glob;
use crate::placement;
use crate::usage::Usage;

#[derive(clap::Args)]
pub struct RuleArgs {
    /// The size of each axis, such as 2,3
    #[arg(long, value_name = "SIZES", value_delimiter = ',', required = true)]
    #[arg(value_parser = parse_number)]
    mesh: Vec<u64>,
    /// For each axis: replicate, shard:DIM, shard:DIM:FACTOR, blocks:DIM:SIZE or partial:REDUCTION
    #[arg(long, value_name = "PLACEMENTS", value_delimiter = ',')]
    #[arg(value_parser = placement::parse, required_unless_present = "rules")]
    place: Vec<Placement>,
    /// Place the variables whose names match so; may be repeated. The first rule that matches counts.
    /// Other variables go by --place, or are replicated without it
    #[arg(long = "rule", value_name = "GLOB=PLACEMENTS")]
    rules: Vec<Rule>,
    /// The process ids, row-major; by default 0, 1, 2 and so on
    #[arg(long, value_name = "IDS", value_delimiter = ',', value_parser = parse_number)]
    ranks: Vec<u64>,
    /// How to cut 10 over 4: ceil gives 3,3,3,1 as Paddle 3 does, and balanced 3,3,2,2 as
    /// Paddle 2.6 does
    #[arg(long, value_name = "RULE", default_value = "ceil")]
    #[arg(value_parser = placement::parse_split_rule)]
    split: SplitRule,
}

/// One `--rule GLOB=PLACEMENTS`.
#[derive(Clone)]
struct Rule {
    glob: Glob,
    placements: Vec<Placement>,
}

/// Gives each variable its sharding. All have the same mesh.
pub struct Rules {
    by_name: Vec<(Glob, Sharding)>,
    otherwise: Sharding,
}

impl Rules {
    pub fn new(args: &RuleArgs, limits: &Limits) -> Result<Self> {
        // This comes before the mesh is made, since a mesh lists all of its ranks.
        let rank_count = args.mesh.iter().copied().fold(1, u64::saturating_mul);
        check_limit!(limits, max_mesh_ranks, rank_count).context("the size of the mesh")?;
        Ok(Self::of_flags(args).map_err(Usage::new)?)
    }

    fn of_flags(args: &RuleArgs) -> varwire::Result<Self> {
        let mut mesh = Mesh::of_shape(&args.mesh)?;
        if !args.ranks.is_empty() {
            mesh = Mesh::new(&args.mesh, args.ranks.clone(), mesh.axis_names())?;
        }
        let sharding = |placements: &[Placement]| {
            Sharding::new(mesh.clone(), placements)
                .map(|sharding| sharding.with_split_rule(args.split))
        };

        let mut by_name = Vec::new();
        for rule in &args.rules {
            by_name.push((rule.glob.clone(), sharding(&rule.placements)?));
        }
        let otherwise = match &args.place[..] {
            [] => sharding(&vec![Placement::Replicate; args.mesh.len()])?,
            placements => sharding(placements)?,
        };
        Ok(Self { by_name, otherwise })
    }

    pub fn mesh(&self) -> &Mesh {
        self.otherwise.mesh()
    }

    pub fn sharding_of(&self, name: &str) -> &Sharding {
        // Every pattern is tried, so that each learns whether it matches.
        let mut first = &self.otherwise;
        for (glob, sharding) in self.by_name.iter().rev() {
            if glob.matches(name) {
                first = sharding;
            }
        }
        first
    }

    /// Fails if a rule has matched no variable.
    pub fn check_used(&self) -> Result<()> {
        self.by_name
            .iter()
            .try_for_each(|(glob, _)| glob.check_used("--rule"))
    }
}

impl FromStr for Rule {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        // A name can have an equals sign, but a placement cannot.
        let (glob, placements) = text.rsplit_once('=').context("write GLOB=PLACEMENTS")?;
        let placements: Result<_, _> = placements.split(',').map(placement::parse).collect();
        Ok(Self {
            glob: glob.parse()?,
            placements: placements.map_err(anyhow::Error::msg)?,
        })
    }
}

fn parse_number(text: &str) -> Result<u64, &'static str> {
    text.trim()
        .parse()
        .map_err(|_| "write whole numbers with commas between them, such as 2,3")
}
