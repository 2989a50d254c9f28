//! Decodes a stream whose bytes the package fetches, from a socket or a process group.
//!
//! For each message, the package calls `start` until that has an answer, then chooses where the values
//! go, and then calls `poll`. Whenever a call needs more input, the package calls `fetch`, or fills
//! the `window` or the `memory_at` a place and calls `advance`, or calls `push`.

use pyo3::prelude::*;
use pyo3::types::PyMemoryView;
use varwire::patch::internal::is_update;
use varwire::{Collector, Decoder, Description, ErrorKind, Name, either};

use crate::decoding::{Received, decoder};
use crate::error::Result;
use crate::kinds::envelope_fields;
use crate::memory::{Bytes, Region};
use crate::parts::{NamedParts, Parts, check_is_tensor};
use crate::patch::Update;
use crate::places::Destinations;
use crate::relay::Relay;
use crate::targets::Targets;
use crate::view::Views;

/// What is not read straight into a tensor is read this much at a time.
const BUFFER_LEN: usize = 128 << 10;

/// Fewer values than this are not worth a read of their own.
const MIN_DIRECT_LEN: usize = 16 << 10;

/// So much is still in the cache when it is checksummed.
const MAX_DIRECT_LEN: usize = 1 << 20;

const OUT_OF_TURN: ErrorKind = ErrorKind::Misuse("the message has not come to this step");

const BEGUN_OTHERWISE: ErrorKind =
    ErrorKind::Misuse("go on with the call and the tensors that this message was begun with");

#[pyclass(module = "varwire._varwire")]
pub struct Inbox {
    collector: Collector<either::Decoder>,
    /// What has been pushed and not yet decoded.
    input: varwire::Bytes,
    /// The message that has started.
    current: Option<Current>,
    /// Whether it has stopped inside a message.
    has_failed: bool,
}

struct Current {
    variables: Vec<(Name, Description)>,
    is_update: bool,
    is_error_reply: bool,
    /// It is `None` until the package has chosen.
    choice: Option<Choice>,
    /// Whether it is being taken as it is, in place of such a choice.
    is_kept_whole: bool,
}

/// Where a message's values go.
struct Choice {
    targets: Targets,
    /// If the targets are new memory, the region of each variable.
    regions: Vec<Region>,
    /// It is there if some targets are on GPUs.
    relay: Option<Relay>,
    /// They are worked out when they are first asked for.
    destinations: Option<Destinations>,
}

#[pymethods]
impl Inbox {
    #[new]
    fn new(max_len: u64) -> Self {
        Self {
            collector: Collector::new(decoder(max_len)),
            input: varwire::Bytes::new(),
            current: None,
            has_failed: false,
        }
    }

    /// Whether the next message is an update, or `None` if more input is needed to tell.
    fn start(&mut self, py: Python<'_>) -> Result<Option<bool>> {
        if self.has_failed {
            return Err(varwire::Error::already_failed().into());
        }
        if self.current.is_none() {
            self.current = py.detach(|| self.read_start())?;
        }
        Ok(self.current.as_ref().map(|current| current.is_update))
    }

    /// Fails unless the message has values for each of these tensors.
    fn check_covers(&self, views: Views<'_>) -> Result<()> {
        let current = self.current.as_ref().ok_or(OUT_OF_TURN)?;
        if current.choice.is_some() || current.is_error_reply {
            return Ok(());
        }
        let names = current.variables.iter().map(|(name, _)| name);
        if let Some(name) = Targets::of(views)?.missing_from(names).first() {
            let error = varwire::Error::from(ErrorKind::UnknownName).in_variable(name);
            return Err(error.in_context("in the message").into());
        }
        Ok(())
    }

    /// Has its values go to these tensors, or else to new memory. If an earlier call has chosen, and
    /// then timed out, that choice stands. An error leaves the message to be taken in another way.
    fn choose(&mut self, views: Option<Views<'_>>) -> Result<()> {
        let current = self.current.as_mut().ok_or(OUT_OF_TURN)?;
        if current.is_kept_whole {
            return Err(BEGUN_OTHERWISE.into());
        }
        let Some(earlier) = &current.choice else {
            current.choice = Some(match views {
                Some(views) => Choice::of_targets(&current.variables, views)?,
                None => Choice::of_new_memory(&current.variables)?,
            });
            return Ok(());
        };

        let is_same_choice = match views {
            Some(views) => earlier.targets.are_at(&views)?,
            None => earlier.regions.len() == current.variables.len(),
        };
        if !is_same_choice {
            return Err(BEGUN_OTHERWISE.into());
        }
        Ok(())
    }

    /// The message once it has ended, with its tensors if they are in new memory.
    fn poll(&mut self, py: Python<'_>) -> Result<Option<Received>> {
        let current = self.current.as_mut().ok_or(OUT_OF_TURN)?;
        let choice = current.choice.as_mut().ok_or(OUT_OF_TURN)?;
        let targets = &mut choice.targets;
        let outcome = py.detach(|| match &mut choice.relay {
            Some(relay) => relay.next_into(&mut self.collector, &mut self.input, targets),
            None => self.collector.next_into(&mut self.input, targets.on_host()),
        });
        let Some(outcome) = outcome.transpose() else {
            return Ok(None);
        };
        let regions = std::mem::take(&mut choice.regions);
        let variables = std::mem::take(&mut current.variables);

        let envelope = envelope_fields(self.end(outcome)?)?;
        let mut tensors = Vec::new();
        for ((name, description), region) in variables.iter().zip(regions) {
            tensors.push((name.clone(), Parts::new(description, region)?));
        }
        Ok(Some((envelope, NamedParts(tensors))))
    }

    /// In place of `choose` and `poll`: the message as it is, once it has ended.
    fn poll_update(&mut self, py: Python<'_>) -> Result<Option<Update>> {
        let current = self.current.as_mut().ok_or(OUT_OF_TURN)?;
        if current.choice.is_some() {
            return Err(BEGUN_OTHERWISE.into());
        }
        current.is_kept_whole = true;
        let outcome = py.detach(|| self.collector.next_message(&mut self.input));
        let Some(outcome) = outcome.transpose() else {
            return Ok(None);
        };
        let message = self.end(outcome)?;
        message.envelope().check_succeeded()?;
        Ok(Some(Update(message)))
    }

    /// The memory where the next `len` bytes of input belong, if they are raw values.
    fn window(&mut self, len: usize) -> Result<Option<Bytes>> {
        let window = self
            .whole_window()?
            .filter(|window| window.range().len() >= len);
        Ok(window.map(|window| Bytes(window.slice(0..len))))
    }

    /// The memory where the `len` bytes of raw values at `place` will belong, if that is known now.
    fn memory_at(&mut self, place: u64, len: usize) -> Result<Option<Bytes>> {
        let Some(Current {
            variables,
            choice: Some(choice),
            ..
        }) = &mut self.current
        else {
            return Ok(None);
        };
        if choice.relay.is_some() {
            return Ok(None);
        }
        let destinations = match &mut choice.destinations {
            Some(known) => known,
            unknown => unknown.insert(Destinations::new(variables, &choice.targets)?),
        };
        Ok(destinations.memory_at(place, len).map(Bytes))
    }

    /// Takes more input, which has been read into memory from `window` or `memory_at`.
    fn advance(&mut self, py: Python<'_>, filled: &Bytes) -> Result<()> {
        let Bytes(filled) = filled;
        if self.collector.is_refusing() {
            self.input = Region::owning(filled.to_buffer())?.to_buffer().to_bytes();
            return Ok(());
        }
        let len = filled.range().len();
        if self
            .window(len)?
            .is_none_or(|Bytes(window)| window.range() != filled.range())
        {
            return Err(varwire::Error::malformed(
                "values have come for another place than the next",
            )
            .into());
        }
        py.detach(|| self.collector.decoder_mut().accept_raw(filled.as_ref()))?;
        self.collector.advance_lent(len);
        Ok(())
    }

    /// Takes more input, which must not change afterwards.
    fn push(&mut self, data: &Bound<'_, PyAny>) -> Result<()> {
        if !self.input.is_empty() {
            return Err(ErrorKind::Misuse("the earlier input has not been decoded").into());
        }
        self.input = Region::of_bytes(data)?.to_buffer().to_bytes();
        Ok(())
    }

    /// Takes more input from `read(len)`, or from `fill(window)`. Returns false if that has ended.
    ///
    /// No Python runs between the read and the taking, so no signal handler can lose bytes there.
    fn fetch(&mut self, read: &Bound<'_, PyAny>, fill: &Bound<'_, PyAny>) -> Result<bool> {
        let window = self.whole_window()?;
        let Some(window) = window.filter(|window| window.range().len() >= MIN_DIRECT_LEN) else {
            self.push(&read.call1((BUFFER_LEN,))?)?;
            return Ok(!self.input.is_empty());
        };
        let py = fill.py();
        let offered = Bytes(window.slice(0..window.range().len().min(MAX_DIRECT_LEN)));
        let len = fill
            .call1((PyMemoryView::from(Bound::new(py, offered)?.as_any())?,))?
            .extract()?;
        if len > window.range().len() {
            return Err(ErrorKind::Misuse("the window is not that long").into());
        }
        self.advance(py, &Bytes(window.slice(0..len)))?;
        Ok(len > 0)
    }

    /// Says that the input has ended. Fails if that is inside a message.
    fn finish(&mut self) -> Result<()> {
        self.collector.finish()?;
        Ok(())
    }
}

impl Inbox {
    fn read_start(&mut self) -> varwire::Result<Option<Current>> {
        let Some((envelope, variables)) = self.collector.announced(&mut self.input)? else {
            return Ok(None);
        };
        let is_error_reply = envelope.error.is_some();
        // Nothing of an error reply is written.
        let variables = if is_error_reply { &[] } else { variables };
        Ok(Some(Current {
            variables: variables.to_vec(),
            is_update: is_update(envelope, variables.iter().map(|(_, variable)| variable)),
            is_error_reply,
            choice: None,
            is_kept_whole: false,
        }))
    }

    /// The memory where the next input belongs, as far as that is raw values.
    fn whole_window(&mut self) -> varwire::Result<Option<Region>> {
        let raw_len = self.collector.decoder().raw_len() as usize;
        let Some(Current {
            choice: Some(choice),
            ..
        }) = &mut self.current
        else {
            return Ok(None);
        };
        let window = self.collector.lent_window(choice.targets.on_host())?;
        let len = raw_len.min(window.len());
        if len == 0 || !self.input.is_empty() {
            return Ok(None);
        }
        let addresses = window[..len].as_ptr_range();
        Ok(choice.targets.region_at(addresses))
    }

    /// Ends the current message, and passes its outcome on.
    fn end<T>(&mut self, outcome: varwire::Result<T>) -> varwire::Result<T> {
        self.current = None;
        if let Err(error) = &outcome {
            let is_in_step =
                error.is_recoverable() || matches!(error.kind(), ErrorKind::CallFailed(_));
            self.has_failed = !is_in_step;
        }
        outcome
    }
}

impl Choice {
    fn of_new_memory(variables: &[(Name, Description)]) -> varwire::Result<Self> {
        for (name, description) in variables {
            check_is_tensor(name, description)?;
        }
        let (targets, regions) = Targets::allocate(variables)?;
        Ok(Self {
            targets,
            regions,
            relay: None,
            destinations: None,
        })
    }

    fn of_targets(variables: &[(Name, Description)], views: Views<'_>) -> varwire::Result<Self> {
        let targets = Targets::of(views)?;
        for (name, description) in variables {
            targets.check_takes(name, description)?;
        }
        let mut relay = None;
        if !variables.is_empty() && targets.staging()?.is_some() {
            relay = Some(Relay::new(&targets)?);
        }
        Ok(Self {
            targets,
            regions: Vec::new(),
            relay,
            destinations: None,
        })
    }
}
