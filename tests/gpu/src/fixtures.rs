//! The tensors, messages and set-up that the tests share.

use varwire::staging::{Device, Options, Place, Staging, Values};
use varwire::{
    Bytes, DType, Description, Encoder, Lod, Mesh, Message, Placement, Result, Sharding, Variable,
    frame,
};

/// The size of a slot in the tests. It is small and odd, so that tensors span many slots and are
/// cut in the middle of an element.
pub const SLOT_LEN: usize = 20_011;

/// The first device.
pub const FIRST: Place = Place::Device(0);

/// Options for `slot_count` slots of [`SLOT_LEN`] bytes.
pub fn small_slots(slot_count: usize) -> Options {
    Options::default()
        .with_slot_count(slot_count)
        .with_slot_len(SLOT_LEN)
}

/// Staging with `slot_count` slots of [`SLOT_LEN`] bytes.
pub fn staging<D: Device>(devices: &[D], slot_count: usize) -> Result<Staging<D>> {
    Staging::with_options(devices.to_vec(), small_slots(slot_count))
}

/// The places of these devices, and then the host.
pub fn places<D: Device>(devices: &[D]) -> Vec<Place> {
    let mut places = Vec::new();
    for device in devices {
        places.push(Place::Device(device.ordinal()));
    }
    places.push(Place::Host);
    places
}

/// An `f32` tensor whose values differ from each other, and from those of another seed.
pub fn tensor(shape: &[u64], seed: u64) -> Result<Variable> {
    // Multiplying by this scatters consecutive numbers (Fibonacci hashing).
    const SCATTER: u64 = 0x9E37_79B9_7F4A_7C15;
    let value_at = |index: u64| {
        let hash = (index + (seed << 32)).wrapping_mul(SCATTER);
        // An `f32` holds the top 24 bits exactly.
        (hash >> 40) as f32
    };
    let element_count = shape.iter().product();
    Variable::dense(shape, (0..element_count).map(value_at).collect())
}

/// Every kind of variable, with a scalar and an empty tensor between ordinary ones.
pub fn sample() -> Result<Message> {
    let mask_description = Description::new(DType::Bool, &[3])?;
    let mask = Variable::new(mask_description, vec![true, false, true].into())?;
    let words = tensor(&[7, 3], 4)?.with_lod(Lod::from_lengths([[3, 4]])?)?;
    let rows = tensor(&[2, 3000], 5)?.with_rows(1000, vec![7, 0])?;
    let no_rows = tensor(&[0, 3], 6)?.with_rows(1000, vec![])?;
    let sharding = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(1)])?;
    let shard = tensor(&[50, 4], 7)?.with_dist(&sharding, &[50, 9], 1)?;

    Message::new("step")
        .with("large", tensor(&[301, 100], 1)?)?
        .with("scalar", tensor(&[], 2)?)?
        .with("empty", tensor(&[0, 4], 3)?)?
        .with("mask", mask)?
        .with("words", words)?
        .with("rows", rows)?
        .with("no rows", no_rows)?
        .with("shard", shard)
}

/// A copy of a message, whose variables go to each of `places` in turn.
pub fn upload<D: Device>(
    staging: &Staging<D>,
    message: &Message,
    places: &[Place],
) -> Result<Message<Values<D>>> {
    let mut placed = Message::from(message.envelope().clone());
    for (index, (name, variable)) in message.variables().iter().enumerate() {
        let place = places[index % places.len()];
        placed.push(name, staging.upload(variable, place)?)?;
    }
    Ok(placed)
}

/// A copy of a message on the host.
pub fn download<D: Device>(staging: &Staging<D>, message: &Message<Values<D>>) -> Result<Message> {
    let mut on_host = Message::from(message.envelope().clone());
    for (name, variable) in message.variables() {
        on_host.push(name, staging.download(variable)?)?;
    }
    Ok(on_host)
}

/// Checks that the sample comes back unchanged from the first device.
pub fn check_round_trip<D: Device>(staging: &Staging<D>) -> Result<()> {
    let sent = sample()?;
    let placed = upload(staging, &sent, &[FIRST])?;
    assert!(download(staging, &placed)? == sent, "the values differ");
    Ok(())
}

/// A message as a frame, encoded on the host without staging.
pub fn frame_of(message: &Message) -> Result<Bytes> {
    frame::Encoder::new().encode(message)?.into_bytes()
}

/// Decodes one whole frame to the device with this ordinal.
pub fn receive_frame<D: Device>(
    staging: &Staging<D>,
    ordinal: u32,
    mut bytes: Bytes,
) -> Result<Message<Values<D>>> {
    let mut collector = staging.collector(ordinal)?;
    let message = collector.next_message(&mut frame::Decoder::new(), &mut bytes)?;
    Ok(message.expect("the frame is whole"))
}

/// Joins the pieces. Like a transport, it drops each before it asks for the next.
pub fn drain(pieces: impl Iterator<Item = Result<Bytes>>) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    for piece in pieces {
        bytes.extend_from_slice(&piece?);
    }
    Ok(bytes)
}

/// The same sequence each time. Its high bits are the most random.
pub(crate) fn random_words() -> impl Iterator<Item = u64> {
    let next = |word: &u64| Some(word.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1));
    std::iter::successors(next(&1), next)
}
