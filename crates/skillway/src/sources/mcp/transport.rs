//! How messages reach a server: over its pipes, Streamable HTTP or HTTP+SSE.

pub(crate) mod pace;
pub(crate) mod pipe;
pub(crate) mod refusal;
pub(crate) mod sse;
pub(crate) mod streamable;
