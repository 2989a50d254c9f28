//! Slicing, sharding and assembling a window of bytes at a time.

#![allow(clippy::single_range_in_vec_init, reason = "they are lists of ranges")]

use std::ops::Range;

use proptest::collection::vec;
use proptest::prelude::*;
use varwire::shard::{Assembly, Cutter, Selection, assemble, assemble_distinct, shard_all};
use varwire::{DType, Description, ErrorKind, Placement, Reduction, Result, Sharding, Variable};
use varwire_tests::strategies::{noise, seeded};
use varwire_tests::{assert_fails, ramp, sharding};

use crate::shard_reference::{byte_offsets, holding, of_indices, tensor_and_shardings};

/// Windows that follow each other and cover `len` bytes. Each random number makes one cut.
fn windows(len: u64, cuts: &[u64]) -> Vec<Range<u64>> {
    let mut bounds = vec![0, len];
    bounds.extend(cuts.iter().map(|cut| cut % (len + 1)));
    bounds.sort_unstable();
    bounds.windows(2).map(|pair| pair[0]..pair[1]).collect()
}

fn in_memory(range: &Range<u64>) -> Range<usize> {
    range.start as usize..range.end as usize
}

/// Checks every call of `selection` against the offsets in the whole of the part's bytes.
fn assert_selects(selection: &Selection, tensor: &Variable, offsets: &[u64], cuts: &[u64]) {
    assert_eq!(selection.byte_len(), offsets.len() as u64);
    for (part_offset, &offset) in (0..).zip(offsets) {
        assert_eq!(selection.whole_offset(part_offset), offset);
    }

    let count_before = |end| offsets.iter().filter(|&&offset| offset < end).count() as u64;
    for window in windows(tensor.byte_len(), cuts) {
        let range = count_before(window.start)..count_before(window.end);
        assert_eq!(selection.part_range(window.clone()), range);

        let bytes = &tensor.bytes()[in_memory(&window)];
        let background = noise(bytes.len() as u64, window.start);
        let mut expected_part = Vec::new();
        let mut expected_window = background.clone();
        for offset in &offsets[in_memory(&range)] {
            let index = (offset - window.start) as usize;
            expected_part.push(bytes[index]);
            expected_window[index] = bytes[index];
        }

        let mut part = noise(expected_part.len() as u64, window.end);
        selection.gather(window.start, bytes, &mut part);
        assert_eq!(part, expected_part);

        let mut scattered = background;
        selection.scatter(&part, window.start, &mut scattered);
        assert_eq!(scattered, expected_window);
    }
}

fn assembly_of(shards: &[Variable]) -> Result<Assembly> {
    Assembly::new(shards.iter().map(Variable::description))
}

/// Reads one window of the global tensor of `shards`, into memory that is full of noise.
fn read(shards: &[Variable], window: Range<u64>) -> Result<Vec<u8>> {
    let mut bytes = noise(window.end - window.start, 1);
    assembly_of(shards)?.read(window.start, &mut bytes, |index, offset, out| {
        out.copy_from_slice(&shards[index].bytes()[offset as usize..][..out.len()]);
        Ok(())
    })?;
    Ok(bytes)
}

fn read_in_windows(shards: &[Variable], cuts: &[u64]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for window in windows(shards[0].global().byte_len(), cuts) {
        bytes.extend(read(shards, window).unwrap());
    }
    bytes
}

/// The coordinates of a position in the mesh on the axes that do not replicate.
fn set_of_replicas(sharding: &Sharding, mut position: u64) -> Vec<u64> {
    let mut coordinates = Vec::new();
    let axes = sharding.mesh().shape().iter().zip(sharding.placements());
    for (size, &placement) in axes.rev() {
        if placement != Placement::Replicate {
            coordinates.push(position % size);
        }
        position /= size;
    }
    coordinates
}

/// One shard of each set of replicas that has elements, and some of the others, in any order.
fn enough_shards(tensor: &Variable, sharding: &Sharding, seed: u64) -> Vec<Variable> {
    let mut shards = Vec::from_iter((0..).zip(shard_all(tensor, sharding).unwrap()));
    shards.sort_by_key(|(position, _)| noise(8, seed ^ position));

    let mut sets = Vec::new();
    let mut kept = Vec::new();
    for (position, shard) in shards {
        let set = set_of_replicas(sharding, position);
        let is_needed = shard.byte_len() > 0 && !sets.contains(&set);
        if is_needed || kept.is_empty() || noise(1, !seed ^ position)[0] < 64 {
            sets.push(set);
            kept.push(shard);
        }
    }
    kept
}

fn cuts() -> impl Strategy<Value = Vec<u64>> {
    vec(any::<u64>(), 0..6)
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn ranges_select_their_elements_in_any_window(
        (tensor, []) in tensor_and_shardings(),
        bounds in vec(any::<[u64; 2]>(), 0..4),
        cuts in cuts(),
    ) {
        let mut ranges = Vec::new();
        let mut indices = Vec::from_iter(tensor.shape().iter().map(|&size| Vec::from_iter(0..size)));
        for (dim, (size, bounds)) in tensor.shape().iter().zip(bounds).enumerate() {
            let [a, b] = bounds.map(|bound| bound % (size + 1));
            ranges.push(a.min(b)..a.max(b));
            indices[dim] = ranges[dim].clone().collect();
        }
        let expected = of_indices(tensor.shape(), &indices);

        let selection = Selection::of_ranges(&tensor, &ranges).unwrap();

        assert_eq!(selection.shape(), expected.shape);
        let offsets = byte_offsets(tensor.dtype(), &expected.offsets).unwrap();
        assert_selects(&selection, &tensor, &offsets, &cuts);
    }

    #[test]
    fn a_shard_selects_its_elements_in_any_window(
        (tensor, [sharding]) in tensor_and_shardings(),
        position: usize,
        cuts in cuts(),
    ) {
        let ranks = sharding.mesh().process_ids();
        let position = position % ranks.len();
        let expected = holding(tensor.shape(), &sharding, position as u64);

        let shard = tensor.piece(&sharding, ranks[position]).unwrap();
        let selection = Selection::of_shard(&shard).unwrap();

        assert_eq!(selection.shape(), expected.shape);
        let offsets = byte_offsets(tensor.dtype(), &expected.offsets).unwrap();
        assert_selects(&selection, &tensor, &offsets, &cuts);
    }

    #[test]
    fn cutting_in_windows_equals_sharding(
        (tensor, [sharding]) in tensor_and_shardings(),
        cuts in cuts(),
    ) {
        for shard in shard_all(&tensor, &sharding).unwrap() {
            let cutter = Cutter::new(&shard).unwrap();
            let mut values = Vec::new();
            for window in windows(tensor.byte_len(), &cuts) {
                let bytes = tensor.storage().slice(in_memory(&window));
                let part = cutter.cut(window.start, &bytes).unwrap();
                values.extend_from_slice(&part);
            }
            assert_eq!(values, shard.bytes());
        }
    }

    #[test]
    fn one_of_each_set_of_replicas_gives_the_tensor_back(
        (tensor, [sharding]) in tensor_and_shardings(),
        seed: u64,
        cuts in cuts(),
    ) {
        let shards = enough_shards(&tensor, &sharding, seed);

        assert_eq!(assemble_distinct(&shards).unwrap(), tensor);
        assert_eq!(assembly_of(&shards).unwrap().description(), tensor.description());
        assert_eq!(read_in_windows(&shards, &cuts), tensor.bytes());
    }

    #[test]
    fn terms_are_reduced_in_any_window_as_assembling_does(
        (tensor, [sharding]) in tensor_and_shardings(),
        cuts in cuts(),
    ) {
        let mut shards = shard_all(&tensor, &sharding).unwrap();
        for (position, shard) in (0..).zip(&mut shards) {
            let set = set_of_replicas(&sharding, position);
            let seed = set.iter().fold(0, |seed, coordinate| seed * 4 + coordinate);
            let values = noise(shard.byte_len(), seed);
            // Low bytes make small, finite floats. The bits of a computed NaN are not specified.
            for (byte, value) in shard.bytes_mut().unwrap().iter_mut().zip(values) {
                *byte = value % 56;
            }
        }

        assert_eq!(read_in_windows(&shards, &cuts), assemble(&shards).unwrap().bytes());
    }
}

#[test]
fn bad_ranges_say_what_is_wrong() {
    let message = |ranges: &[Range<u64>]| {
        let result = Selection::of_ranges(&ramp(&[4, 6]), ranges);
        assert_fails!(result, InvalidRange(_)).to_string()
    };

    assert_eq!(
        message(&[0..1, 0..1, 0..1]),
        "there are 3 ranges, but the tensor has 2 dims"
    );
    assert_eq!(
        message(&[0..4, 2..7]),
        "the range 2..7 reaches past the end of dim 1, whose size is 6"
    );
    assert_eq!(
        message(&[Range { start: 3, end: 1 }]),
        "the range 3..1 is reversed in dim 0, whose size is 4"
    );
}

#[test]
#[should_panic(expected = "length of the window's part_range")]
fn a_part_of_the_wrong_length_panics() {
    let selection = Selection::of_ranges(&ramp(&[4]), &[1..3]).unwrap();
    selection.gather(0, &[0; 16], &mut [0; 9]);
}

#[test]
fn a_window_of_a_vast_tensor_is_found_without_walking_to_it() {
    let whole = Description::new(DType::U16, &[1 << 59, 4]).unwrap();
    let selection = Selection::of_ranges(&whole, &[0..1 << 59, 1..2]).unwrap();
    let last_rows = whole.byte_len() - 16;

    assert_eq!(
        selection.part_range(last_rows..u64::MAX),
        (1 << 60) - 4..1 << 60
    );
    let mut part = [0; 4];
    selection.gather(last_rows, b"abcdefghijklmnop", &mut part);
    assert_eq!(&part, b"cdkl");
}

#[test]
fn contiguous_bytes_are_not_copied() {
    let tensor = ramp(&[4, 4]);
    let shards = shard_all(&tensor, &sharding(&[2], &[Placement::shard(1)])).unwrap();

    // The second row, of which the second shard holds the last 8 bytes.
    let row = tensor.storage().slice(16..32);
    let values = Cutter::new(&shards[1]).unwrap().cut(16, &row).unwrap();
    assert!(std::ptr::eq(&values[..], &row[8..]));

    let mut window = [0; 8];
    let address = window.as_ptr();
    let mut calls = Vec::new();
    let assembly = assembly_of(&shards).unwrap();
    let result = assembly.read(24, &mut window, |index, offset, out| {
        calls.push((index, offset, out.as_ptr(), out.len()));
        Ok(())
    });
    result.unwrap();
    assert_eq!(calls, [(1, 8, address, 8)]);
}

#[test]
fn the_first_rank_of_each_absent_set_is_named() {
    // The ranks 0 to 3 hold one element, one, one and none. The ranks 4 to 7 are their replicas.
    let placements = [Placement::Replicate, Placement::shard(0)];
    let shards = shard_all(&ramp(&[3]), &sharding(&[2, 4], &placements)).unwrap();
    let too_few = &shards[5..6];

    assert_fails!(assembly_of(too_few), MissingRanks(ranks) if *ranks == [0, 2]);
    assert_fails!(assemble_distinct(too_few), MissingRanks(ranks) if *ranks == [0, 2]);
    assert_fails!(assemble_distinct([&shards[5]; 2]), UnexpectedRank(5));
    assert_fails!(assembly_of(&[]), Misuse(_));

    // A term is no replica, even if it holds only zeros.
    let partial_sum = sharding(&[2], &[Placement::Partial(Reduction::Sum)]);
    let terms = shard_all(&ramp(&[3]), &partial_sum).unwrap();
    assert_fails!(assembly_of(&terms[..1]), MissingRanks(ranks) if *ranks == [1]);
}

#[test]
fn replicas_that_are_given_must_agree() {
    let replicated = sharding(&[3], &[Placement::Replicate]);
    let mut shards = shard_all(&ramp(&[4]), &replicated).unwrap();
    shards[2].values_mut::<f32>().unwrap()[3] = 0.5;
    let given = &shards[1..];

    read(given, 0..12).unwrap();
    assert_fails!(read(given, 12..16), ReplicasDiffer { ranks: [1, 2] });
    assert_fails!(assemble_distinct(given), ReplicasDiffer { ranks: [1, 2] });
}

#[test]
fn reading_fails_past_the_end_and_when_a_shard_fails() {
    let shards = shard_all(&ramp(&[4]), &sharding(&[2], &[Placement::shard(0)])).unwrap();
    assert_fails!(read(&shards, 9..17), Misuse(_));

    let assembly = assembly_of(&shards).unwrap();
    let result = assembly.read(0, &mut [0; 4], |_, _, _| Err(ErrorKind::UnknownName.into()));
    assert_fails!(result, UnknownName);
}

#[test]
fn an_assembly_counts_its_buffers() {
    let count = |placement, given_count: usize| {
        let shards = shard_all(&ramp(&[2, 6]), &sharding(&[3], &[placement])).unwrap();
        assembly_of(&shards[..given_count]).unwrap().buffer_count()
    };

    assert_eq!(count(Placement::Replicate, 1), 1);
    assert_eq!(count(Placement::Replicate, 3), 2);
    assert_eq!(count(Placement::shard(1), 3), 2);
    // The window, three terms and their sum.
    assert_eq!(count(Placement::Partial(Reduction::Sum), 3), 5);
}
