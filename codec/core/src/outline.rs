//! A message without its values.

use crate::format::find_repeat;
use crate::{Description, Envelope, Error, ErrorKind, Message, Name, Result, Variable};

/// An envelope and the descriptions of its variables: what an [`Encoder`](crate::Encoder) must know
/// before it writes anything.
#[derive(Clone, Copy, Debug)]
pub struct Outline<'a> {
    envelope: &'a Envelope,
    variables: Variables<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Variables<'a> {
    Whole(&'a [(Name, Variable)]),
    Described(&'a [(Name, Description)]),
}

impl<'a> Outline<'a> {
    /// The outline of a message whose values will come later. Fails if a name is repeated.
    pub fn new(envelope: &'a Envelope, variables: &'a [(Name, Description)]) -> Result<Self> {
        match find_repeat(variables)? {
            None => Ok(Self {
                envelope,
                variables: Variables::Described(variables),
            }),
            Some(at) => Err(Error::from(ErrorKind::RepeatedName).in_variable(&variables[at].0)),
        }
    }

    /// The message's envelope.
    #[inline]
    pub fn envelope(&self) -> &'a Envelope {
        self.envelope
    }

    /// The names and descriptions, in order.
    #[inline]
    pub fn variables(
        &self,
    ) -> impl ExactSizeIterator<Item = (&'a Name, &'a Description)> + DoubleEndedIterator + Clone + use<'a>
    {
        let variables = self.variables;
        let count = match variables {
            Variables::Whole(all) => all.len(),
            Variables::Described(all) => all.len(),
        };
        (0..count).map(move |index| match variables {
            Variables::Whole(all) => (&all[index].0, all[index].1.description()),
            Variables::Described(all) => (&all[index].0, &all[index].1),
        })
    }
}

impl Message {
    /// This message without its values.
    #[inline]
    pub fn outline(&self) -> Outline<'_> {
        Outline {
            envelope: self.envelope(),
            variables: Variables::Whole(self.variables()),
        }
    }
}
