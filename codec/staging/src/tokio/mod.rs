//! Staging for tasks of tokio. No call here makes a task's thread wait for a slot or a device.
//!
//! A device can only be asked whether it has finished, or be waited for. So each wait runs on one
//! of the runtime's threads for blocking work, and wakes the task when it is over.
//!
//! ```
//! use varwire_core::{Envelope, Message, Variable};
//! use varwire_frame::{Decoder, Encoder};
//! use varwire_io::tokio::Reader;
//! use varwire_staging::{Host, Place, Staging};
//!
//! # tokio::runtime::Builder::new_current_thread().build()?.block_on(async {
//! let staging = Staging::new(vec![Host::new(0)])?.into_tokio();
//! let weights = Variable::dense(&[2], vec![1f32, 2.0])?;
//! let on_device = staging.upload(&weights, Place::Device(0)).await?;
//! let message = Message::from(Envelope::new("push")).with("w", on_device)?;
//!
//! let mut sent = Vec::new();
//! let mut encoding = staging.encode(&message, Encoder::new())?;
//! while let Some(piece) = encoding.next().await {
//!     sent.extend_from_slice(&piece?);
//! }
//!
//! let mut reader = Reader::new(&sent[..], Decoder::new());
//! let received = staging.collector(0)?.read_message(&mut reader).await?.unwrap();
//! assert_eq!(staging.download(received.get("w").unwrap()).await?, weights);
//! # Ok::<(), varwire_core::Error>(())
//! # })?;
//! # Ok::<(), varwire_core::Error>(())
//! ```

mod collector;
mod encoding;
mod offload;

use varwire_core::{Encoder, Message, Result, Variable};

use crate::{Device, Place, Values};
pub use collector::Collector;
pub use encoding::Encoding;
use offload::offload;

/// The calls of a [`Staging`](crate::Staging), for tasks. It is made by
/// [`into_tokio`](crate::Staging::into_tokio), and a clone shares its devices and its pool.
///
/// Its futures, and those of what it makes, panic outside a tokio runtime.
#[derive(Clone, Debug)]
pub struct Staging<D: Device>(crate::Staging<D>);

impl<D: Device> crate::Staging<D> {
    /// This staging, with calls that tasks can await.
    pub fn into_tokio(self) -> Staging<D> {
        Staging(self)
    }
}

impl<D: Device> Staging<D> {
    /// The same staging, with the calls that block.
    pub fn blocking(&self) -> &crate::Staging<D> {
        &self.0
    }

    /// Copies a host variable to `place`. The copy has finished when this returns.
    ///
    /// # Errors
    /// Fails as the [blocking call](crate::Staging::upload) does.
    pub async fn upload(&self, variable: &Variable, place: Place) -> Result<Variable<Values<D>>> {
        let staging = self.0.clone();
        let variable = variable.clone();
        let upload = move || {
            let uploaded = staging.upload(&variable, place)?;
            uploaded.storage().wait()?;
            Ok(uploaded)
        };
        offload(upload).await?
    }

    /// Copies a variable to the host, once its values are ready.
    ///
    /// # Errors
    /// Fails as the [blocking call](crate::Staging::download) does.
    pub async fn download(&self, variable: &Variable<Values<D>>) -> Result<Variable> {
        let staging = self.0.clone();
        let variable = variable.clone();
        offload(move || staging.download(&variable)).await?
    }

    /// Encodes a message to the same bytes as the [blocking call](crate::Staging::encode).
    ///
    /// # Errors
    /// Fails as that does.
    pub fn encode<E>(&self, message: &Message<Values<D>>, encoder: E) -> Result<Encoding<D, E>>
    where
        E: Encoder + Send + 'static,
    {
        Ok(Encoding::new(self.0.encode(message, encoder)?))
    }

    /// A collector for the device with this ordinal.
    ///
    /// # Errors
    /// Fails if this staging has no such device.
    pub fn collector(&self, ordinal: u32) -> Result<Collector<D>> {
        Ok(Collector::new(self.0.collector(ordinal)?))
    }
}
