//! Making and applying updates.

use pyo3::prelude::*;
use varwire::files::Observer;
use varwire::patch::internal::{changes_index, diff_one, diff_with, mark_as_update};
use varwire::patch::{self, Outcome};
use varwire::{Envelope, ErrorKind, Message, Name, Patch, Scope, staging};

use crate::decoding::decode_message;
use crate::encoding::{Encoding, compression_named};
use crate::error::Result;
use crate::interpreter::Interpreter;
use crate::kinds::{EnvelopeFields, envelope_fields};
use crate::memory::Region;
use crate::parts::Parts;
use crate::targets::Targets;
use crate::tensors::{download, map, message_of, on_host, staged, staging_of};
use crate::view::Views;

/// A name, and the parts of its new tensor unless it is removed.
type Replacement = (String, Option<Parts>);

/// A decoded message that may have patches.
#[pyclass(frozen, module = "varwire._varwire")]
pub struct Update(pub Message);

#[pymethods]
impl Update {
    #[new]
    fn new(py: Python<'_>, data: &Bound<'_, PyAny>) -> Result<Self> {
        let input = Region::of_bytes(data)?;
        Ok(Self(py.detach(|| {
            // Its owner may use the memory again between the check and the commit.
            match input.is_writable {
                true => decode_message(&Region::owning(input.to_buffer())?),
                false => decode_message(&input),
            }
        })?))
    }

    fn envelope(&self) -> Result<EnvelopeFields> {
        Ok(envelope_fields(self.0.envelope().clone())?)
    }

    /// The update that does what this one and then `later` would.
    fn merged_with(&self, py: Python<'_>, later: &Self) -> Result<Self> {
        Ok(Self(py.detach(|| patch::merge(&self.0, &later.0))?))
    }

    fn encode(&self, compress: Option<&str>) -> Result<Encoding> {
        let mut message = self.0.clone();
        mark_as_update(&mut message);
        Encoding::of_frame(message, compression_named(compress)?)
    }

    /// Takes out what adds, removes or reshapes one of `views`. Returns the rest, and that.
    fn split(&self, views: Views<'_>) -> Result<(Self, Vec<Replacement>)> {
        let model = Scope::from(message_of(Envelope::default(), views)?);
        let mut rest = Message::from(self.0.envelope().clone());
        let mut others = Vec::new();
        for (name, incoming) in self.0.variables() {
            let base = model.get(name).ok();
            let fits = base.is_some_and(|base| {
                base.check_takes(incoming).is_ok() && !changes_index(base, incoming)
            });
            match incoming.patch() {
                Some(Patch::Removal) if base.is_some() => others.push((name.to_string(), None)),
                None if !fits => others.push((
                    name.to_string(),
                    Some(Parts::owning(name, incoming.clone())?),
                )),
                _ => rest.push(name, incoming.clone())?,
            }
        }
        Ok((Self(rest), others))
    }
}

#[pyfunction]
pub fn delta(
    py: Python<'_>,
    base: Views<'_>,
    new: Views<'_>,
    envelope: EnvelopeFields,
) -> Result<Update> {
    let base = message_of(Envelope::default(), base)?;
    let new = message_of(Envelope::default(), new)?;
    let mut update = py.detach(|| match staging_of(&[&base, &new])? {
        Some(staging) => map(
            staging.diff(&map(base, staged)?.into(), &map(new, staged)?.into())?,
            download,
        ),
        None => {
            let progress = Interpreter.begin(None);
            diff_with(
                &map(base, on_host)?.into(),
                &map(new, on_host)?.into(),
                |base, new| {
                    progress(new.byte_len())?;
                    diff_one(base, new)
                },
            )
        }
    })?;
    *update.envelope_mut() = envelope.into();
    Ok(Update(update))
}

/// An update that is known to fit its targets.
#[pyclass(module = "varwire._varwire")]
pub struct Checked {
    #[pyo3(get)]
    outcomes: Vec<(String, &'static str)>,
    /// It is `None` once it has been committed.
    pending: Option<Pending>,
}

struct Pending {
    targets: Targets,
    on_host: patch::Checked,
    on_gpus: Option<staging::Checked<staging::Cuda>>,
}

#[pyfunction]
pub fn check(py: Python<'_>, views: Views<'_>, update: &Update) -> Result<Checked> {
    let mut targets = Targets::of(views)?;
    let mut for_host = Message::from(update.0.envelope().clone());
    let mut for_gpus = for_host.clone();
    for (name, incoming) in update.0.variables() {
        if incoming.patch() != Some(&Patch::Removal) {
            targets.check_keeps_index(name, incoming)?;
        }
        match targets.on_gpus.get(name) {
            Ok(_) => for_gpus.push(name, incoming.clone())?,
            Err(_) => for_host.push(name, incoming.clone())?,
        }
    }

    let on_host = py.detach(|| patch::check(targets.on_host(), &for_host))?;
    let mut outcomes: Vec<_> = on_host.outcomes().iter().map(describe).collect();
    let mut on_gpus = None;
    if let Some(staging) = targets.staging()? {
        let checked = py.detach(|| staging.check(&targets.on_gpus, &for_gpus))?;
        outcomes.extend(checked.outcomes().iter().map(describe));
        on_gpus = Some(checked);
    }
    Ok(Checked {
        outcomes,
        pending: Some(Pending {
            targets,
            on_host,
            on_gpus,
        }),
    })
}

fn describe((name, outcome): &(Name, Outcome)) -> (String, &'static str) {
    let word = match outcome {
        Outcome::Unchanged => "unchanged",
        Outcome::AlreadyNew => "already_new",
        _ => "changed",
    };
    (name.to_string(), word)
}

#[pymethods]
impl Checked {
    /// `views` are new ones of the tensors that were checked.
    fn commit(&mut self, py: Python<'_>, views: Views<'_>) -> Result<()> {
        let committed = ErrorKind::Misuse("the patch has been committed already");
        let mut pending = self.pending.take().ok_or(committed)?;
        if !pending.targets.are_at(&views)? {
            return Err(
                ErrorKind::Misuse("a tensor has moved to other memory since the check").into(),
            );
        }
        for (_, view) in &views {
            // Work that reads the old values may have been queued since the check.
            view.wait(py)?;
        }
        py.detach(|| {
            if let Some(on_gpus) = pending.on_gpus {
                on_gpus.commit()?;
            }
            pending.on_host.commit(pending.targets.on_host());
            Ok(())
        })
    }
}
