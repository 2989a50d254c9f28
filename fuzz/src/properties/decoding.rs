//! The properties that every format's decoder has.

use varwire::{Bytes, Collector, Decoder, Encoder, Error, ErrorKind, Event, Message, Result};

use super::bounds::bounded;

/// What a decoder makes of some input.
pub struct Outcome {
    /// The messages before the end, or before the error.
    pub messages: Vec<Message>,
    /// The first error that the decoder cannot recover from.
    error: Option<Error>,
    /// Whether there was one that it did recover from.
    has_recovered: bool,
}

/// Which variables a reader of events skips the values of.
#[derive(Clone, Copy, PartialEq)]
enum Skipping {
    Nothing,
    /// The first, the third, and so on.
    EveryOther,
}

impl Skipping {
    fn skips(self, variable_index: usize) -> bool {
        self == Self::EveryOther && variable_index.is_multiple_of(2)
    }
}

/// Decodes `input` whole, in pieces and as events, and panics unless they all agree. Returns the
/// messages before the end or the first error.
pub fn decode_every_way<D: Decoder>(new_decoder: impl Fn() -> D, input: &[u8]) -> Vec<Message> {
    let input = Bytes::copy_from_slice(input);
    let whole = decode(new_decoder(), vec![input.clone()]);
    let in_pieces = decode(new_decoder(), cut(&input));
    assert_eq!(whole.messages, in_pieces.messages);
    assert_eq!(whole.error_text(), in_pieces.error_text());

    for skipping in [Skipping::Nothing, Skipping::EveryOther] {
        match values_by_events(new_decoder(), cut(&input), skipping) {
            Ok(values) if whole.error.is_none() => assert!(values == whole.values(skipping)),
            // The fault may lie in values that were skipped.
            Ok(_) => assert!(
                skipping != Skipping::Nothing,
                "events accept what whole messages do not"
            ),
            // Reading by events stops at any error, even one that `decode` recovers from.
            Err(error) => assert!(
                whole.error.is_some() || matches!(error.kind(), ErrorKind::UnknownMethod { .. }),
                "{error}"
            ),
        }
    }
    whole.messages
}

/// Panics unless `message` encodes, and decodes to the same again.
pub fn assert_round_trips(message: &Message, mut encoder: impl Encoder, decoder: impl Decoder) {
    let bytes = encoder.encode(message).unwrap().into_bytes().unwrap();
    assert_eq!(&decoder.decode(bytes).unwrap(), message);
}

/// Cuts `input` into pieces, some of them empty. The cuts follow from a hash of the input and take
/// up none of its bytes, so a seed can be a plain golden vector.
pub fn cut(input: &Bytes) -> Vec<Bytes> {
    let mut state = crc32fast::hash(input) | 1;
    // Longer input gets longer pieces, which bounds their number.
    let len_bound = [3, 17, 300][state as usize % 3] + input.len() / 500;

    let mut rest = input.clone();
    let mut pieces = Vec::new();
    while !rest.is_empty() {
        // This is a linear congruential generator, whose lowest bits are the least random.
        state = state.wrapping_mul(0x2C92_77B5).wrapping_add(1);
        let piece_len = (state >> 8) as usize % len_bound;
        pieces.push(rest.split_to(piece_len.min(rest.len())));
    }
    pieces
}

/// Decodes `pieces` as whole messages, and checks the memory that each step holds.
pub fn decode(decoder: impl Decoder, pieces: Vec<Bytes>) -> Outcome {
    let mut outcome = Outcome {
        messages: Vec::new(),
        error: None,
        has_recovered: false,
    };
    outcome.error = collect_messages(decoder, pieces, &mut outcome).err();
    outcome
}

fn collect_messages(
    decoder: impl Decoder,
    mut pieces: Vec<Bytes>,
    outcome: &mut Outcome,
) -> Result<()> {
    let input_len = pieces.iter().map(Bytes::len).sum();
    // With this, the decoder is called at least once even if there is no input.
    pieces.push(Bytes::new());

    let mut collector = Collector::new(decoder);
    for mut piece in pieces {
        loop {
            match bounded(input_len, || collector.next_message(&mut piece)) {
                Ok(Some(message)) => outcome.messages.push(message),
                Ok(None) => break,
                Err(error) if error.is_recoverable() => outcome.has_recovered = true,
                Err(error) => return Err(error),
            }
        }
        assert!(
            piece.is_empty(),
            "a decoder that wants more has consumed all it was given"
        );
    }
    if let Some(last) = collector.finish()? {
        outcome.messages.push(last);
    }
    Ok(())
}

/// The values of each variable, as events give them. Those that are skipped are empty.
fn values_by_events(
    mut decoder: impl Decoder,
    mut pieces: Vec<Bytes>,
    skipping: Skipping,
) -> Result<Vec<Vec<u8>>> {
    pieces.push(Bytes::new());

    let mut values: Vec<Vec<u8>> = Vec::new();
    for mut piece in pieces {
        while let Some(event) = decoder.next_event(&mut piece)? {
            match event {
                Event::VariableStart(..) => values.push(Vec::new()),
                Event::Data(data) => values.last_mut().unwrap().extend(data),
                _ => {}
            }
            // Skipping is asked for after every event, since that must be harmless at any time.
            if !values.is_empty() && skipping.skips(values.len() - 1) {
                decoder.skip_values();
            }
        }
    }
    decoder.finish()?;
    Ok(values)
}

impl Outcome {
    /// Whether there was no error at all.
    pub fn is_clean(&self) -> bool {
        self.error.is_none() && !self.has_recovered
    }

    /// As much of the error as must not depend on how the input was cut.
    fn error_text(&self) -> Option<String> {
        let error = self.error.as_ref()?;
        match error.kind() {
            // How many bytes are left over is known only as far as they have arrived.
            ErrorKind::TrailingBytes { .. } => Some(format!("{:?}", error.offset())),
            _ => Some(error.to_string()),
        }
    }

    /// What [`values_by_events`] must give for the same input.
    fn values(&self, skipping: Skipping) -> Vec<&[u8]> {
        let mut values: Vec<&[u8]> = Vec::new();
        for (_, variable) in self.messages.iter().flat_map(Message::variables) {
            if skipping.skips(values.len()) {
                values.push(&[]);
            } else {
                values.push(variable.bytes());
            }
        }
        values
    }
}
