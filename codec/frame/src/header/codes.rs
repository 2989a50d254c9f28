//! The header's enums, to and from the model's.

use varwire_core::codes::WireCode;
use varwire_core::{DType, Error, ErrorKind, Layout, Result};

use crate::flat::{Slot, Table};

/// An enum that is one byte in the header.
pub(super) trait Coded: Sized {
    fn read(table: &Table<'_>, id: usize) -> Result<Self>;
    fn slot(self) -> Result<Slot>;
}

macro_rules! coded {
    ($type:ident $what:literal, default $default:literal: $($code:literal $variant:ident),*) => {
        impl Coded for $type {
            #[inline(always)]
            fn read(table: &Table<'_>, id: usize) -> Result<Self> {
                match table.u8(id, $default)? {
                    $($code => Ok(Self::$variant),)*
                    code => Err(unknown($what, code)),
                }
            }

            #[inline(always)]
            fn slot(self) -> Result<Slot> {
                #[allow(unreachable_patterns, reason = "the model's enums can grow")]
                match self {
                    $(Self::$variant => Ok(Slot::of::<u8>($code)),)*
                    _ => Err(Error::unrepresentable(format_args!("the frame has no {} {self:?}", $what))),
                }
            }
        }
    };
}

/// How a section is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Encoding {
    Raw,
    Chunks,
}

coded! {
    DType "dtype", default 12: 1 Bool, 2 U8, 3 U16, 4 U32, 5 U64, 6 I8, 7 I16, 8 I32, 9 I64, 10 F16,
    11 BF16, 12 F32, 13 F64, 14 C64, 15 C128, 16 F8E4M3, 17 F8E5M2
}
coded!(Encoding "encoding", default 0: 0 Raw, 1 Chunks);

impl Coded for Layout {
    #[inline(always)]
    fn read(table: &Table<'_>, id: usize) -> Result<Self> {
        Self::from_code(table.u8(id, Self::Nchw.code())?.into())
    }

    #[inline(always)]
    fn slot(self) -> Result<Slot> {
        Ok(Slot::of(self.code()))
    }
}

#[cold]
pub(super) fn unknown(what: &'static str, code: u8) -> Error {
    ErrorKind::UnknownCode {
        what,
        code: code.into(),
    }
    .into()
}
