//! Variables by name: what a peer sends from and receives into.

use std::collections::BTreeMap;

use crate::memory::check_headroom;
use crate::{
    Buffer, Envelope, Error, ErrorKind, Lent, Message, Name, Result, Storage, Variable, Writable,
};

/// Received values up to this size are always copied out of the input.
const SMALL_LEN: u64 = 64 << 10;

/// So are values this many times smaller than their message's mean, which bounds the extra
/// copying at that fraction of the message.
const SMALL_RATIO: u64 = 64;

/// A map from names to variables.
///
/// A scope takes a message whole or not at all, so a failed decode changes nothing. It copies a
/// small received value, which would otherwise keep a large input alive.
///
/// ```
/// use varwire_core::{Scope, Variable};
///
/// let mut server = Scope::new();
/// server.insert("w", Variable::dense(&[2], vec![1f32, 2.0])?);
/// let mut client = Scope::new();
/// client.declare("w");
///
/// let request = server.store(client.message("pull", &[], &["w"])?)?;
/// client.fill(server.reply(&request)?)?;
/// assert_eq!(client.get("w")?, server.get("w")?);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Scope<S = Buffer> {
    variables: BTreeMap<Name, Entry<S>>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Entry<S> {
    /// A name that has no value yet.
    Declared,
    Value(Variable<S>),
    /// Another name for the variable of this one, which is not tied itself.
    TiedTo(Name),
}

impl<S> Entry<S> {
    fn into_value(self) -> Option<Variable<S>> {
        match self {
            Self::Value(variable) => Some(variable),
            _ => None,
        }
    }
}

impl Scope {
    /// An empty scope of host variables. [`Default`] gives one for any storage.
    pub fn new() -> Self {
        Self::default()
    }
}

impl<S> Scope<S> {
    /// Sets a variable, and returns the one that it replaces.
    pub fn insert(&mut self, name: impl Into<Name>, variable: Variable<S>) -> Option<Variable<S>> {
        self.variables
            .insert(name.into(), Entry::Value(variable))?
            .into_value()
    }

    /// Makes a name known to [`fill`](Self::fill) without giving it a value.
    pub fn declare(&mut self, name: impl Into<Name>) {
        self.variables.entry(name.into()).or_insert(Entry::Declared);
    }

    /// Makes `alias` a second name for the variable `name`, as a model's tied weights have. What is
    /// written in place under one name shows under both. To insert or remove `alias` unties it.
    ///
    /// # Errors
    /// Fails if `name` has no variable, or if `alias` is in use.
    pub fn tie(&mut self, alias: impl Into<Name>, name: &str) -> Result<()> {
        let alias = alias.into();
        if self.variables.contains_key(&alias) {
            return Err(Error::from(ErrorKind::RepeatedName).in_variable(&alias));
        }
        let owner = self.owner(name)?.clone();
        self.variables.insert(alias, Entry::TiedTo(owner));
        Ok(())
    }

    /// The name under which the variable `name` was inserted, which differs if `name` is tied.
    #[doc(hidden)]
    pub fn owner(&self, name: &str) -> Result<&Name> {
        Ok(self.find(name).ok_or_else(|| unknown(name))?.0)
    }

    fn find(&self, name: &str) -> Option<(&Name, &Variable<S>)> {
        let mut found = self.variables.get_key_value(name)?;
        if let (_, Entry::TiedTo(owner)) = found {
            found = self.variables.get_key_value(owner)?;
        }
        match found {
            (owner, Entry::Value(variable)) => Some((owner, variable)),
            _ => None,
        }
    }

    /// Forgets a name, and returns its variable.
    pub fn remove(&mut self, name: &str) -> Option<Variable<S>> {
        self.variables.remove(name)?.into_value()
    }

    /// The variable of that name.
    ///
    /// # Errors
    /// [`ErrorKind::UnknownName`] if the name is unknown, or is only declared.
    pub fn get(&self, name: &str) -> Result<&Variable<S>> {
        Ok(self.find(name).ok_or_else(|| unknown(name))?.1)
    }

    /// The variable of that name, for changing.
    ///
    /// # Errors
    /// As [`get`](Self::get).
    pub fn get_mut(&mut self, name: &str) -> Result<&mut Variable<S>> {
        let owner = self.owner(name)?.clone();
        match self.variables.get_mut(&owner) {
            Some(Entry::Value(variable)) => Ok(variable),
            _ => Err(unknown(name)),
        }
    }

    /// The variables, ordered by name. One that is tied comes under each of its names.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, &Variable<S>)> {
        self.variables
            .iter()
            .filter_map(|(name, entry)| match entry {
                Entry::Value(variable) => Some((name, variable)),
                _ => Some((name, self.find(name)?.1)),
            })
    }

    /// The variables for changing, ordered by name. Each comes once, under the name that it was
    /// inserted with.
    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&Name, &mut Variable<S>)> {
        self.variables
            .iter_mut()
            .filter_map(|(name, entry)| match entry {
                Entry::Value(variable) => Some((name, variable)),
                _ => None,
            })
    }
}

impl<S: Writable> Scope<S> {
    /// The same variables and ties in lent memory, for calls that write in place. Shared values are
    /// copied first.
    ///
    /// # Errors
    /// Fails if there is no memory for those copies.
    pub fn lend(&mut self) -> Result<Scope<Lent<'_>>> {
        let mut variables = BTreeMap::new();
        for (name, entry) in &mut self.variables {
            let lent = match entry {
                Entry::Declared => Entry::Declared,
                Entry::Value(variable) => Entry::Value(variable.lend()?),
                Entry::TiedTo(owner) => Entry::TiedTo(owner.clone()),
            };
            variables.insert(name.clone(), lent);
        }
        Ok(Scope { variables })
    }
}

impl<S: Clone> Scope<S> {
    /// A request that carries the variables `send` and asks for `recv`. Values are shared.
    ///
    /// # Errors
    /// Fails if a name in `send` has no variable, or is repeated.
    pub fn message(&self, name: &str, send: &[&str], recv: &[&str]) -> Result<Message<S>> {
        let mut envelope = Envelope::new(name);
        envelope.recv = recv.iter().map(|&name| name.into()).collect();
        self.gather(envelope, send)
    }

    /// The reply to a request, carrying the variables that it asks for.
    ///
    /// # Errors
    /// Fails if one of those names has no variable, or is repeated.
    pub fn reply(&self, request: &Envelope) -> Result<Message<S>> {
        self.gather(request.reply(), &request.recv)
    }

    fn gather(&self, envelope: Envelope, names: &[impl AsRef<str>]) -> Result<Message<S>> {
        let mut message = Message::from(envelope);
        for name in names {
            let name = name.as_ref();
            message.push(name, self.get(name)?.clone())?;
        }
        Ok(message)
    }
}

impl<S: Storage> Scope<S> {
    /// Takes a message as a server does: variables that do not exist are created.
    ///
    /// # Errors
    /// Fails if the message is an error reply, or if memory runs out. Nothing has changed then.
    pub fn store(&mut self, message: Message<S>) -> Result<Envelope> {
        message.envelope().check_succeeded()?;
        let (envelope, mut variables) = message.into_parts();
        detach_small(&mut variables)?;
        // The nodes of a B-tree can be half empty.
        check_headroom(2 * size_of_val(variables.as_slice()) as u64)?;
        for (name, variable) in variables {
            self.insert(name, variable);
        }
        Ok(envelope)
    }

    /// Takes a message as a client does: as [`store`](Self::store), but every name must be inserted
    /// or declared already. Each variable is replaced whole, so its dtype and shape can change, and
    /// one that the message lacks stays as it was.
    ///
    /// # Errors
    /// As `store`, and if the message has a name that this scope does not know.
    pub fn fill(&mut self, message: Message<S>) -> Result<Envelope> {
        message.envelope().check_succeeded()?;
        for (name, _) in message.variables() {
            if !self.variables.contains_key(name) {
                return Err(unknown(name));
            }
        }
        self.store(message)
    }
}

impl<N: Into<Name>, S> FromIterator<(N, Variable<S>)> for Scope<S> {
    fn from_iter<I: IntoIterator<Item = (N, Variable<S>)>>(variables: I) -> Self {
        let mut scope = Self::default();
        for (name, variable) in variables {
            scope.insert(name, variable);
        }
        scope
    }
}

/// The variables of a message, as they are. Unlike [`Scope::store`], it copies nothing.
impl<S> From<Message<S>> for Scope<S> {
    fn from(message: Message<S>) -> Self {
        let (_, variables) = message.into_parts();
        variables.into_iter().collect()
    }
}

impl<S> Default for Scope<S> {
    fn default() -> Self {
        Self {
            variables: BTreeMap::new(),
        }
    }
}

/// Copies the small variables of a message out of the input that they are slices of.
fn detach_small<S: Storage>(variables: &mut [(Name, Variable<S>)]) -> Result<()> {
    let mut total_len = 0u64;
    for (_, variable) in variables.iter() {
        total_len = total_len.saturating_add(variable.byte_len());
    }
    let mean_len = total_len / variables.len().max(1) as u64;
    let small_len = SMALL_LEN.max(mean_len / SMALL_RATIO);
    for (name, variable) in variables {
        variable
            .detach(small_len)
            .map_err(|error| error.in_variable(name))?;
    }
    Ok(())
}

fn unknown(name: &str) -> Error {
    Error::from(ErrorKind::UnknownName).in_variable(name)
}
