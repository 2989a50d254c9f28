//! Descriptions, variables and messages.

use std::borrow::Cow;

use varwire::{
    Buffer, Bytes, DType, Description, Envelope, Lod, Message, Outline, Placement, Variable, bf16,
};
use varwire_tests::{assert_fails, ramp, sharding};

fn from_bytes(dtype: DType, shape: &[u64], bytes: Bytes) -> Variable {
    let description = Description::new(dtype, shape).unwrap();
    Variable::new(description, bytes.into()).unwrap()
}

#[test]
fn constructors_check_sizes() {
    let too_few = Variable::dense(&[3], vec![0f32; 2]);
    assert_fails!(
        too_few,
        LengthMismatch {
            expected: 12,
            found: 8
        }
    );

    assert_fails!(Description::new(DType::F32, &[1 << 61]), ShapeOverflow);

    let vast = Description::new(DType::U8, &[1 << 62]).unwrap();
    assert_fails!(Variable::zeroed(vast), OutOfMemory { .. });
}

#[test]
fn constructors_check_row_ids_and_lod() {
    assert_fails!(ramp(&[2]).with_rows(9, vec![1]), CountMismatch { .. });
    assert_fails!(ramp(&[1]).with_rows(u64::MAX, vec![1]), Malformed(_));
    assert_fails!(Lod::from_lengths([[u64::MAX, 1]]), InvalidLod { .. });

    let lod = Lod::from_lengths([[1]]).unwrap();
    let scalar = ramp(&[]);
    let rows = ramp(&[1]).with_rows(9, vec![1]).unwrap();
    assert_fails!(scalar.with_lod(lod.clone()), InvalidLod { .. });
    assert_fails!(rows.with_lod(lod), Misuse(_));
}

#[test]
fn a_dtype_passes_only_its_own_check() {
    for &dtype in DType::ALL_WITH_SUB_BYTE {
        let description = Description::new(dtype, &[4]).unwrap();
        for &wanted in DType::ALL_WITH_SUB_BYTE {
            let result = description.check_dtype(wanted);
            if wanted == dtype {
                result.unwrap();
            } else {
                assert_fails!(
                    result,
                    DTypeMismatch { expected, found } if *expected == wanted && *found == dtype
                );
            }
        }
    }
}

#[test]
fn a_shape_passes_only_its_own_check() {
    let description = Description::new(DType::F32, &[2, 3]).unwrap();
    description.check_shape(&[2, 3]).unwrap();

    // The first three have the right number of elements.
    let other_shapes: [&[u64]; 5] = [&[3, 2], &[6], &[2, 3, 1], &[2], &[]];
    for wanted in other_shapes {
        assert_fails!(
            description.check_shape(wanted),
            ShapeMismatch { expected, found } if expected == wanted && *found == [2, 3]
        );
    }
}

#[test]
fn a_shard_is_checked_by_its_own_shape() {
    let halves = sharding(&[2], &[Placement::shard(0)]);
    let shard = ramp(&[4, 3]).piece(&halves, 1).unwrap();

    shard.check_shape(&[2, 3]).unwrap();
    assert_fails!(shard.check_shape(&[4, 3]), ShapeMismatch { .. });
}

#[test]
fn the_index_has_eight_bytes_for_each_lod_offset_or_row_id() {
    let plain = ramp(&[3, 2]);
    assert_eq!(plain.index_len(), 0);

    // A level has one more offset than it has sequences.
    let lod = Lod::from_lengths([vec![2], vec![1, 2]]).unwrap();
    let sequences = plain.clone().with_lod(lod).unwrap();
    assert_eq!(sequences.index_len(), 8 * (2 + 3));
    assert_eq!(sequences.byte_len(), 24, "the index is not in the values");

    let rows = plain.clone().with_rows(100, vec![7, 1, 7]).unwrap();
    assert_eq!(rows.index_len(), 8 * 3);

    let halves = sharding(&[2], &[Placement::shard(0)]);
    assert_eq!(plain.piece(&halves, 0).unwrap().index_len(), 0);
}

#[test]
fn typed_values_borrow_only_when_aligned() {
    let mut memory = Buffer::zeroed(9).unwrap();
    let bytes = memory.make_mut().unwrap();
    bytes[0..4].copy_from_slice(&1f32.to_le_bytes());
    bytes[5..9].copy_from_slice(&2f32.to_le_bytes());
    let aligned = from_bytes(DType::F32, &[1], memory.to_bytes().slice(0..4));
    let unaligned = from_bytes(DType::F32, &[1], memory.to_bytes().slice(5..9));

    let values = aligned.values::<f32>().unwrap();
    assert!(matches!(values, Cow::Borrowed([1.0])));

    let values = unaligned.values::<f32>().unwrap();
    assert!(matches!(values, Cow::Owned(copy) if copy == [2.0]));
    assert_eq!(unaligned.clone().values_mut::<f32>().unwrap(), [2.0]);
    assert_eq!(unaligned.into_vec::<f32>().unwrap(), [2.0]);
}

#[test]
fn a_byte_above_one_is_never_taken_for_a_bool() {
    let mut bools = from_bytes(DType::Bool, &[3], Bytes::from_static(&[0, 1, 2]));
    assert_eq!(bools.bytes(), [0, 1, 2]);
    assert_fails!(bools.values::<bool>(), InvalidBool { index: 2, byte: 2 });
    assert_fails!(bools.values_mut::<bool>(), InvalidBool { .. });
    assert_fails!(bools.into_vec::<bool>(), InvalidBool { .. });

    // These began as a `Vec<bool>`, which must not be handed back unchecked.
    let mut bools = Variable::dense(&[1], vec![true]).unwrap();
    bools.bytes_mut().unwrap()[0] = 7;
    assert_fails!(bools.into_vec::<bool>(), InvalidBool { index: 0, byte: 7 });
}

#[test]
fn typed_values_never_reinterpret() {
    let integers = Variable::dense(&[1], vec![0x3F80u16]).unwrap();
    assert_fails!(
        integers.values::<bf16>(),
        DTypeMismatch {
            expected: DType::BF16,
            found: DType::U16
        }
    );

    // Reinterpreting takes a new description.
    let floats = from_bytes(DType::BF16, &[], integers.storage().to_bytes());
    assert_eq!(*floats.values::<bf16>().unwrap(), [bf16::ONE]);
}

#[test]
fn a_vec_goes_in_and_comes_back_and_clones_are_independent() {
    let values = vec![1f32, 2.0];
    let address = values.as_ptr();
    let mut original = Variable::dense(&[2], values).unwrap();
    let mut clone = original.clone();

    clone.values_mut::<f32>().unwrap()[0] = 8.0;
    original.values_mut::<f32>().unwrap()[1] = 9.0;

    assert_eq!(*clone.values::<f32>().unwrap(), [8.0, 2.0]);
    let returned = original.into_vec::<f32>().unwrap();
    assert_eq!(returned, [1.0, 9.0]);
    assert_eq!(returned.as_ptr(), address);
}

#[test]
fn sequences_cover_their_rows_at_each_level() {
    // At both levels, the three sequences come to one row, no rows and two rows.
    let lod = Lod::from_lengths([vec![2, 0, 1], vec![1, 0, 2]]).unwrap();
    let tensor = ramp(&[3, 2]).with_lod(lod).unwrap();
    for level in [0, 1] {
        let mut row_counts = Vec::new();
        let mut values = Vec::new();
        for sequence in tensor.sequences(level).unwrap() {
            row_counts.push(sequence.shape()[0]);
            values.push(sequence.into_vec::<f32>().unwrap());
        }
        assert_eq!(row_counts, [1, 0, 2]);
        assert_eq!(values, [vec![0.0, 1.0], vec![], vec![2.0, 3.0, 4.0, 5.0]]);
    }
    assert_fails!(tensor.sequences(2), InvalidLod { level: 2, .. });
    assert_fails!(ramp(&[]).sequences(0), InvalidLod { .. });

    let nested = Lod::from_lengths([vec![2, 1], vec![1, 3, 2]]).unwrap();
    let row_ranges: Vec<_> = nested.row_ranges(0).unwrap().collect();
    assert_eq!(row_ranges, [0..4, 4..6]);
}

#[test]
fn a_message_finds_names_and_refuses_repeats_at_any_size() {
    let name = |number: u64| format!("v{number}");
    let mut message = Message::new("m");
    for newest in 0..40 {
        message.push(name(newest), ramp(&[newest])).unwrap();

        assert_fails!(message.push(name(newest / 2), ramp(&[])), RepeatedName);
        for number in 0..=newest {
            assert_eq!(message.get(&name(number)).unwrap().shape(), [number]);
        }
        assert_eq!(message.get("absent"), None);
    }
}

#[test]
fn a_repeated_name_is_found_among_very_many() {
    let envelope = Envelope::default();
    let empty = Description::new(DType::F32, &[0]).unwrap();
    let mut variables = Vec::new();
    for number in 0..70_000 {
        variables.push((format!("w{number}").into(), empty.clone()));
    }
    Outline::new(&envelope, &variables).unwrap();

    variables.push(variables[12_345].clone());
    let error = assert_fails!(Outline::new(&envelope, &variables), RepeatedName);
    assert_eq!(error.variable(), Some("w12345"));
}
