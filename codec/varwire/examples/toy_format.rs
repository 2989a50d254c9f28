//! A complete wire format, made from the public kit in [`varwire::format`]. Copy it to start your
//! own.
//!
//! ```text
//! message  = "TOY1" header_len header values*
//! header   = message_name variable_count variable*
//! variable = name dtype_name rank dim*
//! ```
//!
//! A number is a little-endian `u64`. A name is its length, then its UTF-8 bytes. The values of
//! the variables follow the header as they lie in memory, with nothing between them.
//!
//! The format holds plain dense tensors and the name of a message, and refuses everything else. It
//! has no checksum.

use varwire::format::{
    Cursor, Framing, Gather, RawDecoder, Schedule, check_limit, check_magic, check_outline,
};
use varwire::io::{Reader, Writer};
use varwire::{
    Buffer, Bytes, DType, Description, Encoder, Envelope, Error, ErrorKind, Event, Layout, Limits,
    Message, Name, Outline, Pieces, Result, Variable,
};

const MAGIC: [u8; 4] = *b"TOY1";
const NUMBER_LEN: usize = size_of::<u64>();
/// The prefix is the magic and `header_len`.
const PREFIX_LEN: usize = MAGIC.len() + NUMBER_LEN;

fn main() -> Result<()> {
    let weights = Variable::dense(&[2, 2], vec![1f32, 2.0, 3.0, 4.0])?;
    let sent = Message::new("push").with("weights", weights)?;

    // An encoder and a decoder are all that the readers and writers of varwire need.
    let mut writer = Writer::new(Vec::new(), ToyEncoder::new(Limits::default()));
    writer.write_message(&sent)?;
    let bytes = writer.into_inner();

    let mut reader = Reader::new(&bytes[..], decoder(Limits::default()));
    assert_eq!(reader.read_message()?, Some(sent));
    assert_eq!(reader.read_message()?, None);
    println!("a message of {} bytes came back unchanged", bytes.len());
    Ok(())
}

/// Writes the format.
pub struct ToyEncoder {
    limits: Limits,
    /// Knows which variable the next values belong to, and fails on too many or too few.
    schedule: Schedule,
}

impl ToyEncoder {
    /// An encoder that writes only what a decoder with the same `limits` accepts.
    pub fn new(limits: Limits) -> Self {
        let schedule = Schedule::default();
        Self { limits, schedule }
    }

    /// Moves on to the next variable that still lacks values. A format that puts something in
    /// front of each variable's values would write it in this loop.
    fn open_variables(&mut self) {
        while self.schedule.open_next().is_some() {}
    }
}

impl Encoder for ToyEncoder {
    fn start(&mut self, outline: Outline<'_>, out: &mut Pieces) -> Result<()> {
        self.schedule.reset();

        // A call that fails must append nothing, so every check comes first.
        check_outline(outline, &self.limits)?;
        check_representable(outline)?;
        let header = encode_header(outline);
        check_limit!(self.limits, max_header_len, header.len())?;

        out.push_copy(&MAGIC);
        out.push_copy(&(header.len() as u64).to_le_bytes());
        out.push_copy(&header);

        // The `()` is the place for anything that a format must remember about each variable.
        let entries = outline
            .variables()
            .map(|(name, description)| (name.clone(), description.byte_len(), ()));
        self.schedule.start(entries);
        self.open_variables();
        Ok(())
    }

    fn write(&mut self, values: &Buffer, out: &mut Pieces) -> Result<()> {
        self.schedule.take(values.len())?;
        // Unlike `push_copy`, this shares large values instead of copying them.
        out.push(values);
        self.open_variables();
        Ok(())
    }

    fn finish(&mut self, _out: &mut Pieces) -> Result<()> {
        self.schedule.finish()
    }
}

/// Refuses whatever would otherwise be lost on the way.
fn check_representable(outline: Outline<'_>) -> Result<()> {
    let envelope = outline.envelope();
    if *envelope != Envelope::new(&envelope.name) {
        return Err(Error::unrepresentable("a toy envelope holds only a name"));
    }
    for (name, description) in outline.variables() {
        if !description.is_plain() || description.layout() != Layout::default() {
            let reason = "a toy variable is a plain dense tensor in the default layout";
            return Err(Error::unrepresentable(reason).in_variable(name));
        }
    }
    Ok(())
}

fn encode_header(outline: Outline<'_>) -> Vec<u8> {
    let mut header = Vec::new();
    write_name(&mut header, &outline.envelope().name);
    write_number(&mut header, outline.variables().len() as u64);
    for (name, description) in outline.variables() {
        write_name(&mut header, name);
        write_name(&mut header, description.dtype().name());
        write_number(&mut header, description.shape().len() as u64);
        for &dim in description.shape() {
            write_number(&mut header, dim);
        }
    }
    header
}

fn write_name(header: &mut Vec<u8>, name: &str) {
    write_number(header, name.len() as u64);
    header.extend(name.as_bytes());
}

fn write_number(header: &mut Vec<u8>, number: u64) {
    header.extend(number.to_le_bytes());
}

/// A decoder of the format.
///
/// [`RawDecoder`] does all that concerns values: it slices, copies or skips them, and notices when
/// they end early. It asks the [`Framing`] for everything else.
pub fn decoder(limits: Limits) -> RawDecoder<ToyFraming> {
    let framing = ToyFraming {
        limits,
        state: State::Prefix,
        gather: Gather::default(),
        variables: Vec::new(),
    };
    RawDecoder::new(framing, 0)
}

/// Reads the parts of the format that are not values.
pub struct ToyFraming {
    limits: Limits,
    state: State,
    /// Holds the start of a prefix or a header until the rest of it arrives.
    gather: Gather,
    /// What the latest header announced.
    variables: Vec<(Name, Description)>,
}

/// What comes next in the input.
#[derive(Clone, Copy)]
enum State {
    Prefix,
    Header {
        len: usize,
    },
    /// The variable at this index, or the end of the message if there are no more.
    Variable {
        index: usize,
    },
}

impl Framing for ToyFraming {
    fn next_event(&mut self, input: &mut Cursor) -> Result<Option<Event>> {
        match self.state {
            State::Prefix => {
                let Some(len) = self.read_prefix(input)? else {
                    return Ok(None);
                };
                self.state = State::Header { len };
                // `None` would say that the input is used up, so go straight on to the header.
                self.next_event(input)
            }
            State::Header { len } => {
                let Some(mut header) = self.gather.take(input, len)? else {
                    return Ok(None);
                };
                let header_start = input.position() - len as u64;
                let envelope = self.read_header(&mut Cursor::new(&mut header, header_start))?;
                self.state = State::Variable { index: 0 };
                Ok(Some(Event::MessageStart(envelope)))
            }
            State::Variable { index } => {
                let Some((name, description)) = self.variables.get(index).cloned() else {
                    self.state = State::Prefix;
                    return Ok(Some(Event::MessageEnd));
                };
                // The next call comes once `RawDecoder` has consumed this variable's values.
                self.state = State::Variable { index: index + 1 };
                Ok(Some(Event::VariableStart(name, description)))
            }
        }
    }

    fn finish(&mut self) -> Result<Option<Event>> {
        if self.is_idle() {
            return Ok(None);
        }
        let awaited_len = match self.state {
            State::Prefix => PREFIX_LEN,
            State::Header { len } => len,
            State::Variable { .. } => return Err(Error::finished_early()),
        };
        let missing = (awaited_len - self.gather.held().len()) as u64;
        Err(ErrorKind::Truncated { missing }.into())
    }

    fn upcoming(&self) -> Option<&[(Name, Description)]> {
        match self.state {
            State::Variable { index } => Some(&self.variables[index..]),
            State::Prefix | State::Header { .. } => None,
        }
    }

    fn is_idle(&self) -> bool {
        matches!(self.state, State::Prefix) && self.gather.held().is_empty()
    }
}

impl ToyFraming {
    /// Returns the length of the header, once the whole prefix has arrived.
    fn read_prefix(&mut self, input: &mut Cursor) -> Result<Option<usize>> {
        let prefix_start = input.position() - self.gather.held().len() as u64;
        let prefix = self.gather.take(input, PREFIX_LEN)?;

        // The magic is checked as it arrives. A peer that speaks another protocol may send less
        // than a prefix and then wait for an answer.
        let arrived = prefix.as_deref().unwrap_or(self.gather.held());
        check_magic(arrived, &MAGIC, "not a toy message")
            .map_err(|error| error.at(prefix_start))?;

        let Some(mut prefix) = prefix else {
            return Ok(None);
        };
        let mut prefix = Cursor::new(&mut prefix, prefix_start);
        read_bytes(&mut prefix, MAGIC.len() as u64)?;
        let header_len = read_number(&mut prefix)?;
        check_limit!(self.limits, max_header_len, header_len)?;
        let header_len = usize::try_from(header_len).map_err(Error::malformed)?;
        Ok(Some(header_len))
    }

    /// Keeps the variables that `header` announces, and returns its envelope.
    fn read_header(&mut self, header: &mut Cursor) -> Result<Envelope> {
        let envelope = Envelope::new(read_name(header)?);

        let variable_count = read_number(header)?;
        check_limit!(self.limits, max_variables, variable_count)?;
        self.variables.clear();
        for _ in 0..variable_count {
            let variable_start = header.position();
            let name = read_name(header)?;
            let description = read_description(header, &self.limits)
                .map_err(|error| error.at(variable_start).in_variable(&name))?;
            self.variables.push((name, description));
        }
        if !header.is_empty() {
            let len = header.len() as u64;
            return Err(Error::from(ErrorKind::TrailingBytes { len }).at(header.position()));
        }

        // An outline refuses repeated names. Checking it just as the encoder did keeps the two in
        // agreement, and bounds the values before anything is allocated for them.
        let outline = Outline::new(&envelope, &self.variables)?;
        check_outline(outline, &self.limits)?;
        Ok(envelope)
    }
}

fn read_description(header: &mut Cursor, limits: &Limits) -> Result<Description> {
    let dtype_name = read_name(header)?;
    let mut dtypes = DType::ALL_WITH_SUB_BYTE.iter();
    let Some(&dtype) = dtypes.find(|dtype| dtype_name == dtype.name()) else {
        return Err(Error::unsupported(format!("the dtype {dtype_name:?}")));
    };

    let rank = read_number(header)?;
    check_limit!(limits, max_rank, rank)?;
    let mut shape = Vec::new();
    for _ in 0..rank {
        shape.push(read_number(header)?);
    }
    Description::new(dtype, &shape)
}

fn read_name(header: &mut Cursor) -> Result<Name> {
    let name_start = header.position();
    let len = read_number(header)?;
    let bytes = read_bytes(header, len)?;
    match str::from_utf8(&bytes) {
        Ok(name) => Ok(name.into()),
        Err(_) => Err(Error::malformed("a name is not UTF-8").at(name_start)),
    }
}

fn read_number(header: &mut Cursor) -> Result<u64> {
    let mut number = [0; NUMBER_LEN];
    number.copy_from_slice(&read_bytes(header, NUMBER_LEN as u64)?);
    Ok(u64::from_le_bytes(number))
}

/// Every read goes through this check, since lengths come from the peer.
fn read_bytes(header: &mut Cursor, len: u64) -> Result<Bytes> {
    if len > header.len() as u64 {
        return Err(Error::malformed("a field overruns the header").at(header.position()));
    }
    Ok(header.split_to(len as usize))
}
