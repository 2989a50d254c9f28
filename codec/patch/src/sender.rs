//! Keeps the base that a receiver is known to have.

use varwire_core::{Message, Readable, Result, Scope};

/// Makes updates for one receiver, or for several that move in step.
///
/// It keeps a copy of what the receiver has, and moves that forward only when it is told that an
/// update has arrived. So after a lost update the next one still fits, and has its changes too.
///
/// ```
/// use varwire_core::{Scope, Variable};
/// use varwire_patch::{Sender, apply};
///
/// let mut trained = Scope::from_iter([("w", Variable::dense(&[100], vec![0f32; 100])?)]);
/// let mut served = Scope::new();
/// let mut sender = Sender::new();
/// for step in 0..3 {
///     trained.get_mut("w")?.values_mut::<f32>()?[step] = 1.0;
///     let update = sender.update(&trained)?;
///     let is_lost = step == 1;
///     if !is_lost {
///         apply(&mut served, &update)?;
///         sender.confirm(&update)?;
///     }
/// }
/// assert_eq!(served, trained);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Sender {
    base: Scope,
}

impl Sender {
    /// For a receiver that has nothing, or whose values are not known. The first update has every
    /// tensor whole.
    pub fn new() -> Self {
        Self::default()
    }

    /// For a receiver that has these values, such as those of the checkpoint that both have loaded.
    pub fn with_base(base: Scope) -> Self {
        Self { base }
    }

    /// The update from what the receiver has to `model`. It leaves the base as it is.
    ///
    /// # Errors
    /// Fails as [`diff`](crate::diff) does.
    pub fn update(&self, model: &Scope<impl Readable>) -> Result<Message> {
        crate::diff(&self.base, model)
    }

    /// Says that the receiver has applied `update`, which becomes part of the base. Saying so twice
    /// does no harm.
    ///
    /// If it is not known whether an update has arrived, send it again until it is.
    ///
    /// # Errors
    /// Fails as [`apply`](crate::apply()) does, if a patch is not for the base.
    pub fn confirm(&mut self, update: &Message) -> Result<()> {
        crate::apply(&mut self.base, update).map(drop)
    }
}
