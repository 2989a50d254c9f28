//! The ways in which other systems that send deltas of weights have failed. None can happen here.

use varwire::patch::{Outcome, Sender, apply, check, diff};
use varwire::{DType, Description, Message, Scope, Strided, Variable};
use varwire_tests::strategies::filled;
use varwire_tests::versions::{model_at, stepped};
use varwire_tests::{assert_fails, ramp};

fn step(from: u64, to: u64) -> Message {
    diff(&model_at(from), &model_at(to)).unwrap()
}

#[test]
fn a_retry_does_not_undo_the_tensors_that_a_first_try_has_reached() {
    let mut half_done = model_at(0);
    half_done.insert("embed", model_at(1).remove("embed").unwrap());

    let checked = check(&half_done, &step(0, 1)).unwrap();

    let outcomes: Vec<Outcome> = checked
        .outcomes()
        .iter()
        .map(|(_, outcome)| *outcome)
        .collect();
    assert_eq!(
        outcomes,
        [Outcome::AlreadyNew, Outcome::Unchanged, Outcome::Changed]
    );
    checked.commit(&mut half_done.lend().unwrap());
    assert!(half_done == model_at(1));
}

#[test]
fn committing_the_same_update_twice_is_harmless_too() {
    let mut model = model_at(0);
    let checks = [check(&model, &step(0, 1)), check(&model, &step(0, 1))];
    for checked in checks {
        checked.unwrap().commit(&mut model.lend().unwrap());
    }
    assert!(model == model_at(1));
}

#[test]
fn the_same_step_of_a_resumed_run_is_not_taken_for_the_base() {
    // Only a tensor that this step leaves alone differs, by one bit.
    let mut resumed = model_at(1);
    resumed.get_mut("frozen").unwrap().bytes_mut().unwrap()[0] ^= 1;

    let error = assert_fails!(check(&resumed, &step(1, 2)), WrongBase { .. });

    assert_eq!(error.variable(), Some("frozen"));
}

#[test]
fn a_sender_keeps_its_base_until_the_update_has_arrived() {
    let mut sender = Sender::with_base(model_at(0));
    let mut served = model_at(0);

    let lost = sender.update(&model_at(1)).unwrap();
    let next = sender.update(&model_at(2)).unwrap();
    apply(&mut served, &next).unwrap();
    sender.confirm(&next).unwrap();
    sender.confirm(&next).unwrap();

    assert!(served == model_at(2));
    assert_fails!(sender.confirm(&lost), WrongBase { .. });
    assert!(sender.update(&model_at(3)).unwrap() == step(2, 3));
}

#[test]
fn an_update_that_fails_at_its_last_tensor_leaves_a_model_that_can_go_on() {
    let good = step(0, 1);
    let mut model = model_at(0);
    let new = model_at(1);
    let last = good.get("head").unwrap();
    for bit in 0..8 * last.bytes().len() {
        let mut damaged = good.clone();
        damaged.get_mut("head").unwrap().bytes_mut().unwrap()[bit / 8] ^= 1 << (bit % 8);

        // A few bits, such as the order of a code that is not used, mean nothing.
        let mut attempt = model.clone();
        match apply(&mut attempt, &damaged) {
            Ok(_) => assert!(attempt == new, "bit {bit}"),
            Err(_) => assert!(attempt == model, "bit {bit}"),
        }
    }

    apply(&mut model, &good).unwrap();
    assert!(model == model_at(1));
}

#[test]
fn a_base_whose_data_are_reordered_is_refused() {
    let base = ramp(&[10, 100]);
    let update = diff(&one(base.clone()), &one(stepped(&base, 500, 1))).unwrap();
    // A sum or an exclusive or of the words would not change.
    let mut reordered = base;
    reordered.bytes_mut().unwrap().rotate_left(400);

    assert_fails!(check(&one(reordered), &update), WrongBase { .. });
}

#[test]
fn a_patch_made_from_a_transposed_view_goes_to_the_right_elements() {
    let stored = filled(Description::new(DType::U16, &[900, 700]).unwrap(), 1);
    let versions = [stored.clone(), stepped(&stored, 1000, 1)];
    let description = Description::new(DType::U16, &[700, 900]).unwrap();
    let views = versions.clone().map(|stored| {
        let view = Strided::new(stored.storage().clone(), &description, 0, &[2, 1400]).unwrap();
        one(Variable::new(description.clone(), view).unwrap())
    });
    let [mut model, expected] = versions.map(|stored| {
        let values = stored.values::<u16>().unwrap();
        let transposed = (0..700 * 900).map(|index| values[index % 900 * 700 + index / 900]);
        one(Variable::dense(&[700, 900], transposed.collect()).unwrap())
    });

    let update = diff(&views[0], &views[1]).unwrap();

    assert!(update.get("w").unwrap().patch().is_some());
    apply(&mut model, &update).unwrap();
    assert!(model == expected);
}

#[test]
#[should_panic(expected = "\"head\" is not the tensor that was checked")]
fn committing_to_another_model_panics() {
    let checked = check(&model_at(0), &step(0, 1)).unwrap();
    let mut other = model_at(0);
    other.insert("head", ramp(&[1]));
    checked.commit(&mut other.lend().unwrap());
}

fn one<S>(tensor: Variable<S>) -> Scope<S> {
    Scope::from_iter([("w", tensor)])
}
