//! The peer: an XOR of the two versions through zstd at level 1, with an xxh3 hash of the result.

use std::hash::Hasher;

use anyhow::{Result, ensure};
use twox_hash::XxHash3_64;
use varwire::Scope;
use zstd::bulk::{Compressor, Decompressor};

/// One way to set the peer up, with all the memory that it uses again and again.
pub struct Xor {
    chunk_len: usize,
    compressor: Compressor<'static>,
    decompressor: Decompressor<'static>,
    chunk: Vec<u8>,
    compressed_chunk: Vec<u8>,
}

/// The compressed chunks of all tensors, and the hash of each tensor.
#[derive(Default)]
pub struct Delta {
    bytes: Vec<u8>,
    chunk_lens: Vec<usize>,
    hashes: Vec<u64>,
}

impl Delta {
    /// It leaves out the names, shapes and lengths that a real message would need.
    pub fn byte_len(&self) -> usize {
        self.bytes.len() + size_of_val(&self.hashes[..])
    }
}

impl Xor {
    pub fn new(chunk_len: usize) -> Result<Self> {
        Ok(Self {
            chunk_len,
            compressor: Compressor::new(1)?,
            decompressor: Decompressor::new()?,
            chunk: vec![0; chunk_len],
            compressed_chunk: Vec::with_capacity(zstd::zstd_safe::compress_bound(chunk_len)),
        })
    }

    pub fn make(&mut self, base: &Scope, new: &Scope, delta: &mut Delta) -> Result<()> {
        delta.bytes.clear();
        delta.chunk_lens.clear();
        delta.hashes.clear();
        for ((_, base), (_, new)) in base.iter().zip(new.iter()) {
            let mut hasher = XxHash3_64::new();
            for (base, new) in base
                .bytes()
                .chunks(self.chunk_len)
                .zip(new.bytes().chunks(self.chunk_len))
            {
                let chunk = &mut self.chunk[..new.len()];
                for ((byte, base), new) in chunk.iter_mut().zip(base).zip(new) {
                    *byte = base ^ new;
                }
                hasher.write(new);
                let len = self
                    .compressor
                    .compress_to_buffer(chunk, &mut self.compressed_chunk)?;
                delta.bytes.extend_from_slice(&self.compressed_chunk);
                delta.chunk_lens.push(len);
            }
            delta.hashes.push(hasher.finish());
        }
        Ok(())
    }

    /// It writes as it goes, and checks each tensor afterwards.
    pub fn apply(&mut self, model: &mut Scope, delta: &Delta) -> Result<()> {
        let mut rest = &delta.bytes[..];
        let mut chunk_lens = delta.chunk_lens.iter();
        for ((_, tensor), &hash) in model.iter_mut().zip(&delta.hashes) {
            let mut hasher = XxHash3_64::new();
            for (values, &len) in tensor
                .bytes_mut()?
                .chunks_mut(self.chunk_len)
                .zip(&mut chunk_lens)
            {
                let compressed;
                (compressed, rest) = rest.split_at(len);
                self.decompressor
                    .decompress_to_buffer(compressed, &mut self.chunk[..])?;
                for (byte, flipped) in values.iter_mut().zip(&self.chunk) {
                    *byte ^= flipped;
                }
                hasher.write(values);
            }
            ensure!(hasher.finish() == hash, "the base was wrong");
        }
        Ok(())
    }
}
