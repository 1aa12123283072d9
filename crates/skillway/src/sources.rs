//! Where skills come from. Each module has one [`Source`](crate::Source), or one kind of [`Skill`](crate::Skill).

pub(crate) mod builder;
pub(crate) mod folder;
pub(crate) mod mcp;
pub(crate) mod mirror;
