//! The tensors that a call reads, wherever they are.

use varwire::format::check_distinct;
use varwire::staging::{Cuda, Place, Staging};
use varwire::{Envelope, Message, Name, Readable, Result, Storage, Strided, Variable};

use crate::gpu::{OnGpu, staging_for};
use crate::view::Views;

/// The values of a framework's tensor.
#[derive(Clone)]
pub enum Memory {
    Host(Strided),
    Gpu(OnGpu),
}

impl Storage for Memory {
    fn byte_len(&self) -> u64 {
        match self {
            Self::Host(values) => values.byte_len(),
            Self::Gpu(values) => values.byte_len(),
        }
    }
}

impl Memory {
    pub fn place(&self) -> Place {
        match self {
            Self::Host(_) => Place::Host,
            Self::Gpu(values) => values.place(),
        }
    }
}

pub fn message_of(envelope: Envelope, views: Views<'_>) -> Result<Message<Memory>> {
    let mut variables = Vec::with_capacity(views.len());
    for (name, view) in views {
        variables.push((Name::from(&*name), view.variable.clone()));
    }
    check_distinct(&variables, |_index| None)?;
    Ok(Message::from_distinct(envelope, variables))
}

/// It is `None` if all their tensors are on the host.
pub fn staging_of(messages: &[&Message<Memory>]) -> Result<Option<Staging<Cuda>>> {
    let variables = messages.iter().flat_map(|message| message.variables());
    staging_for(variables.map(|(_, variable)| variable.storage().place()))
}

/// The tensor, or its copy if it is on a GPU.
pub fn on_host(variable: Variable<Memory>) -> Result<Variable<Strided>> {
    match variable.into_parts() {
        (description, Memory::Host(values)) => Variable::new(description, values),
        (description, Memory::Gpu(values)) => {
            strided(download(Variable::new(description, values)?)?)
        }
    }
}

/// The tensor as staging takes it, which knows no strides.
pub fn staged(variable: Variable<Memory>) -> Result<Variable<OnGpu>> {
    match variable.into_parts() {
        (description, Memory::Host(values)) => Variable::new(description, values.packed()?.into()),
        (description, Memory::Gpu(values)) => Variable::new(description, values),
    }
}

pub fn download(variable: Variable<OnGpu>) -> Result<Variable> {
    match staging_for([variable.storage().place()])? {
        Some(staging) => staging.download(&variable),
        None => {
            let values = variable.storage().host().expect("it is on no GPU").clone();
            Variable::new(variable.description().clone(), values)
        }
    }
}

pub fn strided(variable: Variable) -> Result<Variable<Strided>> {
    let (description, values) = variable.into_parts();
    Variable::new(description, values.into())
}

pub fn packed(variable: Variable<Memory>) -> Result<Variable> {
    let (description, values) = on_host(variable)?.into_parts();
    Variable::new(description, values.packed()?)
}

/// `message` with each variable converted.
pub fn map<Old, New>(
    message: Message<Old>,
    convert: fn(Variable<Old>) -> Result<Variable<New>>,
) -> Result<Message<New>> {
    let (envelope, variables) = message.into_parts();
    let mut converted = Vec::with_capacity(variables.len());
    for (name, variable) in variables {
        let variable = convert(variable).map_err(|error| error.in_variable(&name))?;
        converted.push((name, variable));
    }
    Ok(Message::from_distinct(envelope, converted))
}
