//! Compares messages and variables part by part, and words each difference.

use std::fmt::Debug;

use varwire::files::internal::escape;
use varwire::files::{Checkpoint, Progress, Tensor};
use varwire::{Description, Dist, Envelope, Lod, Result};

use super::values::{Comparison, Tolerance};
use crate::pairs;
use crate::report::{describe_patch, kind_name};

/// Collects the differences.
///
/// In each method, `a` is from the first file and `b` from the second.
pub struct Differences {
    tolerance: Option<Tolerance>,
    progress: Progress,
    /// What each new line starts with.
    prefix: String,
    findings: Findings,
}

#[derive(Default)]
pub struct Findings {
    /// Lines such as `w: shape: [2, 3] vs [3, 2]`.
    pub lines: Vec<String>,
    /// There can be lines without this, about values that are within the tolerance.
    pub are_different: bool,
}

impl Differences {
    pub fn new(tolerance: Option<Tolerance>, progress: Progress) -> Self {
        Self {
            tolerance,
            progress,
            prefix: String::new(),
            findings: Findings::default(),
        }
    }

    /// Makes the lines from here on say that they are about the message at `index`.
    pub fn start_message(&mut self, index: usize) {
        self.prefix = format!("message {index}: ");
    }

    pub fn into_findings(self) -> Findings {
        self.findings
    }

    /// Adds a line about `subject` if the two differ.
    pub fn compare<T: PartialEq + Debug>(&mut self, subject: &str, a: T, b: T) {
        if a != b {
            self.add(subject, &format!("{a:?} vs {b:?}"));
        }
    }

    /// Leaves out the metadata, which safetensors have too, and the call id, which has no meaning
    /// beyond its connection.
    pub fn compare_envelopes(&mut self, a: &Envelope, b: &Envelope) {
        self.compare("name", &a.name, &b.name);
        self.compare("asks for", &a.recv, &b.recv);
        self.compare("is a reply", a.is_reply, b.is_reply);
        self.compare("error", &a.error, &b.error);
    }

    /// Compares the variables that have the same name.
    pub fn compare_by_name(&mut self, a: &Checkpoint, b: &Checkpoint) -> Result<()> {
        for a_tensor in a.tensors() {
            match b.get(a_tensor.name()) {
                Ok(b_tensor) => self.compare_tensors(a_tensor, b_tensor)?,
                Err(_) => self.add(&escape(a_tensor.name()), "only in the first file"),
            }
        }
        for b_tensor in b.tensors() {
            if !a.contains(b_tensor.name()) {
                self.add(&escape(b_tensor.name()), "only in the second file");
            }
        }
        Ok(())
    }

    /// Compares the variables that have the same place. The lines use the names in `a`.
    pub fn compare_by_position(&mut self, a: &[&Tensor], b: &[&Tensor]) -> Result<()> {
        self.compare("number of variables", a.len(), b.len());
        for (a_tensor, b_tensor) in a.iter().zip(b) {
            self.compare_tensors(a_tensor, b_tensor)?;
        }
        Ok(())
    }

    fn compare_tensors(&mut self, a: &Tensor, b: &Tensor) -> Result<()> {
        let name = escape(a.name());
        self.compare_descriptions(&name, &a.description()?, &b.description()?);
        if a.dtype() != b.dtype() || a.shape() != b.shape() {
            return Ok(());
        }

        let mut comparison = Comparison::new(a.dtype(), self.tolerance);
        pairs::for_each_window(a, b, |start, a_bytes, b_bytes| {
            comparison.add(start, a_bytes, b_bytes);
            (self.progress)(a_bytes.len() as u64)
        })?;
        if let Some(text) = comparison.describe(a.shape()) {
            self.add_line(&name, &text);
            self.findings.are_different |= comparison.has_failed();
        }
        Ok(())
    }

    fn compare_descriptions(&mut self, name: &str, a: &Description, b: &Description) {
        // Most are equal, and this is far quicker than going part by part.
        if a == b {
            return;
        }

        if kind_name(a) == kind_name(b) {
            self.compare_same_kind(name, a, b);
        } else {
            self.compare(&format!("{name}: kind"), kind_name(a), kind_name(b));
        }

        let a_layout = a.layout().to_string();
        let b_layout = b.layout().to_string();
        self.compare(&format!("{name}: layout"), a_layout, b_layout);
        self.compare(
            &format!("{name}: dtype"),
            a.dtype().name(),
            b.dtype().name(),
        );
        self.compare(&format!("{name}: shape"), a.shape(), b.shape());
    }

    /// Compares the parts that only one kind of variable has.
    fn compare_same_kind(&mut self, name: &str, a: &Description, b: &Description) {
        self.compare_lods(name, a.lod(), b.lod());
        if let (Some(a_rows), Some(b_rows)) = (a.rows(), b.rows()) {
            self.compare(&format!("{name}: height"), a_rows.height(), b_rows.height());
            self.compare_lists(&format!("{name}: row ids"), a_rows.ids(), b_rows.ids());
        }
        if let (Some(a_dist), Some(b_dist)) = (a.dist(), b.dist()) {
            self.compare_dists(name, a_dist, b_dist);
        }
        if let (Some(a_patch), Some(b_patch)) = (a.patch(), b.patch()) {
            self.compare(
                &format!("{name}: patch"),
                describe_patch(a_patch),
                describe_patch(b_patch),
            );
        }
    }

    fn compare_lods(&mut self, name: &str, a: &Lod, b: &Lod) {
        let a = a.levels();
        let b = b.levels();
        self.compare(&format!("{name}: LoD levels"), a.len(), b.len());
        for (level, (a_offsets, b_offsets)) in a.iter().zip(b).enumerate() {
            let subject = format!("{name}: LoD level {level}");
            self.compare_lists(&subject, a_offsets.iter(), b_offsets.iter());
        }
    }

    fn compare_dists(&mut self, name: &str, a: &Dist, b: &Dist) {
        let subject = |part| format!("{name}: {part}");
        self.compare(&subject("rank"), a.rank(), b.rank());
        self.compare(&subject("global shape"), a.global_shape(), b.global_shape());

        let a = a.sharding();
        let b = b.sharding();
        self.compare(&subject("placements"), a.placements(), b.placements());
        self.compare(&subject("split rule"), a.split_rule(), b.split_rule());

        let a = a.mesh();
        let b = b.mesh();
        self.compare(&subject("mesh shape"), a.shape(), b.shape());
        self.compare(&subject("axis names"), a.axis_names(), b.axis_names());

        let a_ids = a.process_ids().iter();
        let b_ids = b.process_ids().iter();
        self.compare_lists(&subject("process ids"), a_ids, b_ids);
    }

    /// Compares lists that may be too long to print. It reports their lengths if those differ, and
    /// otherwise the first items that do.
    fn compare_lists<I>(&mut self, subject: &str, a: I, b: I)
    where
        I: ExactSizeIterator<Item: PartialEq + Debug>,
    {
        if a.len() != b.len() {
            self.compare(&format!("{subject}: count"), a.len(), b.len());
            return;
        }
        for (index, (a_item, b_item)) in a.zip(b).enumerate() {
            if a_item != b_item {
                self.compare(&format!("{subject}: first at {index}"), a_item, b_item);
                return;
            }
        }
    }

    fn add(&mut self, subject: &str, text: &str) {
        self.add_line(subject, text);
        self.findings.are_different = true;
    }

    fn add_line(&mut self, subject: &str, text: &str) {
        let line = format!("{}{subject}: {text}", self.prefix);
        self.findings.lines.push(line);
    }
}
