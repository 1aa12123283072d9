//! Where skills come from.

use std::sync::Arc;

use async_trait::async_trait;
use skillway_format::Problem;

use crate::Skill;

/// Supplies skills, and says when they have changed.
#[async_trait]
pub trait Source: Send + Sync + 'static {
    /// The name that qualifies its skills where one's own name is taken: `SOURCE:NAME`.
    fn name(&self) -> &str;

    /// The skills as they are now. It must start no MCP server.
    ///
    /// An unchanged skill should be the same `Arc` as last time, so that it is not closed,
    /// rendered and announced again.
    async fn load(&self) -> Supply;

    /// Waits until [`load`](Self::load) may give something new. By default, for ever.
    async fn changed(&self) -> Change {
        std::future::pending().await
    }

    /// Whether its skills may stand in for a server's: true only for what the user chose.
    fn is_trusted(&self) -> bool {
        false
    }

    /// The name of a skill that is known without loading, for the handshake to mention.
    fn known_skill(&self) -> Option<&str> {
        None
    }

    /// Ends whatever the source has started.
    async fn close(&self) {}
}

/// Lets its owner keep a handle on a source that a hub uses.
#[async_trait]
impl<S: Source> Source for Arc<S> {
    fn name(&self) -> &str {
        (**self).name()
    }

    async fn load(&self) -> Supply {
        (**self).load().await
    }

    async fn changed(&self) -> Change {
        (**self).changed().await
    }

    fn is_trusted(&self) -> bool {
        (**self).is_trusted()
    }

    fn known_skill(&self) -> Option<&str> {
        (**self).known_skill()
    }

    async fn close(&self) {
        (**self).close().await;
    }
}

/// What a [`Source`] found. One bad item is a problem here, beside the good ones.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Supply {
    /// The skills, in a stable order.
    pub skills: Vec<Arc<dyn Skill>>,
    /// Everything that was skipped or repaired.
    pub problems: Vec<Problem>,
}

impl Supply {
    /// These skills and these problems.
    pub fn new(skills: Vec<Arc<dyn Skill>>, problems: Vec<Problem>) -> Self {
        Self { skills, problems }
    }
}

/// Why a source changed.
///
/// MCP 2026-07-28 (Tools, "Capabilities") forbids a tool list that changes as a side effect
/// of a request, and each change also empties the agent's prompt cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Somebody edited something. Everything follows, the MCP tool list included.
    External,
    /// Using a server showed what tools it has. Search, activation and calls follow at
    /// once; the MCP tool list waits for the next external change.
    Learned,
}
