//! When a server runs, and how it is started and stopped.

pub(crate) mod copies;
mod last_start;
pub(crate) mod opening;
pub(crate) mod process;
pub(crate) mod runner;
