//! An envelope and named variables.

use std::{collections::HashMap, fmt, sync::OnceLock};

use crate::memory::{ITEM_LEN, check_headroom, try_reserve, trying};
use crate::{Buffer, CallError, Envelope, Error, ErrorKind, Name, Result, Variable};

/// Up to this many variables, comparing names beats hashing them.
const MAX_SCANNED: usize = 16;

/// An [`Envelope`] and variables in order, each under a name of its own.
#[derive(Clone)]
pub struct Message<S = Buffer> {
    envelope: Envelope,
    variables: Vec<(Name, Variable<S>)>,
    /// Built at the first look-up, since most receivers only iterate.
    #[allow(
        clippy::box_collection,
        reason = "a message is moved often and searched seldom"
    )]
    index: OnceLock<Box<HashMap<Name, usize>>>,
}

impl Message {
    /// An empty request.
    pub fn new(name: impl Into<Name>) -> Self {
        Envelope::new(name).into()
    }

    /// The reply that tells the caller of `call_id` that its call failed.
    pub fn error_reply(call_id: Option<u64>, error: impl Into<CallError>) -> Self {
        Envelope {
            call_id,
            is_reply: true,
            error: Some(error.into()),
            ..Envelope::default()
        }
        .into()
    }
}

impl<S> Message<S> {
    /// Everything but the variables.
    #[inline]
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// The envelope, for changing.
    pub fn envelope_mut(&mut self) -> &mut Envelope {
        &mut self.envelope
    }

    /// The variables with their names, in order.
    #[inline]
    pub fn variables(&self) -> &[(Name, Variable<S>)] {
        &self.variables
    }

    /// The variable of that name.
    pub fn get(&self, name: &str) -> Option<&Variable<S>> {
        let names = self.variables.iter().map(|(name, _)| name);
        let position = if self.variables.len() <= MAX_SCANNED {
            names.clone().position(|other| other == name)
        } else {
            self.index
                .get_or_init(|| Box::new(names.cloned().zip(0..).collect()))
                .get(name)
                .copied()
        };
        position.map(|position| &self.variables[position].1)
    }

    /// Appends a variable. Fails if the name is taken.
    pub fn push(&mut self, name: impl Into<Name>, variable: Variable<S>) -> Result<()> {
        let name = name.into();
        if self.get(&name).is_some() {
            return Err(Error::from(ErrorKind::RepeatedName).in_variable(&name));
        }
        check_headroom(ITEM_LEN + name.len() as u64)?;
        try_reserve(&mut self.variables, 1)?;
        if let Some(index) = self.index.get_mut() {
            let len = (2 * index.len() * size_of::<(Name, usize)>()) as u64;
            trying(|| index.try_reserve(1)).map_err(|_| ErrorKind::OutOfMemory { len })?;
            index.insert(name.clone(), self.variables.len());
        }
        self.variables.push((name, variable));
        Ok(())
    }

    /// [`push`](Self::push), for chaining.
    pub fn with(mut self, name: impl Into<Name>, variable: Variable<S>) -> Result<Self> {
        self.push(name, variable)?;
        Ok(self)
    }

    /// The envelope and the variables.
    pub fn into_parts(self) -> (Envelope, Vec<(Name, Variable<S>)>) {
        (self.envelope, self.variables)
    }

    /// A message of variables whose names are known to be distinct.
    #[doc(hidden)]
    #[inline]
    pub fn from_distinct(envelope: Envelope, variables: Vec<(Name, Variable<S>)>) -> Self {
        Self {
            envelope,
            variables,
            index: OnceLock::new(),
        }
    }
}

impl<S> From<Envelope> for Message<S> {
    fn from(envelope: Envelope) -> Self {
        Self::from_distinct(envelope, Vec::new())
    }
}

impl<S: PartialEq> PartialEq for Message<S> {
    fn eq(&self, other: &Self) -> bool {
        self.envelope == other.envelope && self.variables == other.variables
    }
}

impl<S: Eq> Eq for Message<S> {}

impl<S: fmt::Debug> fmt::Debug for Message<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Message")
            .field(&self.envelope)
            .field(&self.variables)
            .finish()
    }
}
