//! The options that the formats share for reading.

use std::sync::Arc;

use varwire::{Limits, frame, paddle};

use super::observer::Observer;
use super::on_loss::OnLoss;
use super::saved::ProgramChoice;

/// How to read an input, whatever its format turns out to be.
#[derive(Clone)]
pub struct ReadOptions {
    pub limits: Limits,
    /// Whether a tensor whose LoD is invalid keeps its values, instead of being an error.
    pub drop_invalid_lod: bool,
    /// For saved tensors: the program that names them.
    pub program: ProgramChoice,
    /// For safetensors: what to do with bytes after the last tensor.
    pub on_trailing_bytes: OnLoss,
    pub observer: Arc<dyn Observer>,
}

impl ReadOptions {
    /// Options that drop nothing, and that look for a program beside saved tensors.
    pub fn new(limits: Limits, observer: Arc<dyn Observer>) -> Self {
        Self {
            limits,
            drop_invalid_lod: false,
            program: ProgramChoice::Beside,
            on_trailing_bytes: OnLoss::Refuse,
            observer,
        }
    }

    pub fn paddle_options(&self) -> paddle::DecodeOptions {
        let mut options = paddle::DecodeOptions::default();
        options.limits = self.limits;
        options.drop_invalid_lod = self.drop_invalid_lod;
        options
    }

    pub fn frame_options(&self) -> frame::DecodeOptions {
        let mut options = frame::DecodeOptions::default();
        options.limits = self.limits;
        options
    }
}
