//! Compares messages and variables part by part, and words each difference.

use std::fmt::Debug;

use varwire::{Dist, Envelope, Lod, Message, Name, Variable};

use crate::report::kind_name;
use crate::scalar::{Element, unravel};
use crate::text::{counted, escape};

/// The differences found so far, as lines such as `w: shape: [2, 3] vs [3, 2]`.
///
/// In each method, `a` is from the first file and `b` from the second.
#[derive(Default)]
pub struct Differences {
    /// What each new line starts with.
    prefix: String,
    lines: Vec<String>,
}

impl Differences {
    /// Makes the lines from here on say that they are about the message at `index`.
    pub fn start_message(&mut self, index: usize) {
        self.prefix = format!("message {index}: ");
    }

    pub fn into_lines(self) -> Vec<String> {
        self.lines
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
    pub fn compare_by_name(&mut self, a: &Message, b: &Message) {
        for (name, a_variable) in a.variables() {
            match b.get(name) {
                Some(b_variable) => self.compare_variables(name, a_variable, b_variable),
                None => self.add(&escape(name), "only in the first file"),
            }
        }
        for (name, _) in b.variables() {
            if a.get(name).is_none() {
                self.add(&escape(name), "only in the second file");
            }
        }
    }

    /// Compares the variables that have the same place. The lines use the names in `a`.
    pub fn compare_by_position(&mut self, a: &[&(Name, Variable)], b: &[&(Name, Variable)]) {
        self.compare("number of variables", a.len(), b.len());
        for ((name, a_variable), (_, b_variable)) in a.iter().zip(b) {
            self.compare_variables(name, a_variable, b_variable);
        }
    }

    fn compare_variables(&mut self, name: &str, a: &Variable, b: &Variable) {
        // Most variables are equal, and this is far quicker than going part by part.
        if a == b {
            return;
        }
        let name = escape(name);

        if kind_name(a) == kind_name(b) {
            self.compare_same_kind(&name, a, b);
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

        if a.dtype() == b.dtype() && a.shape() == b.shape() {
            self.compare_values(&name, a, b);
        }
    }

    /// Compares the parts that only one kind of variable has.
    fn compare_same_kind(&mut self, name: &str, a: &Variable, b: &Variable) {
        self.compare_lods(name, a.lod(), b.lod());
        if let (Some(a_rows), Some(b_rows)) = (a.rows(), b.rows()) {
            self.compare(&format!("{name}: height"), a_rows.height(), b_rows.height());
            self.compare_lists(&format!("{name}: row ids"), a_rows.ids(), b_rows.ids());
        }
        if let (Some(a_dist), Some(b_dist)) = (a.dist(), b.dist()) {
            self.compare_dists(name, a_dist, b_dist);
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

    /// Counts the elements whose bits differ, and shows the first of them.
    fn compare_values(&mut self, name: &str, a: &Variable, b: &Variable) {
        debug_assert_eq!(a.bytes().len(), b.bytes().len());
        let dtype = a.dtype();
        let a_elements = a.bytes().chunks(dtype.element_len());
        let b_elements = b.bytes().chunks(dtype.element_len());
        let element_count = a_elements.len();

        let pairs = a_elements.zip(b_elements).enumerate();
        let mut unequal_pairs = pairs.filter(|(_, (a_bytes, b_bytes))| a_bytes != b_bytes);
        let Some((position, (a_bytes, b_bytes))) = unequal_pairs.next() else {
            return;
        };
        let unequal_count = 1 + unequal_pairs.count();

        let text = format!(
            "{unequal_count} of {} differ, first at {:?}: {} vs {}",
            counted(element_count, "value"),
            unravel(position as u64, a.shape()),
            Element::new(dtype, a_bytes),
            Element::new(dtype, b_bytes),
        );
        self.add(name, &text);
    }

    fn add(&mut self, subject: &str, text: &str) {
        self.lines.push(format!("{}{subject}: {text}", self.prefix));
    }
}
