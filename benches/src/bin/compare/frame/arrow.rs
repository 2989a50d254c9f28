//! The arrow-ipc side of the `frame.*` rows. It validates what it reads, and has no checksum.
//!
//! An Arrow stream is a schema, which names the columns, and then any number of record batches.
//! A message becomes one batch, with a column for each tensor. Arrow is spared the shapes.

use std::hint::black_box;
use std::mem;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use arrow_array::{ArrayRef, Float32Array, RecordBatch};
use arrow_buffer::Buffer;
use arrow_ipc::MetadataVersion;
use arrow_ipc::reader::{StreamDecoder, StreamReader};
use arrow_ipc::writer::{IpcWriteOptions, StreamWriter};
use varwire::Message;
use varwire_benches::timing::{Job, job};

/// The least alignment that Arrow allows. It pads less than the default of 64 does.
const ALIGNMENT: usize = 8;

/// Encodes the message into contiguous bytes and decodes those.
///
/// Like varwire's side, this keeps its writer and decoder from one run to the next. For Arrow that
/// also means that the schema is sent only once, before the timing starts.
pub fn round_trip(message: &Message) -> Result<Job<'static>> {
    let batch = to_batch(message)?;
    let mut writer = new_writer(&batch)?;
    let mut decoder = StreamDecoder::new();
    let mut round_trip = move |batch: &RecordBatch| {
        writer.write(batch)?;
        // The decoder takes the bytes over. The writer gets room for the next batch in their
        // place, so that it allocates once for each run and never has to grow.
        let room = Vec::with_capacity(writer.get_ref().len());
        let mut bytes = Buffer::from_vec(mem::replace(writer.get_mut(), room));
        decoder.decode(&mut bytes)?.context("no batch")
    };

    // The first run carries the schema, and the second is like the timed ones.
    for _ in 0..2 {
        ensure!(round_trip(&batch)? == batch, "arrow-ipc changed the batch");
    }
    Ok(job(move || round_trip(black_box(&batch))))
}

/// Reads the message from a new reader into newly allocated memory.
pub fn read(message: &Message) -> Result<Job<'static>> {
    let batch = to_batch(message)?;
    let mut writer = new_writer(&batch)?;
    writer.write(&batch)?;
    let bytes = writer.into_inner()?;

    let read = move || -> Result<RecordBatch> {
        let all_columns = None;
        let mut reader = StreamReader::try_new(&bytes[..], all_columns)?;
        Ok(reader.next().context("no batch")??)
    };
    ensure!(read()? == batch, "arrow-ipc changed the batch");
    Ok(job(read))
}

fn to_batch(message: &Message) -> Result<RecordBatch> {
    let mut columns = Vec::new();
    for (name, variable) in message.variables() {
        let values = variable.values::<f32>()?.into_owned();
        let column: ArrayRef = Arc::new(Float32Array::from(values));
        columns.push((name.as_str(), column));
    }
    Ok(RecordBatch::try_from_iter(columns)?)
}

/// A writer into memory, which has already written the schema of `batch`.
fn new_writer(batch: &RecordBatch) -> Result<StreamWriter<Vec<u8>>> {
    let use_legacy_format = false;
    let options = IpcWriteOptions::try_new(ALIGNMENT, use_legacy_format, MetadataVersion::V5)?;
    let writer = StreamWriter::try_new_with_options(Vec::new(), batch.schema_ref(), options)?;
    Ok(writer)
}
