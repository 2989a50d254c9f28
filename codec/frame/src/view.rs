//! Random access to a frame in memory.

use std::collections::HashMap;
use std::ops::Range;

use bytes::Bytes;
use varwire_core::format::Cursor;
use varwire_core::memory::{ITEM_LEN, check_headroom};
use varwire_core::throttle::Throttle;
use varwire_core::{Buffer, Description, Envelope, Error, ErrorKind, Name, Result, Variable};

use crate::DecodeOptions;
use crate::contents::{Contents, Sections};
use crate::crc::Seeds;
use crate::front::FrontReader;
use crate::seal::{Seal, SealReader};
use crate::section::{Encoding, SectionReader, Step};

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
/// assert_eq!(view.description("bias")?.shape(), [2]);
/// assert_eq!(view.get("bias")?, bias);
/// # Ok::<(), varwire_core::Error>(())
/// ```
#[derive(Debug)]
pub struct View {
    frame: Bytes,
    options: DecodeOptions,
    contents: Contents,
    /// The position of each variable in the message.
    positions: HashMap<Name, usize>,
    /// Where each of `contents.indexes` begins.
    index_places: Vec<Place>,
    /// Where the values of each variable begin.
    value_places: Vec<Place>,
    sections: Sections,
    seal: Option<Seal>,
}

/// What it takes to start reading at a section in the middle of the frame.
#[derive(Clone, Copy, Debug)]
struct Place {
    offset: u64,
    seeds: Seeds,
}

impl View {
    /// Checks the header of the frame at the start of `bytes`, and finds its sections.
    ///
    /// # Errors
    /// Fails if the header is invalid or over a limit, or if the frame is not all there. Damage to
    /// values is found only when they are fetched.
    pub fn new(bytes: Bytes) -> Result<Self> {
        Self::with_options(bytes, DecodeOptions::default())
    }

    /// [`new`](Self::new) with these settings.
    ///
    /// # Errors
    /// As `new`.
    pub fn with_options(bytes: Bytes, options: DecodeOptions) -> Result<Self> {
        let mut unread = bytes.clone();
        let mut input = Cursor::new(&mut unread, 0);
        let mut contents = Contents::default();
        let mut front = FrontReader::default();
        let mut throttle = Throttle::default();
        let Some(seeds) = front.read(&mut input, &options.limits, &mut throttle, &mut contents)?
        else {
            return Err(front.truncated().at(input.position()));
        };
        check_headroom(contents.variables.len() as u64 * ITEM_LEN)?;

        // The header does not say how long a section of chunks is, so the sections are walked.
        let mut reader = section_reader(options, &contents, seeds);
        if contents.is_sealed {
            reader.seal = Some(Box::new(SealReader::new(&contents)?));
        }
        let mut index_places = Vec::with_capacity(contents.indexes.len());
        for index in &contents.indexes {
            let (name, _) = &contents.variables[index.variable];
            let place = pass_sections(&index.section_lens, index.encoding, &mut reader, &mut input)
                .map_err(|error| error.in_variable(name))?;
            index_places.push(place);
        }
        let mut value_places = Vec::with_capacity(contents.variables.len());
        let mut positions = HashMap::with_capacity(contents.variables.len());
        for (position, (name, description)) in contents.variables.iter().enumerate() {
            let encoding = contents.encodings[position];
            let place = pass_sections(&[description.byte_len()], encoding, &mut reader, &mut input)
                .map_err(|error| error.in_variable(name))?;
            value_places.push(place);
            positions.insert(name.clone(), position);
        }

        let mut seal = None;
        if let Some(mut seal_reader) = reader.seal {
            let Some(checked) = seal_reader.read(&mut input)? else {
                return Err(seal_reader.truncated().at(input.position()));
            };
            seal = Some(checked);
        }

        Ok(Self {
            frame: bytes.slice(..input.position() as usize),
            options,
            sections: contents.sections()?,
            contents,
            positions,
            index_places,
            value_places,
            seal,
        })
    }

    /// Everything but the variables.
    pub fn envelope(&self) -> &Envelope {
        &self.contents.envelope
    }

    /// The names of the variables, in order.
    pub fn names(&self) -> impl ExactSizeIterator<Item = &Name> {
        self.contents.variables.iter().map(|(name, _)| name)
    }

    /// The size of the frame, which is where a following one starts.
    pub fn byte_len(&self) -> usize {
        self.frame.len()
    }

    /// The description of the variable of that name. Its values are not read, but its LoD offsets
    /// or row ids are read and verified.
    ///
    /// # Errors
    /// Fails if there is no such variable, or if its offsets or ids are damaged or invalid.
    pub fn description(&self, name: &str) -> Result<Description> {
        self.read_description(self.position_of(name)?)
            .map_err(|error| error.in_variable(name))
    }

    /// The verified variable of that name.
    ///
    /// # Errors
    /// Fails if there is no such variable, if it is damaged or invalid, or if there is no memory to
    /// decompress it into.
    pub fn get(&self, name: &str) -> Result<Variable> {
        self.read_variable(self.position_of(name)?)
            .map_err(|error| error.in_variable(name))
    }

    fn position_of(&self, name: &str) -> Result<usize> {
        match self.positions.get(name) {
            Some(&position) => Ok(position),
            None => Err(Error::from(ErrorKind::UnknownName).in_variable(name)),
        }
    }

    fn read_description(&self, position: usize) -> Result<Description> {
        let (_, plain) = &self.contents.variables[position];
        let Some(index_number) = self.contents.index_number(position) else {
            return Ok(plain.clone());
        };

        let place = self.index_places[index_number];
        let mut buffers = self.read_sections(place, self.sections.index_of(position))?;
        self.contents.indexes[index_number]
            .apply(plain.clone(), &mut buffers)
            .map_err(|error| error.at(place.offset))
    }

    fn read_variable(&self, position: usize) -> Result<Variable> {
        let description = self.read_description(position)?;
        let number = self.sections.values_of(position);
        let mut buffers = self.read_sections(self.value_places[position], number..number + 1)?;
        Variable::new(description, buffers.remove(0))
    }

    /// The verified data of the sections with these numbers, which begin at `place`.
    fn read_sections(&self, place: Place, numbers: Range<usize>) -> Result<Vec<Buffer>> {
        let mut reader = section_reader(self.options, &self.contents, place.seeds);
        let mut unread = self.frame.slice(place.offset as usize..);
        let mut input = Cursor::new(&mut unread, place.offset);

        let mut buffers = Vec::new();
        for section in &self.sections[numbers] {
            check_headroom(ITEM_LEN)?;
            reader.begin(section.len, section.encoding, input.position());
            let data = reader
                .collect(&mut input)
                .map_err(|error| error.at(place.offset))?;
            buffers.push(data.ok_or_else(memory_changed)?);
            if let Some(seal) = &self.seal {
                seal.check(section, reader.digest())?;
            }
        }
        Ok(buffers)
    }
}

fn section_reader(options: DecodeOptions, contents: &Contents, seeds: Seeds) -> SectionReader {
    let mut reader = SectionReader::new(options);
    reader.context.seeds = seeds;
    reader.context.chunk_len = contents.chunk_len;
    reader.context.is_sealed = contents.is_sealed;
    reader
}

/// Passes over sections of these decoded sizes, and returns where the first began.
fn pass_sections(
    lens: &[u64],
    encoding: Encoding,
    reader: &mut SectionReader,
    input: &mut Cursor,
) -> Result<Place> {
    let place = Place {
        offset: input.position(),
        seeds: reader.context.seeds,
    };
    for &len in lens {
        reader.begin(len, encoding, input.position());
        reader.skip();
        let Step::End = reader.next(input)? else {
            return Err(reader.truncated().at(input.position()));
        };
    }
    Ok(place)
}

/// Every section was whole when the view was made, so one that is cut short has been rewritten.
fn memory_changed() -> Error {
    ErrorKind::Misuse("the memory changed while it was viewed").into()
}
