//! The skills that a server publishes through the Skills extension.

pub(crate) mod extension;
pub(crate) mod skills;
