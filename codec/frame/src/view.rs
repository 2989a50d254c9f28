//! Random access to a frame in memory.

use std::collections::HashMap;

use bytes::Bytes;
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::throttle::Throttle;
use varwire_core::{Envelope, Error, ErrorKind, Name, Result, Variable};

use crate::DecodeOptions;
use crate::crc::Seeds;
use crate::front::FrontReader;
use crate::header::Contents;
use crate::index::IndexReader;
use crate::section::{SectionReader, Step};

/// A frame in memory whose variables are fetched by name. Each fetch verifies that variable alone,
/// and raw values are not copied, so only the pages that are needed of a mapped file are read.
///
/// ```
/// use varwire_core::{Bytes, Encoder as _, Message, Variable};
/// use varwire_frame::{Encoder, View};
///
/// let bias = Variable::dense(&[2], vec![1f32, 2.0])?;
/// let file = Encoder::new().encode(&Message::new("model").with("bias", bias.clone())?)?;
/// // For a mapped file, `Bytes::from_owner(map)`.
/// let view = View::new(file.into_bytes()?)?;
/// assert_eq!(view.get("bias")?, bias);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Debug)]
pub struct View {
    frame: Bytes,
    options: DecodeOptions,
    envelope: Envelope,
    contents: Contents,
    positions: HashMap<Name, usize>,
    /// Where each index starts, and after them each variable's values.
    places: Vec<(usize, Seeds)>,
}

impl View {
    /// Checks the header of the frame at the start of `bytes`, and finds its sections.
    pub fn new(bytes: Bytes) -> Result<Self> {
        Self::with_options(bytes, DecodeOptions::default())
    }

    /// [`new`](Self::new) with these settings.
    pub fn with_options(bytes: Bytes, options: DecodeOptions) -> Result<Self> {
        let (mut envelope, mut contents, mut front) = (
            Envelope::default(),
            Contents::default(),
            FrontReader::default(),
        );
        let (mut rest, end) = (bytes.clone(), bytes.len() as u64);
        let throttle = &mut Throttle::default();
        let seeds = front.read(
            &mut rest,
            0,
            &options.limits,
            throttle,
            &mut envelope,
            &mut contents,
        )?;
        check_headroom(contents.variables.len() as u64 * ITEM_LEN)?;
        let mut reader = reader(
            options,
            &contents,
            seeds.ok_or_else(|| front.truncated().at(end))?,
        );

        let indexes = contents
            .indexes
            .iter()
            .map(|index| (index.variable, index.lens.clone(), index.chunked));
        let values = contents.variables.iter().zip(&contents.chunked).enumerate();
        let values =
            values.map(|(at, ((_, found), &chunked))| (at, vec![found.byte_len()], chunked));
        let mut places = Vec::new();
        for (variable, lens, chunked) in indexes.chain(values) {
            places.push((bytes.len() - rest.len(), reader.seeds));
            let passed = lens.into_iter().try_for_each(|len| {
                reader.begin(len, chunked, end - rest.len() as u64);
                reader.skip();
                match reader.next(&mut rest)? {
                    Step::End => Ok(()),
                    _ => Err(reader
                        .truncated()
                        .unwrap_or_else(Error::finished_early)
                        .at(end)),
                }
            });
            passed.map_err(|error| error.in_variable(&contents.variables[variable].0))?;
        }
        let positions = contents
            .variables
            .iter()
            .map(|(name, _)| name.clone())
            .zip(0..)
            .collect();
        Ok(Self {
            frame: bytes.slice(..bytes.len() - rest.len()),
            options,
            envelope,
            contents,
            positions,
            places,
        })
    }

    /// Everything but the variables.
    pub fn envelope(&self) -> &Envelope {
        &self.envelope
    }

    /// The names of the variables, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.contents.variables.iter().map(|(name, _)| name)
    }

    /// The size of the frame, which is where a following one starts.
    pub fn byte_len(&self) -> usize {
        self.frame.len()
    }

    /// The verified variable of that name.
    pub fn get(&self, name: &str) -> Result<Variable> {
        let position = self
            .positions
            .get(name)
            .ok_or_else(|| Error::from(ErrorKind::UnknownName));
        position
            .and_then(|&position| self.read(position))
            .map_err(|error| error.in_variable(name))
    }

    fn read(&self, position: usize) -> Result<Variable> {
        let (contents, end) = (&self.contents, self.frame.len() as u64);
        let open = |place: usize| {
            let (start, seeds) = self.places[place];
            (
                reader(self.options, contents, seeds),
                self.frame.slice(start..),
                start as u64,
            )
        };
        let mut description = contents.variables[position].1.clone();
        if let Ok(at) = contents
            .indexes
            .binary_search_by_key(&position, |index| index.variable)
        {
            let (mut reader, mut input, start) = open(at);
            let read = IndexReader::default().read(
                &contents.indexes[at],
                &mut description,
                &mut reader,
                &mut input,
                end,
            );
            read.map_err(|error| error.at(start))?
                .then_some(())
                .ok_or_else(changed)?;
        }
        let (mut reader, mut input, start) = open(contents.indexes.len() + position);
        reader.begin(description.byte_len(), contents.chunked[position], start);
        Variable::new(
            description,
            reader.collect(&mut input)?.ok_or_else(changed)?,
        )
    }
}

fn reader(options: DecodeOptions, contents: &Contents, seeds: Seeds) -> SectionReader {
    let mut reader = SectionReader::default();
    (reader.options, reader.seeds, reader.chunk_len) = (options, seeds, contents.chunk_len);
    reader
}

/// Every section was whole when the view was made.
fn changed() -> Error {
    ErrorKind::Misuse("the memory changed while it was viewed").into()
}
