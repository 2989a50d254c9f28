//! What the fuzz targets share.

pub mod properties;

/// The target of this name. With `VARWIRE_SEED_DIR` set, it first writes its seeds there.
#[macro_export]
macro_rules! target {
    ($name:literal) => {
        libfuzzer_sys::fuzz_target!(init: $crate::write_seeds($name), |input: &[u8]| $crate::properties::check($name, input));
    };
}

/// See [`target`].
pub fn write_seeds(target: &str) {
    let Some(folder) = std::env::var_os("VARWIRE_SEED_DIR") else {
        return;
    };
    for (index, seed) in properties::seeds(target).iter().enumerate() {
        std::fs::write(
            std::path::Path::new(&folder).join(format!("seed-{index}")),
            seed,
        )
        .unwrap();
    }
}
