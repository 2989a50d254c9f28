//! The properties of a patch's values. Its header is the frame's target's business.
//!
//! An input is a byte that chooses a base, and then the values. The patch is given whatever count and
//! checksums those need, or no mutation would pass them.

use std::sync::LazyLock;

use varwire::patch::internal::{Block, find_blocks};
use varwire::patch::{apply, diff, merge};
use varwire::{Changes, DType, Description, Message, Patch, Result, Scope, Variable};

use super::bounds::bounded;

/// Each size of word, and a tensor of two blocks.
static BASES: LazyLock<[Variable; 4]> = LazyLock::new(|| {
    [
        (DType::U8, 999),
        (DType::BF16, 999),
        (DType::F64, 999),
        (DType::F32, 270_000),
    ]
    .map(|(dtype, count)| {
        let description = Description::new(dtype, &[count]).unwrap();
        let bytes: Vec<u8> = (0..description.byte_len())
            .map(|index| (index * index / 7) as u8)
            .collect();
        Variable::new(description, bytes.into()).unwrap()
    })
});

pub fn seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (choice, base) in (0..).zip(&*BASES) {
        for change_count in [1, 20, 150] {
            let mut new = base.clone();
            let bytes = new.bytes_mut().unwrap();
            let step = bytes.len() / change_count;
            for (index, byte) in bytes.iter_mut().rev().step_by(step).enumerate() {
                *byte = byte.wrapping_add([1, 255, 1, 77][index % 4]);
            }
            let update = diff(&one(base), &one(&new)).unwrap();
            seeds.push([&[choice], update.get("w").unwrap().bytes()].concat());
        }
    }
    seeds
}

pub fn check(input: &[u8]) {
    let Some((&choice, coded)) = input.split_first() else {
        return;
    };
    let base = &BASES[usize::from(choice) % BASES.len()];
    let count = count_in(coded);
    let new = bounded(input.len(), || add_changes(base, coded, count));

    let base_crc = crc32fast::hash(base.bytes());
    let new_crc = new
        .as_ref()
        .map_or(!base_crc, |new| crc32fast::hash(new.bytes()));
    let Ok(update) = update_of(base, [base_crc, new_crc], count, coded) else {
        return;
    };
    let mut model = one(base);
    let outcome = bounded(input.len(), || apply(&mut model, &update));
    let Ok(new) = new else {
        assert!(
            outcome.is_err() && model == one(base),
            "invalid changes change nothing"
        );
        return;
    };
    outcome.expect("valid changes apply");
    assert!(model == one(&new));

    // The way back is made by the encoder, and must cancel what was decoded.
    let merged = merge(&update, &diff(&model, &one(base)).unwrap()).unwrap();
    let merged = merged.get("w").unwrap();
    assert!(merged == base || merged.bytes().is_empty());
}

fn one(tensor: &Variable) -> Scope {
    Scope::from_iter([("w", tensor.clone())])
}

/// The sum of the counts in the blocks' headers.
fn count_in(mut coded: &[u8]) -> u64 {
    let mut count = 0;
    while let Some((header, rest)) = coded.split_first_chunk::<12>() {
        let field = |index: usize| u32::from_le_bytes(header.as_chunks().0[index]);
        count += u64::from(field(1));
        coded = rest.get(field(2) as usize..).unwrap_or_default();
    }
    count
}

/// The result of the changes, without any checksums.
fn add_changes(base: &Variable, coded: &[u8], count: u64) -> Result<Variable> {
    let claim = Changes::new(base.description().clone(), 0, count.min(1) as u32, count)?;
    let mut new = base.clone();
    let mut changes = Vec::new();
    for block in find_blocks(&claim, coded)? {
        block.decode_from(coded, &mut changes)?;
        assert!(changes.is_sorted_by(|a, b| a.position < b.position));
        let Block {
            range, word_len, ..
        } = block;
        let bytes = &mut new.bytes_mut()?[range.start as usize..range.end as usize];
        for change in &changes {
            assert_ne!(change.difference, 0);
            change.apply(&mut bytes[change.offset(word_len)..], word_len);
        }
    }
    Ok(new)
}

fn update_of(
    base: &Variable,
    [base_crc, new_crc]: [u32; 2],
    count: u64,
    coded: &[u8],
) -> Result<Message> {
    let changes = Changes::new(base.description().clone(), base_crc, new_crc, count)?;
    let description = Description::of_patch(Patch::Changes(changes), coded.len() as u64)?;
    Message::new("").with("w", Variable::new(description, coded.to_vec().into())?)
}
