//! Updates of checkpoints, which are never whole in memory.

use varwire::files::{Checkpoint, Tensor};
use varwire::frame;
use varwire::patch::diff;
use varwire_tests::versions::{as_message, model_at};
use varwire_tests::{assert_fails, decode_all, expected, ramp, vector, vector_path};

use crate::lent::failed;
use crate::patch::fault_name;

fn checkpoint_at(step: u64) -> Checkpoint {
    Checkpoint::of_message(&as_message(&model_at(step))).unwrap()
}

fn checkpoints_in(path: &str) -> Vec<Checkpoint> {
    let messages = decode_all(frame::Decoder::new(), [vector(path)]).unwrap();
    messages
        .iter()
        .map(|message| Checkpoint::of_message(message).unwrap())
        .collect()
}

#[test]
fn the_golden_updates_do_the_same_to_checkpoints() {
    for (path, _) in expected("patch", "valid/") {
        let [mut model, update, result] = checkpoints_in(&path).try_into().unwrap();
        update.verify().expect(&path);
        model.apply(&update).expect(&path);
        assert!(model.load().unwrap() == result.load().unwrap(), "{path}");
    }
    for (path, meaning) in expected("patch", "invalid/") {
        let [mut model, update] = checkpoints_in(&path).try_into().unwrap();
        let before = model.load().unwrap();

        let error = model.apply(&update).expect_err(&path);

        assert_eq!(
            fault_name(error.kind()),
            meaning["fault"],
            "{path}: {error}"
        );
        assert_eq!(
            update.verify().is_err(),
            meaning["fault"] == "malformed",
            "{path}"
        );
        assert!(model.load().unwrap() == before, "{path}");
    }
}

#[test]
fn checkpoints_give_the_update_that_memory_does() {
    let update = checkpoint_at(0)
        .diff(&checkpoint_at(1))
        .unwrap()
        .load()
        .unwrap();
    assert!(update == diff(&model_at(0), &model_at(1)).unwrap());
}

#[test]
fn any_bytes_of_a_patched_tensor_can_be_read() {
    let mut model = checkpoint_at(0);
    for step in 0..2 {
        model
            .apply(&checkpoint_at(step).diff(&checkpoint_at(step + 1)).unwrap())
            .unwrap();
    }
    let expected = model_at(2);

    for (name, offset, len) in [
        ("head", 1, 4798),
        ("head", 2, 1),
        ("embed", 3, 1_099_000),
        ("embed", 1_048_001, 999),
    ] {
        let mut bytes = vec![0; len];
        model
            .get(name)
            .unwrap()
            .read_at(offset as u64, &mut bytes)
            .unwrap();
        assert!(
            bytes == expected.get(name).unwrap().bytes()[offset..][..len],
            "{name} at {offset}"
        );
    }
}

#[test]
fn an_error_reply_is_no_update() {
    let update = failed(diff(&model_at(0), &model_at(1)).unwrap());
    let outcome = checkpoint_at(0).apply(&Checkpoint::of_message(&update).unwrap());
    assert_fails!(outcome, CallFailed(_));
}

#[test]
fn the_golden_folder_takes_the_update_that_names_its_bases() {
    let open = |name| Checkpoint::open(vector_path(&format!("stored/{name}"))).unwrap();
    let [base, update, result] = ["base", "update.vwf", "result.vwf"].map(open);
    assert_eq!(
        base.diff(&result).unwrap().envelope().metadata,
        update.envelope().metadata
    );

    let mut model = base.clone();
    for _ in 0..2 {
        model.apply(&update).unwrap();
        assert_eq!(model.load().unwrap(), result.load().unwrap());
    }

    for name in ["replaced", "removed"] {
        let mut other = base.clone();
        other.replace(Tensor::new(name, ramp(&[4]))).unwrap();
        assert_fails!(other.apply(&update), WrongBase { .. });
    }
}

#[test]
fn the_golden_update_of_whole_tensors_leaves_no_mark() {
    let open = |name| Checkpoint::open(vector_path(&format!("stored/{name}"))).unwrap();
    let mut model = Checkpoint::new(Default::default());
    model.apply(&open("whole_update.vwf")).unwrap();
    assert_eq!(model.load().unwrap(), open("result.vwf").load().unwrap());
}
