//! Who a caller over HTTP is, and what they may use.

/// What an authenticated request may use.
///
/// Your own layer puts one into the request's extensions, and [`Server::router`](crate::Server::router)
/// keeps to it on every route and method. What it does not allow looks like what does not exist.
/// Sessions, long results and waiting calls belong to one caller with one set of allowances.
///
/// ```
/// let grant = skillway::Grant::new("ada").workspace("review", false).workspace("ops", true);
/// assert!(grant.allows("ops") && !grant.allows("billing"));
/// ```
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Grant {
    caller: String,
    /// Sorted, so that equal grants compare as equal.
    pub(crate) allowances: Vec<Allowance>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Allowance {
    /// `None` is the whole hub.
    pub workspace: Option<String>,
    pub read_only: bool,
}

impl Grant {
    /// A grant of nothing yet. No two callers may have one name.
    pub fn new(caller: impl Into<String>) -> Self {
        Self { caller: caller.into(), allowances: Vec::new() }
    }

    /// Adds one of the hub's [workspaces](crate::HubBuilder::workspace); if `read_only`, with only
    /// the tools that are marked so.
    pub fn workspace(self, name: &str, read_only: bool) -> Self {
        self.with(Allowance { workspace: Some(crate::Workspace::new(name).name), read_only })
    }

    /// Adds the whole hub, and so every workspace.
    pub fn everything(self, read_only: bool) -> Self {
        self.with(Allowance { workspace: None, read_only })
    }

    fn with(mut self, allowance: Allowance) -> Self {
        if let Err(at) = self.allowances.binary_search(&allowance) {
            self.allowances.insert(at, allowance);
        }
        self
    }

    /// The name of the caller who holds this grant.
    pub fn caller(&self) -> &str {
        &self.caller
    }

    /// Whether it has the workspace `name`, or would if there were one.
    pub fn allows(&self, name: &str) -> bool {
        self.on(name).is_some()
    }

    /// Whether it has the whole hub.
    #[doc(hidden)]
    pub fn allows_everything(&self) -> bool {
        self.allowances.iter().any(|allowance| allowance.workspace.is_none())
    }

    /// What this grant allows on the route of the workspace `name`.
    pub(crate) fn on(&self, name: &str) -> Option<Allowance> {
        let covering =
            self.allowances.iter().filter(|allowance| allowance.workspace.as_deref().is_none_or(|own| own == name));
        Some(Allowance {
            workspace: Some(name.to_owned()),
            read_only: covering.map(|allowance| allowance.read_only).min()?,
        })
    }
}
