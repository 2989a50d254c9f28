//! Views with strides, against an element-by-element walk.

use std::sync::LazyLock;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use varwire::files::{Checkpoint, Tensor};
use varwire::io::Writer;
use varwire::{Buffer, DType, Description, Envelope, Message, Readable, Strided, Variable, frame};
use varwire_tests::strategies::{filled, seeded};
use varwire_tests::{assert_fails, encode, message};

const MEMORY_LEN: u64 = 4 << 20;

fn memory() -> Buffer {
    static MEMORY: LazyLock<Variable> =
        LazyLock::new(|| filled(Description::new(DType::U8, &[MEMORY_LEN]).unwrap(), 3));
    MEMORY.storage().clone()
}

fn walk(description: &Description, start: i64, strides: &[i64]) -> Vec<u8> {
    let mut offsets = vec![start];
    for (&count, stride) in description.shape().iter().zip(strides) {
        let along = |offset: i64| (0..count as i64).map(move |index| offset + index * stride);
        offsets = offsets.into_iter().flat_map(along).collect();
    }
    let memory = memory();
    let element_len = description.dtype().bits() as usize / 8;
    offsets
        .into_iter()
        .flat_map(|offset| memory[offset as usize..][..element_len].to_vec())
        .collect()
}

proptest! {
    #![proptest_config(seeded(500))]

    #[test]
    fn any_range_of_any_view_has_the_bytes_of_its_elements(
        dtype in select(&[DType::U8, DType::BF16, DType::F32, DType::I64, DType::C128]),
        dims in vec((select(&[0, 1, 2, 3, 3, 40]), select(&[-120, -3, -1, 0, 1, 1, 2, 3, 6, 9, 40, 120])), 0..4),
        cuts in [0.0..=1.0, 0.0..=1.0],
    ) {
        let element_len = i64::from(dtype.bits() / 8);
        let (shape, strides): (Vec<u64>, Vec<i64>) = dims.into_iter().map(|(count, step)| (count, step * element_len)).unzip();
        let description = Description::new(dtype, &shape).unwrap();
        let start = MEMORY_LEN / 2 + 1;
        let expected = walk(&description, start as i64, &strides);

        let view = Strided::new(memory(), &description, start, &strides).unwrap();

        prop_assert_eq!(&*view.packed().unwrap(), &expected[..]);
        let mut ends = cuts.map(|cut: f64| (cut * expected.len() as f64) as usize);
        ends.sort_unstable();
        let mut part = vec![0; ends[1] - ends[0]];
        view.copy_out(ends[0] as u64, &mut part);
        prop_assert_eq!(part, &expected[ends[0]..ends[1]]);
    }
}

#[test]
fn a_view_that_is_row_major_shares_its_memory() {
    let description = Description::new(DType::F32, &[3, 1, 5]).unwrap();
    let view = Strided::new(memory(), &description, 8, &[20, -999, 4]).unwrap();
    assert_eq!(view.packed().unwrap().as_ptr(), memory()[8..].as_ptr());
}

#[test]
fn a_view_cannot_leave_its_memory() {
    let description = Description::new(DType::F32, &[3]).unwrap();
    let view =
        |start, strides: &[i64]| Strided::new(vec![0u8; 20].into(), &description, start, strides);

    assert!(view(0, &[8]).is_ok() && view(16, &[-8]).is_ok());
    for (start, stride) in [
        (1, 8),
        (15, -8),
        (u64::MAX, 0),
        (0, i64::MAX),
        (0, i64::MIN),
    ] {
        assert_fails!(view(start, &[stride]), InvalidRange(_));
    }
    assert_fails!(view(0, &[4, 4]), CountMismatch { .. });
}

#[test]
fn a_transposed_tensor_is_written_a_tile_at_a_time() {
    let description = Description::new(DType::F32, &[1001, 700]).unwrap();
    let strides = [4, 4004];
    let expected =
        Variable::new(description.clone(), walk(&description, 0, &strides).into()).unwrap();
    let view = Strided::new(memory(), &description, 0, &strides).unwrap();
    assert!(view.tiles().all(|tile| tile.unwrap().len() <= 1 << 20));
    let variable = Variable::new(description, view).unwrap();

    let mut writer = Writer::new(Vec::new(), frame::Encoder::new());
    writer
        .write_from(
            &Message::from(Envelope::new("m"))
                .with("w", variable.clone())
                .unwrap(),
        )
        .unwrap();
    let mut checkpoint = Checkpoint::new(Envelope::new("m"));
    checkpoint.push(Tensor::strided("w", variable)).unwrap();

    let expected = message("m", [("w", expected)]);
    assert!(writer.into_inner() == encode(frame::Encoder::new(), &expected));
    assert!(checkpoint.load().unwrap() == expected);
}
