//! The `frame.*` rows: against safetensors, arrow-ipc, a bare CRC and a bare copy.

use std::hint::black_box;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, Float32Array, RecordBatch};
use arrow_ipc::reader::{StreamDecoder, StreamReader};
use arrow_ipc::writer::StreamWriter;
use safetensors::tensor::{Dtype, SafeTensors, TensorView};
use varwire::{Buffer, Message};
use varwire_benches::{Job, frame, job, memcpy, workloads};

use crate::table::{Table, race};

pub fn run(table: &mut Table) -> Result<()> {
    for name in frame::ROWS {
        let row = format!("frame.{name}");
        if !table.wants(&row) {
            continue;
        }
        let ours = frame::row(name)?;
        if let "tiny" | "many" = name {
            let message = workloads::message(name)?;
            let [ours, a, b] = race([ours, safetensors_trip(&message)?, arrow_trip(&message)?]);
            table.add_times(
                &row,
                ours,
                if a < b { "safetensors" } else { "arrow-ipc" },
                a.min(b),
            );
            continue;
        }
        let message = workloads::message("huge")?;
        // In huge pages, as our frame is.
        let mut values = Buffer::zeroed(message.variables()[0].1.byte_len())?;
        values
            .make_mut()?
            .copy_from_slice(message.variables()[0].1.bytes());
        let (peer, theirs) = match name {
            "verify" => (
                "crc32fast",
                job(move || anyhow::Ok(crc32fast::hash(black_box(&values)))),
            ),
            "copy" => ("memcpy", memcpy(values)?),
            _ => ("arrow-ipc", arrow_read(&message)?),
        };
        let [ours, theirs] = race([ours, theirs]);
        table.add_times(&row, ours, peer, theirs);
    }
    Ok(())
}

fn safetensors_trip(message: &Message) -> Result<Job<'_>> {
    let mut views = Vec::new();
    for (name, variable) in message.variables() {
        let shape = variable.shape().iter().map(|&dim| dim as usize).collect();
        views.push((
            name.as_str(),
            TensorView::new(Dtype::F32, shape, variable.bytes())?,
        ));
    }
    let encode = move || {
        safetensors::serialize(
            black_box(&views).iter().map(|(name, view)| (*name, view)),
            None,
        )
    };
    let bytes = encode()?;
    for (name, view) in SafeTensors::deserialize(&bytes)?.iter() {
        ensure!(
            message
                .get(name)
                .is_some_and(|sent| sent.bytes() == view.data()),
            "safetensors changed {name}"
        );
    }
    Ok(job(move || {
        SafeTensors::deserialize(&encode()?)
            .map(|tensors| tensors.iter().for_each(|tensor| drop(black_box(tensor))))
    }))
}

/// A column for each tensor. Arrow is spared the shapes.
fn batch_of(message: &Message) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (name, variable) in message.variables() {
        let column = Float32Array::from(variable.values::<f32>()?.into_owned());
        columns.push((name.as_str(), Arc::new(column) as ArrayRef));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

fn arrow_stream(batch: &RecordBatch, capacity: usize) -> Result<Vec<u8>> {
    let mut writer = StreamWriter::try_new(Vec::with_capacity(capacity), batch.schema_ref())?;
    writer.write(batch)?;
    Ok(writer.into_inner()?)
}

fn arrow_trip(message: &Message) -> Result<Job<'static>> {
    let batch = batch_of(message)?;
    let len = arrow_stream(&batch, 0)?.len();
    let trip = move |batch: &RecordBatch| {
        let mut bytes = arrow_buffer::Buffer::from_vec(arrow_stream(batch, len)?);
        StreamDecoder::new().decode(&mut bytes)?.context("no batch")
    };
    ensure!(trip(&batch)? == batch, "arrow-ipc changed the batch");
    Ok(job(move || trip(black_box(&batch))))
}

fn arrow_read(message: &Message) -> Result<Job<'static>> {
    let batch = batch_of(message)?;
    let bytes = arrow_stream(&batch, 0)?;
    let read = move || {
        anyhow::Ok(
            StreamReader::try_new(&bytes[..], None)?
                .next()
                .context("no batch")??,
        )
    };
    ensure!(read()? == batch, "arrow-ipc changed the batch");
    Ok(job(read))
}
