//! A tool's JSON Schema: reading its parameters, checking arguments against it, and typing a shell's flags by it.

mod arguments;
mod flags;
pub(crate) mod marks;
mod metered;
pub(crate) mod parameters;

pub(crate) use arguments::Checker;
pub(crate) use flags::parse as parse_flags;

mod conversion;
pub(crate) mod portable;
mod shape;
