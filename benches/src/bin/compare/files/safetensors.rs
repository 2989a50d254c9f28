//! The safetensors side of the `files.*` rows. It has no checksums to verify.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use memmap2::Mmap;
use rayon::prelude::*;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use varwire::{Buffer, Message};

use super::THREAD_COUNT;

/// A way to load with the crate, which maps the file and leaves the copying to its user.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    thread_count: usize,
    memory: Memory,
}

#[derive(Clone, Copy, Debug)]
enum Memory {
    Vec,
    /// What varwire loads into, with huge pages for large tensors.
    Buffer,
}

impl Setting {
    pub fn all() -> Vec<Self> {
        let mut settings = Vec::new();
        for thread_count in [1, THREAD_COUNT] {
            for memory in [Memory::Vec, Memory::Buffer] {
                settings.push(Self {
                    thread_count,
                    memory,
                });
            }
        }
        settings
    }

    /// Every tensor of the file, in memory of its own.
    pub fn load(self, path: &Path) -> Result<Vec<(String, Buffer)>> {
        // SAFETY: the file is in this process's own temporary folder, and is complete.
        #[allow(unsafe_code)]
        let mapping = unsafe { Mmap::map(&File::open(path)?)? };
        let mut views = SafeTensors::deserialize(&mapping)?.tensors();
        // Threads finish together if the small tensors come last.
        views.sort_by_key(|(_, view)| std::cmp::Reverse(view.data().len()));

        let copy =
            |(name, view): (String, TensorView<'_>)| Ok((name, self.memory.copy(view.data())?));
        if self.thread_count == 1 {
            return views.into_iter().map(copy).collect();
        }
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.thread_count)
            .build()?;
        pool.install(|| views.into_iter().par_bridge().map(copy).collect())
    }
}

impl Memory {
    fn copy(self, values: &[u8]) -> Result<Buffer> {
        match self {
            Self::Vec => Ok(values.to_vec().into()),
            Self::Buffer => {
                let mut buffer = Buffer::zeroed(values.len() as u64)?;
                buffer.make_mut()?.copy_from_slice(values);
                Ok(buffer)
            }
        }
    }
}

pub fn check(loaded: &[(String, Buffer)], model: &Message) -> Result<()> {
    ensure!(
        loaded.len() == model.variables().len(),
        "safetensors lost a tensor"
    );
    for (name, values) in loaded {
        let saved = model.get(name).context("safetensors changed a name")?;
        ensure!(**values == *saved.bytes(), "safetensors changed {name}");
    }
    Ok(())
}

/// Saves a model of bf16 tensors. The crate does not sync.
pub fn save(model: &Message, path: &Path) -> Result<()> {
    let mut views = Vec::new();
    for (name, variable) in model.variables() {
        let shape = variable.shape().iter().map(|&dim| dim as usize).collect();
        views.push((
            name.as_str(),
            TensorView::new(Dtype::BF16, shape, variable.bytes())?,
        ));
    }
    Ok(safetensors::serialize_to_file(views, None, path)?)
}
