//! Variables, and what a receiver does with them.

use std::borrow::Cow;

use varwire::{Bytes, DType, Description, Lod, Message, Variable, bf16, f16};
use varwire_tests::{assert_fails, ramp};

fn raw(dtype: DType, shape: &[u64], bytes: Bytes) -> Variable {
    Variable::new(Description::new(dtype, shape).unwrap(), bytes.into()).unwrap()
}

fn floats(variable: &Variable) -> Vec<f32> {
    variable.values().unwrap().into_owned()
}

#[test]
fn constructors_validate() {
    assert_fails!(
        Variable::dense(&[3], vec![0f32; 2]),
        LengthMismatch {
            expected: 12,
            found: 8
        }
    );
    assert_fails!(Description::new(DType::F32, &[1 << 61]), ShapeOverflow);
    assert_fails!(
        Variable::zeroed(Description::new(DType::U8, &[1 << 62]).unwrap()),
        OutOfMemory { .. }
    );
    assert_fails!(ramp(&[2]).with_rows(9, vec![1]), CountMismatch { .. });
    assert_fails!(ramp(&[1]).with_rows(u64::MAX, vec![1]), Malformed(_));
    assert_fails!(Lod::from_lengths([[u64::MAX, 1]]), InvalidLod { .. });
    let one = Lod::from_lengths([[1]]).unwrap();
    assert_fails!(ramp(&[]).with_lod(one.clone()), InvalidLod { .. });
    assert_fails!(
        ramp(&[1]).with_rows(9, vec![1]).unwrap().with_lod(one),
        Misuse(_)
    );
}

#[test]
fn typed_values_borrow_only_when_aligned() {
    let memory = raw(
        DType::U8,
        &[9],
        Bytes::from_static(&[0, 0, 0x80, 0x3F, 0, 0, 0, 0, 0x40]),
    );
    let mut aligned = memory.storage().clone();
    aligned.make_mut().unwrap();
    let at = |start| raw(DType::F32, &[1], aligned.to_bytes().slice(start..start + 4));
    assert!(matches!(
        at(0).values::<f32>().unwrap(),
        Cow::Borrowed([1.0])
    ));
    assert!(matches!(at(5).values::<f32>().unwrap(), Cow::Owned(values) if values == [2.0]));
    assert_eq!(at(5).values_mut::<f32>().unwrap(), [2.0]);
    assert_eq!(at(5).into_vec::<f32>().unwrap(), [2.0]);
}

#[test]
fn typed_values_never_reinterpret() {
    let mut bools = raw(DType::Bool, &[3], Bytes::from_static(&[0, 1, 2]));
    assert_eq!(bools.bytes(), [0, 1, 2]);
    assert_fails!(bools.values::<bool>(), InvalidBool { index: 2, byte: 2 });
    assert_fails!(bools.values_mut::<bool>(), InvalidBool { .. });
    assert_fails!(bools.into_vec::<bool>(), InvalidBool { .. });

    let mut overwritten = Variable::dense(&[1], vec![true]).unwrap();
    overwritten.bytes_mut().unwrap()[0] = 7;
    assert_fails!(
        overwritten.into_vec::<bool>(),
        InvalidBool { index: 0, byte: 7 }
    );

    let shorts = Variable::dense(&[1], vec![0x3F80u16]).unwrap();
    assert_fails!(
        shorts.values::<bf16>(),
        DTypeMismatch {
            expected: DType::BF16,
            found: DType::U16
        }
    );
    assert_eq!(
        raw(DType::BF16, &[], shorts.storage().to_bytes())
            .values::<bf16>()
            .unwrap()[0],
        bf16::ONE
    );
}

#[test]
fn a_vec_goes_in_and_comes_back_and_clones_are_independent() {
    let values = vec![1f32, 2.0];
    let address = values.as_ptr();
    let mut original = Variable::dense(&[2], values).unwrap();
    let mut clone = original.clone();
    clone.values_mut::<f32>().unwrap()[0] = 8.0;
    original.values_mut::<f32>().unwrap()[1] = 9.0;
    assert_eq!(floats(&clone), [8.0, 2.0]);
    let back = original.into_vec::<f32>().unwrap();
    assert_eq!((back.as_ptr(), &back[..]), (address, &[1.0, 9.0][..]));
}

#[test]
fn sequences_cover_their_rows_at_each_level() {
    let lod = Lod::from_lengths([vec![2, 0, 1], vec![1, 0, 2]]).unwrap();
    let tensor = ramp(&[3, 2]).with_lod(lod).unwrap();
    let level = |at| {
        tensor
            .sequences(at)
            .unwrap()
            .map(|s| (s.shape()[0], floats(&s)))
            .collect::<Vec<_>>()
    };
    let expected = [
        (1, vec![0.0, 1.0]),
        (0, vec![]),
        (2, vec![2.0, 3.0, 4.0, 5.0]),
    ];
    assert_eq!((level(0), level(1)), (expected.to_vec(), expected.to_vec()));
    let nested = Lod::from_lengths([vec![2, 1], vec![1, 3, 2]]).unwrap();
    assert_eq!(
        nested.row_ranges(0).unwrap().collect::<Vec<_>>(),
        [0..4, 4..6]
    );
    assert_fails!(tensor.sequences(2), InvalidLod { level: 2, .. });
    assert_fails!(ramp(&[]).sequences(0), InvalidLod { .. });
}

#[test]
fn merging_sorts_ids_and_sums_repeats() {
    let merged = ramp(&[4, 2])
        .with_rows(5, vec![9, -2, 9, 0])
        .unwrap()
        .merge_rows()
        .unwrap();
    let expected = Variable::dense(&[3, 2], vec![2f32, 3.0, 6.0, 7.0, 4.0, 6.0]).unwrap();
    assert_eq!(merged, expected.with_rows(5, vec![-2, 0, 9]).unwrap());

    // In f16, 2048 + 1 is 2048 again.
    let halves = Variable::dense(&[3], [2048.0, 1.0, 1.0].map(f16::from_f32).to_vec()).unwrap();
    let merged = halves
        .with_rows(1, vec![0; 3])
        .unwrap()
        .merge_rows()
        .unwrap();
    assert_eq!(*merged.values::<f16>().unwrap(), [f16::from_f32(2050.0)]);

    assert_eq!(
        ramp(&[2, 0])
            .with_rows(1, vec![3, 3])
            .unwrap()
            .merge_rows()
            .unwrap()
            .shape(),
        [1, 0]
    );
    assert_fails!(ramp(&[2]).merge_rows(), Misuse(_));
}

#[test]
fn adding_handles_rows_scales_and_dtypes() {
    let mut table = ramp(&[3, 2]);
    table
        .add(&ramp(&[3, 2]).with_rows(3, vec![2, 0, 2]).unwrap())
        .unwrap();
    assert_eq!(floats(&table), [2.0, 4.0, 2.0, 3.0, 8.0, 11.0]);
    table.add_scaled(&ramp(&[3, 2]), -0.5).unwrap();
    assert_eq!(floats(&table), [2.0, 3.5, 1.0, 1.5, 6.0, 8.5]);

    let mut bytes = Variable::dense(&[], vec![100i8]).unwrap();
    bytes.add(&bytes.clone()).unwrap();
    assert_eq!(*bytes.values::<i8>().unwrap(), [-56]);
    assert_fails!(bytes.add_scaled(&bytes.clone(), 2.0), Unsupported(_));

    let mut complex = Variable::dense(&[1], vec![[1f64, -2.0]]).unwrap();
    complex.add(&complex.clone()).unwrap();
    assert_eq!(*complex.values::<[f64; 2]>().unwrap(), [[2.0, -4.0]]);
}

#[test]
fn a_refused_sum_changes_nothing() {
    let mut table = ramp(&[3, 2]);
    let rows = |shape: &[u64], ids| ramp(shape).with_rows(100, ids).unwrap();
    assert_fails!(
        table.add(&rows(&[2, 2], vec![0, 3])),
        RowOutOfRange { id: 3, height: 3 }
    );
    assert_fails!(
        table.add(&rows(&[2, 2], vec![0, -1])),
        RowOutOfRange { id: -1, .. }
    );
    assert_fails!(table.add(&rows(&[1, 3], vec![0])), ShapeMismatch { .. });
    assert_fails!(table.add(&ramp(&[2, 3])), ShapeMismatch { .. });
    assert_fails!(
        table.add(&Variable::dense(&[3, 2], vec![0i32; 6]).unwrap()),
        DTypeMismatch { .. }
    );
    assert_eq!(table, ramp(&[3, 2]));
    assert_fails!(ramp(&[]).add(&rows(&[1], vec![0])), ShapeMismatch { .. });
}

#[test]
fn a_message_finds_names_and_refuses_repeats_at_any_size() {
    let mut message = Message::new("m");
    for count in 0..40 {
        message.push(format!("v{count}"), ramp(&[count])).unwrap();
        assert_fails!(
            message.push(format!("v{}", count / 2), ramp(&[])),
            RepeatedName
        );
        assert!((0..=count).all(|at| message.get(&format!("v{at}")).unwrap().shape() == [at]));
        assert_eq!(message.get("absent"), None);
    }
}

#[test]
fn a_repeated_name_is_found_among_very_many() {
    let envelope = varwire::Envelope::default();
    let empty = Description::new(DType::F32, &[0]).unwrap();
    let mut variables = Vec::new();
    for number in 0..70_000 {
        variables.push((format!("w{number}").into(), empty.clone()));
    }
    varwire::Outline::new(&envelope, &variables).unwrap();

    variables.push(variables[12_345].clone());
    let error = assert_fails!(varwire::Outline::new(&envelope, &variables), RepeatedName);
    assert_eq!(error.variable(), Some("w12345"));
}
