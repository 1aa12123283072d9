//! What is said to a running server, and how its answers are read.

pub(crate) mod connection;
pub(crate) mod decoder;
pub(crate) mod prompts_and_resources;
pub(crate) mod raw;
pub(crate) mod relay;
pub(crate) mod survey;
pub(crate) mod tolerance;

mod tasks;
pub(crate) mod tool_result;
