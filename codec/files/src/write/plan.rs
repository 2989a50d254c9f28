//! Decides which files a model folder has, and which variables each holds.

use std::collections::HashSet;
use std::ops::Range;
use std::path::PathBuf;

use varwire_core::{Description, Envelope, Error, Name, Result};

use crate::Format;
use crate::folder::index::Index;
use crate::folder::names::Names;
use crate::folder::paths::inside;
use crate::text::escape;

/// What a file takes besides its variables and its metadata is less than this, in either format.
const FILE_OVERHEAD_LEN: u64 = 512;

/// And so is what a variable takes besides its values, its name and its dims.
const VARIABLE_OVERHEAD_LEN: u64 = 256;

/// A dim takes up to 20 digits and a comma.
const DIM_LEN: u64 = 21;

/// A frame adds a chunk's header and a seal's entry, 24 bytes, to each 256 KiB.
const VALUE_BYTES_PER_OVERHEAD_BYTE: u64 = 10_000;

pub struct PlannedFile {
    /// Its path within the folder.
    pub name: PathBuf,
    /// The positions of its variables.
    pub variables: Range<usize>,
}

/// Fills one file after another with `variables`, as far as `max_file_len` allows.
pub fn split_by_size(
    names: Names,
    envelope: &Envelope,
    variables: &[(Name, Description)],
    max_file_len: u64,
) -> Vec<PlannedFile> {
    let mut empty_file_len = FILE_OVERHEAD_LEN + text_len(&envelope.name);
    for (key, value) in &envelope.metadata {
        empty_file_len += text_len(key) + text_len(value);
    }

    let mut runs = Vec::new();
    let mut first = 0;
    let mut file_len = empty_file_len;
    for (position, (name, description)) in variables.iter().enumerate() {
        let len = max_stored_len(name, description);
        if position > first && file_len.saturating_add(len) > max_file_len {
            runs.push(first..position);
            first = position;
            file_len = empty_file_len;
        }
        file_len = file_len.saturating_add(len);
    }
    runs.push(first..variables.len());

    let file_count = runs.len();
    let mut files = Vec::new();
    for (number, variables) in (1..).zip(runs) {
        let name = match file_count {
            1 => names.single(),
            _ => names.numbered(number, file_count),
        };
        files.push(PlannedFile {
            name: name.into(),
            variables,
        });
    }
    files
}

/// Gives each variable a file that is named after it, as Paddle does. Fails if a name would not come
/// back as it is when the folder is read.
pub fn split_by_name(variables: &[(Name, Description)]) -> Result<Vec<PlannedFile>> {
    if variables.is_empty() {
        return Err(Error::unrepresentable(
            "a folder of Paddle's variables needs at least one",
        ));
    }
    let names: HashSet<&str> = variables.iter().map(|(name, _)| name.as_str()).collect();

    let mut files = Vec::new();
    for (position, (name, _)) in variables.iter().enumerate() {
        let path = inside(name)?;
        let is_hidden = name
            .split('/')
            .any(|part| part.is_empty() || part.starts_with('.'));
        if is_hidden || Format::of_path(&path).is_some() {
            return Err(Error::unrepresentable(format!(
                "{name:?} cannot name a variable's file"
            )));
        }
        for (slash, _) in name.match_indices('/') {
            if names.contains(&name[..slash]) {
                let subfolder = escape(&name[..slash]);
                let reason = format!("its subfolder {subfolder} is the file of another variable");
                return Err(Error::unrepresentable(reason).in_variable(name));
            }
        }
        files.push(PlannedFile {
            name: path,
            variables: position..position + 1,
        });
    }
    Ok(files)
}

pub fn index_of(files: &[PlannedFile], variables: &[(Name, Description)]) -> Index {
    let mut index = Index::default();
    for file in files {
        for (name, _) in &variables[file.variables.clone()] {
            index.files.insert(name.to_string(), file.name.clone());
        }
    }
    index
}

fn max_stored_len(name: &str, description: &Description) -> u64 {
    let tensor = description.subject();
    let mut len = VARIABLE_OVERHEAD_LEN + text_len(name) + DIM_LEN * tensor.shape().len() as u64;
    len += VARIABLE_OVERHEAD_LEN * description.lod().levels().len() as u64;
    if let Some(dist) = tensor.dist() {
        let mesh = dist.sharding().mesh();
        len += VARIABLE_OVERHEAD_LEN * mesh.shape().len() as u64
            + size_of_val(mesh.process_ids()) as u64;
    }
    let values_len = description
        .byte_len()
        .saturating_add(description.index_len());
    values_len.saturating_add(len + values_len / VALUE_BYTES_PER_OVERHEAD_BYTE)
}

/// The size of `text` in a header. JSON escapes more than a frame does, and a frame has longer offsets.
fn text_len(text: &str) -> u64 {
    serde_json::Value::from(text).to_string().len() as u64 + 16
}
