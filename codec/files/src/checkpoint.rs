//! The tensors of a file or a model folder.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use varwire_core::memory::{ITEM_LEN, check_headroom, try_reserve, try_with_capacity};
use varwire_core::{
    Buffer, Description, Envelope, Error, ErrorKind, Lent, Message, Name, Patch, Result, Scope,
    Variable,
};

use crate::folder::companions::Companions;
use crate::patch::check_coding;
use crate::read::input::Input;
use crate::tensor::jobs;
use crate::tensor::jobs::Portion;
use crate::write::sink::Sink;
use crate::{Checkpoints, Format, Observer, ReadAt, ReadOptions, Tensor, WriteOptions};

/// An envelope and named [`Tensor`]s in order: a [`Message`] whose values need not be in memory.
///
/// A file's format is told from its content. A folder opens as one model if it holds safetensors or
/// frames, with an index or without, or Paddle's saved tensors. Changing a checkpoint never changes
/// its files: [`save`](Self::save) it to keep the change.
///
/// ```no_run
/// use varwire_files::{Checkpoint, WriteOptions};
///
/// let mut model = Checkpoint::open("SmolLM2-135M-Instruct")?;
/// for tensor in model.tensors() {
///     println!("{}: {} {:?}", tensor.name(), tensor.dtype(), tensor.shape());
/// }
/// model.retain(|tensor| tensor.name().starts_with("model.layers.0."));
/// model.save("layer0.vwf", &WriteOptions::default())?;
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Checkpoint {
    envelope: Envelope,
    tensors: Vec<Tensor>,
    positions: HashMap<Name, usize>,
    format: Option<Format>,
    pub(crate) is_sealed: bool,
    /// A folder's tensors that its index passes over for others of the same names.
    pub(crate) shadowed: Vec<Tensor>,
    /// For a folder, its files that hold no tensors.
    #[doc(hidden)]
    pub companions: Option<Companions>,
    pub(crate) thread_count: usize,
    pub(crate) observer: Arc<dyn Observer>,
}

impl Checkpoint {
    /// Opens a file, a model folder, or a folder's index.
    ///
    /// It reads only headers, with two exceptions. A compressed frame that is not sealed is scanned
    /// for its chunks, and a brpc capture is read through.
    ///
    /// # Errors
    /// Fails if the input cannot be read, is invalid, incomplete or over a limit, or holds more than
    /// one message. Damage to values is found when they are read.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Self::open_with(path, &ReadOptions::default())
    }

    /// [`open`](Self::open) with these options.
    ///
    /// # Errors
    /// As `open`.
    pub fn open_with(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Self> {
        Self::open_each(path, options)?.into_only()
    }

    /// Opens a file that may hold several messages, as a capture of a connection does.
    ///
    /// # Errors
    /// Fails if the input cannot be read, or has no known format.
    pub fn open_each(path: impl AsRef<Path>, options: &ReadOptions) -> Result<Checkpoints> {
        Input::open(path.as_ref(), options)?.checkpoints()
    }

    /// Opens one file through ranged reads. `label` is what errors call it.
    ///
    /// # Errors
    /// As [`open`](Self::open).
    pub fn from_source(
        source: impl ReadAt + 'static,
        label: &str,
        options: &ReadOptions,
    ) -> Result<Self> {
        Input::of_bytes(source, label, options)?
            .checkpoints()?
            .into_only()
    }

    /// A checkpoint without tensors, to [`push`](Self::push) them to.
    pub fn new(envelope: Envelope) -> Self {
        let options = ReadOptions::default();
        Self {
            envelope,
            tensors: Vec::new(),
            positions: HashMap::new(),
            format: None,
            is_sealed: false,
            shadowed: Vec::new(),
            companions: None,
            thread_count: options.thread_count,
            observer: options.observer,
        }
    }

    pub(crate) fn of_file(envelope: Envelope, format: Format, options: &ReadOptions) -> Self {
        Self {
            format: Some(format),
            thread_count: options.thread_count,
            observer: options.observer.clone(),
            ..Self::new(envelope)
        }
    }

    /// A checkpoint that shares the values of `message`.
    ///
    /// # Errors
    /// Fails if memory runs out.
    pub fn of_message(message: &Message) -> Result<Self> {
        let mut checkpoint = Self::new(message.envelope().clone());
        for (name, variable) in message.variables() {
            checkpoint.push(Tensor::new(name, variable.clone()))?;
        }
        Ok(checkpoint)
    }

    /// The format of its files, if it was opened from any.
    pub fn format(&self) -> Option<Format> {
        self.format
    }

    /// Whether it was opened from frames that are all sealed.
    pub fn is_sealed(&self) -> bool {
        self.is_sealed
    }

    /// Its metadata, and all else besides its tensors.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// The envelope, for changing.
    pub fn envelope_mut(&mut self) -> &mut Envelope {
        &mut self.envelope
    }

    /// The tensors, in order.
    pub fn tensors(&self) -> &[Tensor] {
        &self.tensors
    }

    /// The size of all values, once they are decompressed.
    pub fn byte_len(&self) -> u64 {
        jobs::total_len(&self.tensors)
    }

    /// The tensor of that name.
    ///
    /// # Errors
    /// [`ErrorKind::UnknownName`] if there is none.
    pub fn get(&self, name: &str) -> Result<&Tensor> {
        Ok(&self.tensors[self.position_of(name)?])
    }

    /// Whether there is a tensor of that name.
    pub fn contains(&self, name: &str) -> bool {
        self.positions.contains_key(name)
    }

    /// Appends a tensor.
    ///
    /// # Errors
    /// Fails if its name is taken, or if memory runs out.
    pub fn push(&mut self, tensor: Tensor) -> Result<()> {
        let name = tensor.name();
        if self.contains(name) {
            return Err(Error::from(ErrorKind::RepeatedName).in_variable(name));
        }
        check_headroom(2 * (ITEM_LEN + name.len() as u64))?;
        try_reserve(&mut self.tensors, 1)?;
        self.positions.insert(name.clone(), self.tensors.len());
        self.tensors.push(tensor);
        Ok(())
    }

    /// Puts `tensor`, such as a slice, in the place of the one that has its name.
    ///
    /// # Errors
    /// [`ErrorKind::UnknownName`] if there is none.
    pub fn replace(&mut self, tensor: Tensor) -> Result<()> {
        let position = self.position_of(tensor.name())?;
        self.tensors[position] = tensor;
        Ok(())
    }

    /// A checkpoint of one tensor, which is read with the threads and the observer of this one.
    #[doc(hidden)]
    pub fn with_only(&self, tensor: Tensor) -> Result<Self> {
        let mut alone = Self::new(Envelope::default());
        alone.thread_count = self.thread_count;
        alone.observer = self.observer.clone();
        alone.push(tensor)?;
        Ok(alone)
    }

    /// Drops the tensors for which `keep` says no.
    pub fn retain(&mut self, keep: impl FnMut(&Tensor) -> bool) {
        self.tensors.retain(keep);
        self.shadowed.clear();
        let names = self.tensors.iter().map(|tensor| tensor.name().clone());
        self.positions = names.zip(0..).collect();
    }

    /// The name and the whole description of each tensor, as [`Writer`](crate::Writer) needs them.
    ///
    /// # Errors
    /// As [`Tensor::description`].
    pub fn descriptions(&self) -> Result<Vec<(Name, Description)>> {
        let mut descriptions = try_with_capacity(self.tensors.len())?;
        for tensor in &self.tensors {
            check_headroom(ITEM_LEN + tensor.name().len() as u64)?;
            descriptions.push((tensor.name().clone(), tensor.description()?));
        }
        Ok(descriptions)
    }

    /// Reads every tensor into new memory, on several threads.
    ///
    /// Each tensor can be written in place. Neighbours share an allocation of some 32 MiB, so that all
    /// lie in huge pages, and it is freed with the last of them. To keep only a few small tensors,
    /// use [`Tensor::load`].
    ///
    /// # Errors
    /// Fails if a tensor cannot be read or is damaged, or if memory runs out.
    pub fn load(&self) -> Result<Message> {
        let lens: Vec<u64> = self.tensors.iter().map(Tensor::byte_len).collect();
        let buffers = Buffer::zeroed_together(&lens)?;
        let mut variables = try_with_capacity(self.tensors.len())?;
        for ((name, description), values) in self.descriptions()?.into_iter().zip(buffers) {
            variables.push((name, Variable::new(description, values)?));
        }

        let mut targets = try_with_capacity(self.tensors.len())?;
        for (tensor, (_, variable)) in self.tensors.iter().zip(&mut variables) {
            targets.push((tensor, variable.bytes_mut()?));
        }
        self.fill(targets)?;
        Ok(Message::from_distinct(self.envelope.clone(), variables))
    }

    /// Fills each of `targets` with the tensor of its name, on several threads. The other tensors are
    /// not read. Of names that are [tied](Scope::tie), one is enough.
    ///
    /// # Errors
    /// Fails before it writes anything if a target has no tensor, or one of another dtype, shape or
    /// shard, or if tied names have different values here. If a tensor cannot be read or is damaged,
    /// the targets hold unspecified bytes.
    pub fn load_into(&self, targets: &mut Scope<Lent<'_>>) -> Result<()> {
        let sources = self.sources_for(targets)?;
        let mut jobs = Vec::new();
        for (name, target) in targets.iter_mut() {
            let (tensor, _) = &sources[name];
            jobs.push((*tensor, target.lent_bytes()));
        }
        // A file is read fastest from its start to its end.
        jobs.sort_by_key(|(tensor, _)| self.positions[tensor.name()]);
        self.fill(jobs)?;

        for (name, target) in targets.iter_mut() {
            let (_, description) = &sources[name];
            target.describe_as(description);
        }
        Ok(())
    }

    /// The tensor that fills each memory of `targets`, by the name of that memory's owner. It fails as
    /// [`load_into`](Self::load_into) does before it writes.
    #[doc(hidden)]
    pub fn sources_for<S>(
        &self,
        targets: &Scope<S>,
    ) -> Result<HashMap<Name, (&Tensor, Description)>> {
        let mut sources = HashMap::new();
        for (name, target) in targets.iter() {
            let Ok(tensor) = self.get(name) else {
                continue;
            };
            let description = tensor.description()?;
            target
                .check_takes(&description)
                .map_err(|error| error.in_variable(name))?;
            if let Some((twin, _)) =
                sources.insert(targets.owner(name)?.clone(), (tensor, description))
                && !twin.has_values_of(tensor)?
            {
                let other = twin.name().to_string();
                return Err(Error::from(ErrorKind::TiesDiffer { other }).in_variable(name));
            }
        }
        for (name, _) in targets.iter() {
            if !sources.contains_key(targets.owner(name)?) {
                return Err(Error::from(ErrorKind::UnknownName).in_variable(name));
            }
        }
        Ok(sources)
    }

    /// Reads and checks everything, on several threads and in little memory. Only frames have
    /// checksums, so of other formats this shows no more than that they can be read.
    ///
    /// # Errors
    /// Fails if any byte cannot be read or is damaged.
    pub fn verify(&self) -> Result<()> {
        let tensors: Vec<&Tensor> = self.tensors.iter().chain(&self.shadowed).collect();
        let progress = self
            .observer
            .begin(Some(jobs::total_len(tensors.iter().copied())));
        jobs::read_through(&tensors, self.thread_count, &progress)?;
        for tensor in tensors {
            tensor.description()?;
            tensor.check_end()?;
            if let Some(Patch::Changes(changes)) = tensor.patch() {
                check_coding(tensor, changes).map_err(|error| error.in_variable(tensor.name()))?;
            }
        }
        Ok(())
    }

    /// Writes it to a file, or to a model folder if `path` ends in `/`, in little memory.
    ///
    /// Chunks that already have the wanted compression are verified and copied as they are. From one
    /// folder to another, files such as the configuration and the tokenizer are copied too.
    ///
    /// `path` may be where the checkpoint was opened, whose model is then replaced.
    ///
    /// # Errors
    /// Fails if a tensor cannot be read or is damaged, and otherwise as [`save`](crate::save) does.
    pub fn save(&self, path: impl AsRef<Path>, options: &WriteOptions) -> Result<()> {
        let mut sink = Sink::create(path.as_ref(), options)?;
        let _ = sink.write_checkpoint(self)?;
        sink.commit()?;
        Ok(())
    }

    /// Has `read` read some of its tensors, on at most `max_thread_count` of its threads. It is for
    /// memory that exists only for a moment, such as a pinned slot.
    #[doc(hidden)]
    pub fn share_out(
        &self,
        tensors: &[&Tensor],
        max_thread_count: usize,
        read: &(dyn Fn(&[Portion]) -> Result<()> + Sync),
    ) -> Result<()> {
        let total_len = jobs::total_len(tensors.iter().copied());
        let progress = self.observer.begin(Some(total_len));
        jobs::share_out(
            tensors,
            self.thread_count.min(max_thread_count),
            &progress,
            read,
        )
    }

    fn fill(&self, targets: Vec<(&Tensor, &mut [u8])>) -> Result<()> {
        let total_len = jobs::total_len(targets.iter().map(|(tensor, _)| *tensor));
        jobs::fill(
            targets,
            self.thread_count,
            &self.observer.begin(Some(total_len)),
        )
    }

    fn position_of(&self, name: &str) -> Result<usize> {
        match self.positions.get(name) {
            Some(&position) => Ok(position),
            None => Err(Error::from(ErrorKind::UnknownName).in_variable(name)),
        }
    }
}
