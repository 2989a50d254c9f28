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
#[derive(Clone, Copy)]
pub struct Setting {
    thread_count: usize,
    pub memory: Memory,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Memory {
    /// A vector for each tensor, as the crate's users have.
    Vectors,
    /// What varwire loads into.
    HugePages,
}

/// A thread copies this much at a time, so that two can share a large tensor.
const STEP_LEN: usize = 8 << 20;

impl Setting {
    pub fn all() -> Vec<Self> {
        let mut settings = Vec::new();
        for thread_count in [1, THREAD_COUNT] {
            for memory in [Memory::Vectors, Memory::HugePages] {
                settings.push(Self {
                    thread_count,
                    memory,
                });
            }
        }
        settings
    }

    /// Every tensor of the file, in memory that the caller owns.
    pub fn load(self, path: &Path) -> Result<Vec<(String, Buffer)>> {
        // SAFETY: the file is in this process's own temporary folder, and is complete.
        #[allow(unsafe_code)]
        let mapping = unsafe { Mmap::map(&File::open(path)?)? };
        let mut views = SafeTensors::deserialize(&mapping)?.tensors();
        views.sort_by_key(|(_, view)| view.data().as_ptr());

        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(self.thread_count)
            .build()?;
        let buffers = pool.install(|| match self.memory {
            Memory::Vectors => Ok(views
                .par_iter()
                .map(|(_, view)| view.data().to_vec().into())
                .collect()),
            Memory::HugePages => copy_to_huge_pages(&views),
        })?;
        Ok(views
            .into_iter()
            .map(|(name, _)| name)
            .zip(buffers)
            .collect())
    }
}

fn copy_to_huge_pages(views: &[(String, TensorView<'_>)]) -> Result<Vec<Buffer>> {
    let lens: Vec<u64> = views
        .iter()
        .map(|(_, view)| view.data().len() as u64)
        .collect();
    let mut buffers = Buffer::zeroed_together(&lens)?;

    let mut steps = Vec::new();
    for (buffer, (_, view)) in buffers.iter_mut().zip(views) {
        steps.extend(
            buffer
                .make_mut()?
                .chunks_mut(STEP_LEN)
                .zip(view.data().chunks(STEP_LEN)),
        );
    }
    steps
        .into_par_iter()
        .for_each(|(to, from)| to.copy_from_slice(from));
    Ok(buffers)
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
