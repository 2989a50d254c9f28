//! What the fuzz targets share. Each file in `fuzz_targets/` only names its row of the table in
//! [`properties`].

pub mod properties;
#[path = "../../tests/src/repair.rs"]
mod repair;

use std::path::PathBuf;

use properties::Target;

/// Makes the fuzz target of this name.
#[macro_export]
macro_rules! target {
    ($name:literal) => {
        libfuzzer_sys::fuzz_target!(
            init: $crate::write_seeds($name),
            |input: &[u8]| ($crate::properties::Target::named($name).check)(input)
        );
    };
}

/// Writes a target's seeds to the folder that `VARWIRE_SEED_DIR` names, if it is set. A target does
/// this when it starts, so the seeds are there before libFuzzer reads its corpus.
///
/// # Panics
/// Panics if there is no such target, or if a file cannot be written.
pub fn write_seeds(target_name: &str) {
    let Some(folder) = std::env::var_os("VARWIRE_SEED_DIR") else {
        return;
    };
    let folder = PathBuf::from(folder);
    let seeds = (Target::named(target_name).seeds)();
    for (index, seed) in seeds.iter().enumerate() {
        std::fs::write(folder.join(format!("seed-{index}")), seed).unwrap();
    }
}
