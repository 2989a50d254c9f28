//! A message without its values.

use crate::repeats::check_distinct;
use crate::{Description, Envelope, Message, Name, Result, Variable};

/// What an [`Encoder`](crate::Encoder) must know of a message before it writes anything: the
/// descriptions of its variables, and its [`Envelope`], which has its name, metadata and call id.
#[derive(Clone, Copy, Debug)]
pub struct Outline<'a> {
    envelope: &'a Envelope,
    variables: Variables<'a>,
}

/// The variables come with their values or without. Either list is borrowed, and not copied.
#[derive(Clone, Copy, Debug)]
enum Variables<'a> {
    Whole(&'a [(Name, Variable)]),
    Described(&'a [(Name, Description)]),
}

impl<'a> Outline<'a> {
    /// The outline of a message whose values will come later.
    ///
    /// # Errors
    /// Fails if a name is repeated.
    pub fn new(envelope: &'a Envelope, variables: &'a [(Name, Description)]) -> Result<Self> {
        // These names lie in no input, so an error has no offset.
        check_distinct(variables, |_index| None)?;
        Ok(Self {
            envelope,
            variables: Variables::Described(variables),
        })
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
        (0..variables.count()).map(move |index| variables.get(index))
    }
}

impl<'a> Variables<'a> {
    #[inline]
    fn count(self) -> usize {
        match self {
            Self::Whole(list) => list.len(),
            Self::Described(list) => list.len(),
        }
    }

    #[inline]
    fn get(self, index: usize) -> (&'a Name, &'a Description) {
        match self {
            Self::Whole(list) => {
                let (name, variable) = &list[index];
                (name, variable.description())
            }
            Self::Described(list) => {
                let (name, description) = &list[index];
                (name, description)
            }
        }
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
