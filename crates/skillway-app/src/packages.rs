//! What a person does with packages: adding and importing them, keeping to the lock, moving it, and publishing a plugin.
//!
//! Reading a package and keeping its files is the job of `assembly::package_contents`.

pub mod add;
pub mod import;
pub mod publish;
pub mod rollback;
mod source;
pub mod sync;
pub mod update;

pub use source::{SourceOptions, entry_for};

pub use crate::assembly::package_contents::preview::{of_locked, revision};
pub use crate::assembly::package_contents::resolve::Resolved;
