//! One module for each command.

pub mod check;
pub mod list;
pub mod new;
pub mod refresh;
pub mod search;
pub mod serve;
pub mod show;
