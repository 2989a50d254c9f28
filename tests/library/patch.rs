//! Making, applying and merging patches.

use proptest::prelude::*;
use varwire::frame::{self, Compression};
use varwire::paddle::{self, brpc, saved};
use varwire::patch::{Outcome, apply, check, diff, merge};
use varwire::{
    DType, Decoder, Description, Encoder, ErrorKind, Lod, Message, Patch, Placement, Scope,
    Variable, shard,
};
use varwire_tests::strategies::{self, filled, seeded};
use varwire_tests::versions::{model_at, stepped};
use varwire_tests::{assert_fails, decode_all, encode, expected, ramp, sharding, vector};

fn one(tensor: Variable) -> Scope {
    Scope::from_iter([("w", tensor)])
}

/// `update` after a trip through the frame.
fn sent(update: &Message) -> Message {
    let bytes = encode(frame::Encoder::with_compression(Compression::Auto), update);
    let received = frame::Decoder::new().decode(bytes).unwrap();
    assert_eq!(received, *update);
    received
}

fn change_count(update: &Message, name: &str) -> Option<u64> {
    match update.get(name)?.patch()? {
        Patch::Changes(changes) => Some(changes.count()),
        _ => None,
    }
}

fn outcomes(list: &[(varwire::Name, Outcome)]) -> Vec<(&str, Outcome)> {
    list.iter()
        .map(|(name, outcome)| (name.as_str(), *outcome))
        .collect()
}

#[test]
fn every_valid_golden_update_gives_its_result() {
    for (path, _) in expected("patch", "valid/") {
        let messages = decode_all(frame::Decoder::new(), [vector(&path)]).unwrap();
        let [base, update, result] = messages.try_into().unwrap();
        let mut model = Scope::from(base);

        apply(&mut model, &update).expect(&path);

        assert!(model == Scope::from(result), "{path}");
    }
}

pub fn fault_name(kind: &ErrorKind) -> &'static str {
    match kind {
        ErrorKind::WrongBase { .. } => "wrong_base",
        ErrorKind::Checksum { .. } => "checksum",
        ErrorKind::Malformed(_) | ErrorKind::CountMismatch { .. } => "malformed",
        ErrorKind::UnknownName
        | ErrorKind::DTypeMismatch { .. }
        | ErrorKind::ShapeMismatch { .. } => "mismatch",
        _ => "other",
    }
}

#[test]
fn every_invalid_golden_update_is_refused_and_changes_nothing() {
    for (path, meaning) in expected("patch", "invalid/") {
        let messages = decode_all(frame::Decoder::new(), [vector(&path)]).unwrap();
        let [base, update] = messages.try_into().unwrap();
        let mut model = Scope::from(base.clone());

        let error = apply(&mut model, &update).expect_err(&path);

        assert_eq!(
            fault_name(error.kind()),
            meaning["fault"],
            "{path}: {error}"
        );
        assert!(error.variable().is_some(), "{path}");
        assert!(model == Scope::from(base), "{path}");
    }
}

#[test]
fn a_patch_is_exact_for_every_dtype_and_names_the_checksums_of_the_bytes() {
    for &dtype in DType::ALL_WITH_SUB_BYTE {
        let base = filled(Description::new(dtype, &[25, 404]).unwrap(), 1);
        let new = stepped(&base, 100, 2);

        let update = sent(&diff(&one(base.clone()), &one(new.clone())).unwrap());

        let Some(Patch::Changes(changes)) = update.get("w").unwrap().patch() else {
            panic!("{dtype} went whole");
        };
        let word_len = (dtype.bits() as usize / 8).clamp(1, 4);
        let words = base
            .bytes()
            .chunks(word_len)
            .zip(new.bytes().chunks(word_len));
        assert_eq!(
            changes.count(),
            words.filter(|(a, b)| a != b).count() as u64
        );
        assert_eq!(changes.base_crc(), crc32fast::hash(base.bytes()));
        assert_eq!(changes.new_crc(), crc32fast::hash(new.bytes()));

        let mut model = one(base);
        apply(&mut model, &update).unwrap();
        assert!(model == one(new), "{dtype}");
    }
}

#[test]
fn nans_and_signed_zeros_keep_their_bits() {
    let with_ends = |first: u32, last: u32| {
        let mut values = vec![0f32; 100];
        values[0] = f32::from_bits(first);
        values[99] = f32::from_bits(last);
        one(Variable::dense(&[100], values).unwrap())
    };
    let mut model = with_ends(0, 0x7FC0_0001);
    let new = with_ends(0x8000_0000, 0xFFA0_0002);

    let update = diff(&model, &new).unwrap();

    assert_eq!(change_count(&update, "w"), Some(2));
    apply(&mut model, &update).unwrap();
    assert_eq!(model, new);
}

#[test]
fn checking_writes_nothing_and_committing_writes_in_place() {
    let update = sent(&diff(&model_at(0), &model_at(1)).unwrap());
    let mut model = model_at(0);
    let address = model
        .get_mut("embed")
        .unwrap()
        .bytes_mut()
        .unwrap()
        .as_ptr();

    // The first step needs only views, as a server has under its read lock.
    let mut views = Scope::default();
    for (name, tensor) in model.iter() {
        views.insert(
            name,
            Variable::new(tensor.description().clone(), tensor.bytes()).unwrap(),
        );
    }
    let checked = check(&views, &update).unwrap();

    let expected = [
        ("embed", Outcome::Changed),
        ("frozen", Outcome::Unchanged),
        ("head", Outcome::Changed),
    ];
    assert_eq!(outcomes(checked.outcomes()), expected);
    assert!(model == model_at(0));
    checked.commit(&mut model.lend().unwrap());
    assert!(model == model_at(1));
    assert_eq!(model.get("embed").unwrap().bytes().as_ptr(), address);
}

#[test]
fn applying_leaves_a_clone_as_it_was() {
    let mut model = model_at(0);
    let clone = model.clone();
    apply(&mut model, &diff(&clone, &model_at(1)).unwrap()).unwrap();
    assert!(model == model_at(1) && clone == model_at(0));
}

#[test]
fn tensors_can_be_added_removed_and_reshaped() {
    let lod = |lengths| {
        ramp(&[90])
            .with_lod(Lod::from_lengths([lengths]).unwrap())
            .unwrap()
    };
    let base = Scope::from_iter([
        ("gone", ramp(&[90])),
        ("lod", lod([40, 50])),
        ("reshaped", ramp(&[90])),
    ]);
    let new = Scope::from_iter([
        ("added", ramp(&[3])),
        ("lod", lod([1, 89])),
        ("reshaped", ramp(&[9, 10])),
    ]);
    let update = sent(&diff(&base, &new).unwrap());
    let mut model = base.clone();

    let first = apply(&mut model, &update).unwrap();
    let second = apply(&mut model, &update).unwrap();

    assert_eq!(model, new);
    let expected = [
        ("added", Outcome::Added),
        ("lod", Outcome::Changed),
        ("reshaped", Outcome::Changed),
        ("gone", Outcome::Removed),
    ];
    assert_eq!(outcomes(&first), expected);
    assert!(
        second
            .iter()
            .all(|(_, outcome)| *outcome == Outcome::AlreadyNew)
    );

    // Lent memory cannot change its shape, so its owner has to.
    let mut lent = base;
    assert_eq!(
        assert_fails!(check(&lent, &update), UnknownName).variable(),
        Some("added")
    );
    lent.insert("added", Variable::dense(&[3], vec![0f32; 3]).unwrap());
    assert_fails!(check(&lent, &update), ShapeMismatch { .. });
    lent.insert("reshaped", ramp(&[9, 10]));
    assert_eq!(
        assert_fails!(check(&lent, &update), Misuse(_)).variable(),
        Some("gone")
    );
    lent.remove("gone");
    check(&lent, &update)
        .unwrap()
        .commit(&mut lent.lend().unwrap());
    assert_eq!(lent, new);
}

#[test]
fn a_tensor_goes_whole_where_a_patch_would_not_pay() {
    let description = Description::new(DType::BF16, &[5000]).unwrap();
    let new = filled(description.clone(), 1 << 40);

    let update = diff(&one(filled(description, 0)), &one(new.clone())).unwrap();

    assert_eq!(update.get("w"), Some(&new));
}

#[test]
fn a_tensor_whose_checksum_does_not_show_its_change_goes_whole() {
    // These bytes are the polynomial of the CRC, so flipping them leaves any checksum as it is.
    let base = vec![0u8; 1000];
    let mut new = base.clone();
    new[500..505].copy_from_slice(&[0x41, 0x06, 0x71, 0xDB, 0x01]);
    assert_eq!(crc32fast::hash(&base), crc32fast::hash(&new));
    let [base, new] = [base, new].map(|bytes| one(Variable::dense(&[1000], bytes).unwrap()));

    assert_eq!(diff(&base, &new).unwrap().get("w"), new.get("w").ok());

    let between = one(stepped(base.get("w").unwrap(), 500, 1));
    let halves = [diff(&base, &between), diff(&between, &new)].map(Result::unwrap);
    assert_fails!(merge(&halves[0], &halves[1]), Unrepresentable(_));
}

fn pair(a: &Variable, b: &Variable) -> Scope {
    Scope::from_iter([("embed", a.clone()), ("head", b.clone())])
}

#[test]
fn tied_weights_are_changed_once() {
    let old = ramp(&[500]);
    let new = stepped(&old, 100, 1);
    let update = diff(&pair(&old, &old), &pair(&new, &new)).unwrap();
    let mut model = Scope::from_iter([("head", old.clone())]);
    model.tie("embed", "head").unwrap();

    let only_one_changes = diff(&pair(&old, &old), &pair(&old, &new)).unwrap();
    assert_fails!(check(&model, &only_one_changes), TiesDiffer { other } if other == "embed");
    assert_fails!(apply(&mut model, &only_one_changes), TiesDiffer { .. });

    let mut owned = model.clone();
    apply(&mut owned, &update).unwrap();
    let checked = check(&model, &update).unwrap();
    assert_eq!(
        outcomes(checked.outcomes()),
        [("embed", Outcome::Changed), ("head", Outcome::Changed)]
    );
    checked.commit(&mut model.lend().unwrap());
    for model in [&owned, &model] {
        assert!(model.iter().eq(pair(&new, &new).iter()));
    }

    // The name that stays keeps the memory of the one that goes.
    let only_embed = Scope::from_iter([("embed", stepped(&new, 100, 2))]);
    apply(&mut model, &diff(&pair(&new, &new), &only_embed).unwrap()).unwrap();
    assert_eq!(model, only_embed);
}

#[test]
fn a_patch_for_a_shard_fits_no_other_rank() {
    let replicated = sharding(&[2], &[Placement::Replicate]);
    let old = ramp(&[500]);
    let new = stepped(&old, 100, 1);
    let shard_of = |tensor, rank| one(shard::shard(tensor, &replicated, rank).unwrap());
    let update = sent(&diff(&shard_of(&old, 1), &shard_of(&new, 1)).unwrap());
    assert!(change_count(&update, "w") > Some(0));

    assert_fails!(apply(&mut shard_of(&old, 0), &update), InvalidDist(_));
    let mut model = shard_of(&old, 1);
    apply(&mut model, &update).unwrap();
    assert_eq!(model, shard_of(&new, 1));
}

#[test]
fn merged_steps_are_the_patch_from_the_first_to_the_last() {
    let step = |from, to| diff(&model_at(from), &model_at(to)).unwrap();

    let merged = merge(&merge(&step(0, 1), &step(1, 2)).unwrap(), &step(2, 3)).unwrap();

    assert!(merged == step(0, 3));
    assert!(merge(&step(0, 1), &step(1, 0)).unwrap() == step(0, 0));
    let error = assert_fails!(merge(&step(1, 2), &step(0, 1)), WrongBase { .. });
    assert_eq!(error.variable(), Some("embed"));
}

#[test]
fn only_the_frame_takes_a_patch() {
    let update = diff(&one(ramp(&[99])), &one(stepped(&ramp(&[99]), 99, 0))).unwrap();
    let options = paddle::EncodeOptions::default()
        .with_lossy(true)
        .with_any_dtype(true);

    assert_fails!(
        brpc::Encoder::with_options(options).encode(&update),
        Unrepresentable(_)
    );
    assert_fails!(
        saved::Encoder::with_options(options).encode(&update),
        Unrepresentable(_)
    );

    let patch = update.get("w").unwrap();
    let mut bytes = Variable::zeroed(patch.description().clone().into_plain()).unwrap();
    assert_fails!(bytes.add(patch), Unsupported(_));
    assert_fails!(diff(&Scope::new(), &Scope::from(update)), Misuse(_));
}

/// Versions of a model in which each tensor is kept, stepped, replaced or absent.
fn versions() -> impl Strategy<Value = Vec<Scope>> {
    let tensor = (
        strategies::variable(),
        strategies::variable(),
        [0..6u64, 0..6u64, 0..6u64],
    );
    proptest::collection::vec(tensor, 0..4).prop_map(|tensors| {
        let mut versions = vec![Scope::new(); 3];
        for (index, (tensor, other, fates)) in tensors.into_iter().enumerate() {
            for (version, fate) in versions.iter_mut().zip(fates) {
                let variable = match fate {
                    0 => continue,
                    1 => other.clone(),
                    2 => tensor.clone(),
                    _ => stepped(&tensor, 200, fate),
                };
                version.insert(index.to_string(), variable);
            }
        }
        versions
    })
}

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn any_versions_are_reached_step_by_step_and_merged(versions in versions()) {
        let first = sent(&diff(&versions[0], &versions[1]).unwrap());
        let second = sent(&diff(&versions[1], &versions[2]).unwrap());

        let mut stepwise = versions[0].clone();
        apply(&mut stepwise, &first).unwrap();
        prop_assert_eq!(&stepwise, &versions[1]);

        let mut at_once = versions[0].clone();
        apply(&mut at_once, &sent(&merge(&first, &second).unwrap())).unwrap();
        prop_assert_eq!(&at_once, &versions[2]);
    }
}
