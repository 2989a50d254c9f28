//! The index of a model that is split over several files, as model hubs have it:
//!
//! ```json
//! {"metadata": {"total_size": 8}, "weight_map": {"w": "model-00001-of-00002.safetensors"}}
//! ```

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::json;
use varwire_core::format::check_limit;
use varwire_core::{Error, Limits, Result};

use super::paths::{file_name, folder_of, inside};
use crate::read::detect::{is_json_index, without_byte_order_mark};
use crate::text::{abridged, escape};

/// Says which file holds each tensor.
#[derive(Debug, Default, PartialEq, Eq)]
#[doc(hidden)]
pub struct Index {
    /// For each tensor's name, a relative path that stays inside the folder.
    pub files: BTreeMap<String, PathBuf>,
}

#[derive(Deserialize)]
struct Document {
    weight_map: BTreeMap<String, String>,
}

/// Whether the file at `path`, which starts with `head`, is meant as an index.
pub(crate) fn is_index(path: &Path, head: &[u8]) -> bool {
    // Long metadata can push the key out of the head.
    let is_object = without_byte_order_mark(head)
        .trim_ascii_start()
        .starts_with(b"{");
    is_json_index(head) || (is_object && file_name(path).ends_with(".index.json"))
}

#[doc(hidden)]
impl Index {
    pub(crate) fn read(path: &Path, limits: &Limits) -> Result<Self> {
        // One byte over the limit is enough to refuse the file.
        let max_read_len = limits.max_header_len.saturating_add(1);
        let mut text = Vec::new();
        std::fs::File::open(path)?
            .take(max_read_len)
            .read_to_end(&mut text)?;
        Self::parse(&text, limits)
    }

    pub fn parse(text: &[u8], limits: &Limits) -> Result<Self> {
        check_limit!(limits, max_header_len, text.len())?;
        let document: Document =
            serde_json::from_slice(without_byte_order_mark(text)).map_err(|error| {
                Error::malformed(format!("invalid index: {:.300}", error.to_string()))
            })?;
        check_limit!(limits, max_variables, document.weight_map.len())?;
        if document.weight_map.is_empty() {
            return Err(Error::malformed("the index lists no tensors"));
        }

        let mut files = BTreeMap::new();
        for (name, file) in document.weight_map {
            check_limit!(limits, max_name_len, name.len().max(file.len()))?;
            let path = inside(&file).map_err(|error| error.in_variable(&name))?;
            files.insert(name, path);
        }
        Ok(Self { files })
    }

    /// The index as a document. `total_size` is the size of all values.
    pub fn to_json(&self, total_size: u64) -> String {
        let mut weight_map = serde_json::Map::new();
        for (name, path) in &self.files {
            weight_map.insert(name.clone(), path.to_string_lossy().into());
        }
        let document = json!({"metadata": {"total_size": total_size}, "weight_map": weight_map});
        format!("{document:#}\n")
    }

    /// The files that it lists, if it lies at `path`. Fails if any is missing, and names them all.
    pub(crate) fn existing_files(&self, path: &Path) -> Result<Vec<PathBuf>> {
        let mut paths = Vec::new();
        let mut missing_names = Vec::new();
        for file in BTreeSet::from_iter(self.files.values()) {
            let path = folder_of(path).join(file);
            if !path.try_exists().unwrap_or(true) {
                missing_names.push(escape(&file.to_string_lossy()).into_owned());
            }
            paths.push(path);
        }

        if !missing_names.is_empty() {
            let reason = format!("the folder is missing {}", abridged(missing_names.iter()));
            return Err(io::Error::new(io::ErrorKind::NotFound, reason).into());
        }
        Ok(paths)
    }
}
