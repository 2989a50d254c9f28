//! The staging suite. `cargo test` runs it on host memory and on the stand-in driver, and the
//! `gpu-check` binary on real GPUs.

pub mod broadcast;
pub mod foreign;
pub mod framework;
pub mod rows;
pub mod wire;

use varwire::staging::{Cuda, Device, Options, Place, Staging, Values};
use varwire::{DType, Description, Lod, Mesh, Message, Placement, Result, Sharding, Variable};

/// A test's name, and the test, which is given every device.
pub type Case<D> = (&'static str, fn(&[D]) -> Result<()>);

macro_rules! cases {
    ($($module:ident::$name:ident),*) => { vec![$((stringify!($name), $module::$name as _)),*] };
}

/// The tests for any device.
pub fn cases<D: Device>() -> Vec<Case<D>> {
    cases![
        wire::encoding_gives_the_bytes_of_the_host,
        wire::decoding_gives_the_values_of_the_host,
        wire::lent_memory_is_filled_in_place,
        wire::only_verified_variables_are_yielded,
        wire::keeping_every_piece_times_out_and_loses_nothing,
        wire::abandoned_transfers_give_their_slots_back,
        wire::paused_peers_hold_no_slot,
        wire::threads_share_one_pool,
        broadcast::every_target_gets_the_variable,
        broadcast::a_bad_broadcast_changes_nothing,
        broadcast::fused_variables_arrive_aligned_in_one_buffer
    ]
}

/// Those, and the tests for CUDA alone.
pub fn cuda_cases() -> Vec<Case<Cuda>> {
    let own = cases![
        foreign::a_late_producer_is_waited_for,
        foreign::a_wrong_pointer_or_size_is_refused
    ];
    [cases(), own].concat()
}

/// The size of a slot in the tests: small and odd, so that tensors span many.
pub const SLOT_LEN: usize = 20_011;

/// Staging with `slot_count` such slots.
pub fn staging<D: Device>(devices: &[D], slot_count: usize) -> Result<Staging<D>> {
    let mut options = Options::default();
    (options.slot_count, options.slot_len) = (slot_count, SLOT_LEN);
    Staging::with_options(devices.to_vec(), options)
}

/// An `f32` tensor whose values differ from each other, and from those of another seed.
pub fn tensor(shape: &[u64], seed: u64) -> Result<Variable> {
    let value = |at: u64| ((at + (seed << 32)).wrapping_mul(0x9E37_79B9_7F4A_7C15) >> 40) as f32;
    Variable::dense(shape, (0..shape.iter().product()).map(value).collect())
}

/// Every kind of variable, with a scalar and an empty tensor between ordinary ones.
pub fn sample() -> Result<Message> {
    let sharding = Sharding::new(Mesh::of_shape(&[2])?, &[Placement::shard(1)])?;
    Message::new("step")
        .with("large", tensor(&[301, 100], 1)?)?
        .with("scalar", tensor(&[], 2)?)?
        .with("empty", tensor(&[0, 4], 3)?)?
        .with(
            "mask",
            Variable::new(
                Description::new(DType::Bool, &[3])?,
                vec![true, false, true].into(),
            )?,
        )?
        .with(
            "words",
            tensor(&[7, 3], 4)?.with_lod(Lod::from_lengths([[3, 4]])?)?,
        )?
        .with("rows", tensor(&[2, 3000], 5)?.with_rows(1000, vec![7, 0])?)?
        .with("no rows", tensor(&[0, 3], 6)?.with_rows(1000, vec![])?)?
        .with(
            "piece",
            tensor(&[50, 4], 7)?.with_dist(&sharding, &[50, 9], 1)?,
        )
}

/// A message with its variables at these places in turn.
pub fn upload<D: Device>(
    staging: &Staging<D>,
    message: &Message,
    places: &[Place],
) -> Result<Message<Values<D>>> {
    let mut placed = message.variables().iter().zip(places.iter().cycle());
    placed.try_fold(
        Message::from(message.envelope().clone()),
        |all, ((name, variable), &place)| all.with(name, staging.upload(variable, place)?),
    )
}

/// A message as an ordinary one.
pub fn download<D: Device>(staging: &Staging<D>, message: &Message<Values<D>>) -> Result<Message> {
    let empty = Message::from(message.envelope().clone());
    message
        .variables()
        .iter()
        .try_fold(empty, |all, (name, variable)| {
            all.with(name, staging.download(variable)?)
        })
}

/// The places of these devices, and the host.
pub fn places<D: Device>(devices: &[D]) -> Vec<Place> {
    devices
        .iter()
        .map(|device| Place::Device(device.ordinal()))
        .chain([Place::Host])
        .collect()
}

/// Asserts that a result is an error whose kind matches a pattern.
#[macro_export]
macro_rules! refused {
    ($result:expr, $kind:pat) => {{
        use varwire::ErrorKind::*;
        let error = $result.err().expect("it succeeded");
        assert!(matches!(error.kind(), $kind), "{error}");
    }};
}
