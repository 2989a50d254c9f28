//! An envelope and named variables.

use std::collections::HashMap;
use std::fmt;
use std::sync::OnceLock;

use crate::memory::{ITEM_LEN, check_headroom, try_reserve, try_reserve_entry};
use crate::{Buffer, CallError, Description, Envelope, Error, ErrorKind, Name, Result, Variable};

/// Up to this many variables, comparing names beats hashing them.
const MAX_SCANNED_COUNT: usize = 16;

/// An [`Envelope`] and variables in order, each under a name of its own.
#[derive(Clone)]
pub struct Message<S = Buffer> {
    envelope: Envelope,
    variables: Vec<(Name, Variable<S>)>,
    /// The position of each name. It is built at the first look-up, since most receivers only
    /// iterate.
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
        Self::from(Envelope {
            call_id,
            is_reply: true,
            error: Some(error.into()),
            ..Envelope::default()
        })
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

    /// The names and descriptions, as [`Outline::new`](crate::Outline::new) takes them.
    pub fn descriptions(&self) -> Vec<(Name, Description)> {
        let variables = self.variables.iter();
        variables
            .map(|(name, variable)| (name.clone(), variable.description().clone()))
            .collect()
    }

    /// The variable of that name.
    pub fn get(&self, name: &str) -> Option<&Variable<S>> {
        let (_, variable) = &self.variables[self.position(name)?];
        Some(variable)
    }

    /// The variable of that name, for changing or replacing.
    pub fn get_mut(&mut self, name: &str) -> Option<&mut Variable<S>> {
        let position = self.position(name)?;
        let (_, variable) = &mut self.variables[position];
        Some(variable)
    }

    /// Takes out the variable of that name. The others keep their order.
    ///
    /// It takes time in proportion to the number of variables. To take them all, use
    /// [`into_parts`](Self::into_parts).
    pub fn remove(&mut self, name: &str) -> Option<Variable<S>> {
        let position = self.scan_for(name)?;
        // The later variables move up, so the index would be wrong.
        self.index.take();
        let (_, variable) = self.variables.remove(position);
        Some(variable)
    }

    /// Appends a variable.
    ///
    /// # Errors
    /// Fails if the name is taken, or if memory runs out.
    pub fn push(&mut self, name: impl Into<Name>, variable: Variable<S>) -> Result<()> {
        let name = name.into();
        if self.get(&name).is_some() {
            return Err(Error::from(ErrorKind::RepeatedName).in_variable(&name));
        }
        check_headroom(ITEM_LEN + name.len() as u64)?;
        try_reserve(&mut self.variables, 1)?;
        if let Some(index) = self.index.get_mut() {
            try_reserve_entry(index)?;
            index.insert(name.clone(), self.variables.len());
        }
        self.variables.push((name, variable));
        Ok(())
    }

    /// [`push`](Self::push), for chaining.
    ///
    /// # Errors
    /// As `push`.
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

    fn position(&self, name: &str) -> Option<usize> {
        if self.variables.len() <= MAX_SCANNED_COUNT {
            return self.scan_for(name);
        }
        let index = self.index.get_or_init(|| {
            let names = self.variables.iter().map(|(name, _)| name.clone());
            Box::new(names.zip(0..).collect())
        });
        index.get(name).copied()
    }

    fn scan_for(&self, name: &str) -> Option<usize> {
        self.variables.iter().position(|(other, _)| other == name)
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
