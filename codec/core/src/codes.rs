//! The numbers that stand for the model's enums on both wires. They never change, whatever order
//! the enums are declared in.

use crate::{ErrorKind, Layout, Reduction, Result, SplitRule};

/// An enum with a number on the wire.
pub trait WireCode: Sized {
    /// The number that stands for this value.
    fn code(self) -> u8;

    /// The value that a number stands for.
    ///
    /// # Errors
    /// Fails if this release knows none.
    fn from_code(code: u64) -> Result<Self>;
}

/// Takes the enum, what errors call it, and the number of each variant.
macro_rules! wire_codes {
    ($type:ident $what:literal: $($variant:ident = $code:literal),*) => {
        impl WireCode for $type {
            #[inline]
            fn code(self) -> u8 {
                match self {
                    $(Self::$variant => $code,)*
                }
            }

            #[inline]
            fn from_code(code: u64) -> Result<Self> {
                match code {
                    $($code => Ok(Self::$variant),)*
                    _ => Err(ErrorKind::UnknownCode { what: $what, code: code as i64 }.into()),
                }
            }
        }
    };
}

wire_codes!(Layout "layout": Undefined = 0, Nhwc = 1, Nchw = 2, Ncdhw = 3, Ndhwc = 4);
wire_codes!(Reduction "reduction": Sum = 0, Max = 1, Min = 2, Prod = 3, Avg = 4, Any = 5, All = 6);
wire_codes!(SplitRule "split rule": Ceil = 0, Balanced = 1);
