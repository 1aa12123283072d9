//! When a server runs, and how it is started and stopped.

pub(crate) mod copies;
pub(crate) mod opening;
pub(crate) mod process;
pub(crate) mod runner;
