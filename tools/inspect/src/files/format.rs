//! The formats that the tool knows.

use std::fmt;

use anyhow::{Result, bail};
use varwire::paddle::{EncodeOptions, brpc};
use varwire::{Encoder, Limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Brpc,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct WriteOptions {
    pub limits: Limits,
    pub any_dtype: bool,
}

impl Format {
    /// The format of a file that starts with `head`.
    pub fn detect(head: &[u8]) -> Result<Self> {
        match head {
            [] => bail!("it is empty"),
            _ if head.iter().zip(&brpc::MAGIC).all(|(a, b)| a == b) => Ok(Self::Brpc),
            _ => bail!("it is not a brpc capture"),
        }
    }

    pub fn encoder(self, options: WriteOptions) -> Box<dyn Encoder> {
        let mut paddle = EncodeOptions::default();
        (paddle.limits, paddle.any_dtype) = (options.limits, options.any_dtype);
        match self {
            Self::Brpc => Box::new(brpc::Encoder::with_options(paddle)),
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Brpc => "brpc",
        })
    }
}
