//! Turns varwire's errors into the exceptions that Python's users expect.

use std::io;

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use varwire::ErrorKind;

pyo3::import_exception!(varwire._errors, Error);

pub type Result<T> = std::result::Result<T, Failure>;

/// Either side's error, so that `?` works on both.
pub enum Failure {
    Python(PyErr),
    Varwire(varwire::Error),
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<varwire::Error> for Failure {
    fn from(error: varwire::Error) -> Self {
        Self::Varwire(error)
    }
}

impl From<ErrorKind> for Failure {
    fn from(kind: ErrorKind) -> Self {
        Self::Varwire(kind.into())
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        let error = match failure {
            Failure::Python(error) => return error,
            Failure::Varwire(error) => error,
        };
        let message = advice_for_python(&error.to_string());
        let ErrorKind::Io(cause) = error.kind() else {
            let variable = error.variable().map(str::to_owned);
            return Error::new_err((message, kind_name(error.kind()), variable, error.offset()));
        };

        // An exception that a callback has raised comes back as it was.
        if let Some(raised) = cause
            .get_ref()
            .and_then(|payload| payload.downcast_ref::<PyErr>())
        {
            return Python::attach(|py| raised.clone_ref(py));
        }
        match cause.raw_os_error() {
            // Python picks the subclass for the number, such as `FileNotFoundError`.
            Some(number) => PyOSError::new_err((number, message)),
            None => io::Error::new(cause.kind(), message).into(),
        }
    }
}

/// How a message of the library's ends, and how it should end in Python.
const ENDINGS: &[(&str, &str)] = &[
    (", or set WriteOptions::on_loss to drop that", ""),
    (", or set WriteOptions::program", ""),
    ("; ReadOptions::program gives one", ""),
    (
        "; set any_dtype if the peer is not Paddle",
        "; a frame can hold it",
    ),
    (
        "ReadOptions::on_trailing_bytes drops them and keeps the tensors",
        "`varwire convert --lossy` drops them",
    ),
    (
        "raise Limits::max_values_len to accept it",
        "a Reader with a larger max_len accepts it",
    ),
];

/// Rewrites advice about options that only Rust has.
pub fn advice_for_python(message: &str) -> String {
    for (in_library, in_python) in ENDINGS {
        if let Some(start) = message.strip_suffix(in_library) {
            return format!("{start}{in_python}");
        }
    }
    message.into()
}

/// The name of the variant in snake case, such as `wrong_base`.
fn kind_name(kind: &ErrorKind) -> String {
    let variant = format!("{kind:?}").replace("DType", "Dtype");
    let mut name = String::new();
    for letter in variant.chars().take_while(char::is_ascii_alphabetic) {
        if letter.is_ascii_uppercase() && !name.is_empty() {
            name.push('_');
        }
        name.push(letter.to_ascii_lowercase());
    }
    name
}

/// An error about one tensor, which its caller could have avoided.
pub fn misuse(name: &str, reason: &'static str) -> varwire::Error {
    varwire::Error::from(ErrorKind::Misuse(reason)).in_variable(name)
}
