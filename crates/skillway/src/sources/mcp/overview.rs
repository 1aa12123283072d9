//! What a server tells a client that connects to it directly.

use rmcp::model::Tool;

use super::listing::Listing;
use crate::schema::marks::{is_for_apps_only, needs_the_user};

/// A server's handshake and tools, before any policy is applied.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ServerOverview {
    /// The instructions in its handshake.
    pub instructions: Option<String>,
    /// All its tools.
    pub tools: Vec<Tool>,
    /// How many of those are on the first page of its list. Some clients read no further.
    pub tools_on_first_page: usize,
    /// Whether it declares resources.
    pub has_resources: bool,
    /// The names of its `experimental` capabilities, which only particular clients understand.
    pub experimental: Vec<String>,
}

impl ServerOverview {
    pub(super) fn of(listing: &Listing) -> Self {
        Self {
            instructions: listing.instructions.clone(),
            tools: listing.tools.clone(),
            tools_on_first_page: listing.tools_on_first_page.unwrap_or(listing.tools.len()),
            has_resources: listing.declares_resources,
            experimental: listing.experimental.clone(),
        }
    }

    /// The first tool whose definition tells a client to treat it specially: to show an app for it,
    /// to hide it from the model, or to ask the user each time.
    pub fn marked_tool(&self) -> Option<&Tool> {
        let has_app = |tool: &Tool| {
            tool.meta.as_ref().is_some_and(|meta| meta.contains_key("ui") || meta.contains_key("ui/resourceUri"))
        };
        self.tools.iter().find(|tool| has_app(tool) || is_for_apps_only(tool) || needs_the_user(tool))
    }
}
