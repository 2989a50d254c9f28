//! The properties of files, which are read both as streams and by ranges.

use std::path::Component;

use varwire::files::internal::{Index, Input};
use varwire::files::{Checkpoint, ProgramChoice, ReadOptions};
use varwire::{Bytes, Message, Result};

use super::bounds::{bounded, limits};
use super::decoding::{cut, decode};
use crate::repair;

/// The input is frames. The checksums of the last seal are repaired, so that its fields are reached.
pub fn check_seal(input: &[u8]) {
    let mut input = input.to_vec();
    repair::seal(&mut input);
    check_file(&input);
}

/// Ranged reads must accept exactly what a stream's decoder does, and give the same.
pub fn check_file(input: &[u8]) {
    let options = ReadOptions::default()
        .with_limits(limits())
        .with_program(ProgramChoice::None);
    let bytes = Bytes::copy_from_slice(input);
    let Ok(mut file) = Input::of_bytes(bytes.clone(), "input", &options) else {
        return;
    };
    let streamed = decode(file.reading.decoder().unwrap(), cut(&bytes));

    let mut loaded_count = 0;
    for checkpoint in file.checkpoints().unwrap() {
        let Ok(message) =
            checkpoint.and_then(|checkpoint| bounded(input.len(), || load(&checkpoint)))
        else {
            assert!(!streamed.is_clean(), "only ranged reads refuse it");
            return;
        };
        assert_eq!(Some(&message), streamed.messages.get(loaded_count));
        loaded_count += 1;
    }
    assert!(streamed.is_clean(), "only a stream's decoder refuses it");
    assert_eq!(loaded_count, streamed.messages.len());
}

/// The verified message. Each tensor's middle must be the same when it is read by itself.
fn load(checkpoint: &Checkpoint) -> Result<Message> {
    checkpoint.verify()?;
    let message = checkpoint.load().expect("it has been verified");
    for (tensor, (_, variable)) in checkpoint.tensors().iter().zip(message.variables()) {
        let third_len = variable.bytes().len() / 3;
        let mut middle = vec![0; third_len];
        tensor.read_at(third_len as u64, &mut middle).unwrap();
        assert_eq!(middle, variable.bytes()[third_len..2 * third_len]);
    }
    Ok(message)
}

/// No index leads out of its folder, and what is written of one reads back the same.
pub fn check_index(input: &[u8]) {
    let Ok(index) = bounded(input.len(), || Index::parse(input, &limits())) else {
        return;
    };
    for path in index.files.values() {
        assert!(path.file_name().is_some());
        assert!(
            path.components()
                .all(|part| matches!(part, Component::Normal(_)))
        );
    }
    let written = index.to_json(0);
    assert_eq!(
        Index::parse(written.as_bytes(), &Default::default()).unwrap(),
        index
    );
}
