//! `varwire ls`: lists the variables of an input from its headers alone.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::Result;
use indicatif::HumanBytes;
use serde::Serialize;
use varwire::files::internal::{counted, escape};
use varwire::files::{Checkpoint, Format, Tensor};

use crate::args::ReadArgs;
use crate::paths::open_input;
use crate::report::{
    action_name, describe_patch, write_columns, write_document, write_envelope, write_heading,
};
use crate::terminal::stdout;

/// List the names, dtypes and shapes of the variables, without reading their values
#[derive(clap::Args)]
pub struct Args {
    /// A file, a model folder or its index, or - for standard input
    input: PathBuf,
    /// Print one JSON document
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    read: ReadArgs,
}

#[derive(Serialize)]
struct Document<'a> {
    format: String,
    messages: Vec<ListedMessage<'a>>,
    total: Total,
}

#[derive(Serialize)]
struct ListedMessage<'a> {
    name: &'a str,
    metadata: &'a BTreeMap<String, String>,
    sealed: bool,
    variables: Vec<ListedVariable<'a>>,
}

#[derive(Serialize)]
struct ListedVariable<'a> {
    name: &'a str,
    dtype: &'static str,
    shape: &'a [u64],
    bytes: u64,
    /// Only a patch has it. Its dtype and shape are those of its coded bytes.
    #[serde(skip_serializing_if = "Option::is_none")]
    action: Option<&'static str>,
}

/// The names of these fields are keys of the document.
#[derive(Default, Serialize)]
struct Total {
    variables: usize,
    elements: u64,
    bytes: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let mut input = open_input(&args.input, &args.read.options())?;
    let messages = args.read.filter.read(&mut input)?;
    args.read.filter.check_used()?;

    let mut out = stdout();
    if args.json {
        write_document(&Document::of(input.reading.format, &messages), &mut out)?;
        writeln!(out)?;
    } else {
        write_text(input.reading.format, &messages, &mut out)?;
    }
    Ok(out.flush()?)
}

fn write_text(format: Format, messages: &[Checkpoint], out: &mut impl Write) -> io::Result<()> {
    for message in messages {
        if message.is_sealed() {
            write!(out, "sealed ")?;
        }
        write_heading(format, message.envelope(), message.tensors().len(), out)?;
        write_envelope(message.envelope(), out)?;
        write_columns(
            &["NAME", "DTYPE", "SHAPE", "BYTES", ""],
            message.tensors().iter().map(cells),
            out,
        )?;
    }

    let Total {
        variables,
        elements,
        bytes,
    } = Total::of(messages);
    let variables = counted(variables, "variable");
    writeln!(
        out,
        "total: {variables}, {elements} elements, {bytes} bytes ({})",
        HumanBytes(bytes)
    )
}

fn cells(tensor: &Tensor) -> Vec<String> {
    vec![
        escape(tensor.name()).into_owned(),
        tensor.dtype().to_string(),
        format!("{:?}", tensor.shape()),
        tensor.byte_len().to_string(),
        tensor.patch().map(describe_patch).unwrap_or_default(),
    ]
}

impl<'a> Document<'a> {
    fn of(format: Format, messages: &'a [Checkpoint]) -> Self {
        Self {
            format: format.to_string(),
            messages: messages.iter().map(ListedMessage::of).collect(),
            total: Total::of(messages),
        }
    }
}

impl<'a> ListedMessage<'a> {
    fn of(message: &'a Checkpoint) -> Self {
        let mut variables = Vec::new();
        for tensor in message.tensors() {
            variables.push(ListedVariable {
                name: tensor.name(),
                dtype: tensor.dtype().name(),
                shape: tensor.shape(),
                bytes: tensor.byte_len(),
                action: tensor.patch().map(action_name),
            });
        }
        Self {
            name: &message.envelope().name,
            metadata: &message.envelope().metadata,
            sealed: message.is_sealed(),
            variables,
        }
    }
}

impl Total {
    fn of(messages: &[Checkpoint]) -> Self {
        let mut total = Self::default();
        for tensor in messages.iter().flat_map(Checkpoint::tensors) {
            total.variables += 1;
            total.elements = total
                .elements
                .saturating_add(tensor.shape().iter().product());
            total.bytes = total.bytes.saturating_add(tensor.byte_len());
        }
        total
    }
}
