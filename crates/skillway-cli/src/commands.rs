//! One module for each command.

pub mod call;
pub mod check;
pub mod doctor;
pub mod list;
pub mod log;
pub mod login;
pub mod new;
pub mod refresh;
pub mod search;
pub mod serve;
pub mod show;
pub mod status;
