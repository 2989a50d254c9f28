//! The properties of the varwire frame.

use varwire::frame::{self, Compression, DecodeOptions, View};
use varwire::{Bytes, Dist, Message, Result};

use super::bounds::{bounded, limits};
use super::decoding::{assert_round_trips, decode_every_way};
use crate::repair;

const COMPRESSIONS: [Compression; 3] = [Compression::Auto, Compression::None, Compression::Lz4];

/// A dist tensor can have very many ranges in one dim, so only this many are checked.
const MAX_CHECKED_RANGE_COUNT: usize = 50;

/// The input is frames. The checksums of the first are repaired, or no mutation would pass them.
pub fn check(input: &[u8]) {
    let mut input = input.to_vec();
    repair::whole_frame(&mut input, decode_options());

    let messages = decode_every_way(|| frame::Decoder::with_options(decode_options()), &input);
    let viewed = bounded(input.len(), || read_through_view(&input));
    assert_eq!(viewed.as_ref().ok(), messages.first());

    // One compression for each message is fast, and the input's length varies which it is. Frames
    // are multiples of 64 bytes long.
    let first_choice = input.len() / 64;
    for (index, message) in messages.iter().enumerate() {
        let compression = COMPRESSIONS[(first_choice + index) % COMPRESSIONS.len()];
        let encoder = frame::Encoder::with_compression(compression);
        assert_round_trips(message, encoder, frame::Decoder::new());

        for (_, variable) in message.variables() {
            if let Some(dist) = variable.dist() {
                assert_ranges_rise(dist);
            }
        }
    }
}

fn decode_options() -> DecodeOptions {
    let mut options = DecodeOptions::default();
    options.limits = limits();
    options
}

/// The first message, with each variable fetched by its name.
fn read_through_view(input: &[u8]) -> Result<Message> {
    let view = View::with_options(Bytes::copy_from_slice(input), decode_options())?;
    let mut message = Message::from(view.envelope().clone());
    for name in view.names() {
        message = message.with(name, view.get(name)?)?;
    }
    Ok(message)
}

/// Panics unless, in each dim, the shard's ranges rise, do not touch, and stay within the dim.
fn assert_ranges_rise(dist: &Dist) {
    for (ranges, &dim_size) in dist.ranges().zip(dist.global_shape()) {
        let mut edges = Vec::new();
        for range in ranges.take(MAX_CHECKED_RANGE_COUNT) {
            edges.push(range.start);
            edges.push(range.end);
        }
        // The last range may end at `dim_size`, but no later.
        edges.push(dim_size + 1);
        assert!(
            edges.is_sorted_by(|a, b| a < b),
            "ranges rise, and stay within their dim"
        );
    }
}
