//! What the rest of the library needs from the operating system. Nothing here knows what a skill is.

pub(crate) mod atomic;
pub(crate) mod blocking;
pub(crate) mod masking;
pub(crate) mod peer;
pub(crate) mod retry;
pub mod secrets;
pub(crate) mod stored;
pub(crate) mod variables;
