//! A server's tools that differ from those which were approved or first seen, and approving them.

use anyhow::Result;
use maud::{Markup, html};
use skillway::ToolChange;
use skillway::format::Digest;
use skillway_app::consent::tools;
use skillway_app::report::Reporter;
use skillway_config::Server;

use crate::answer::Acted;
use crate::files;
use crate::request::PageRequest;
use crate::widgets::{self, Button, url};

/// The digest of changes as they are shown, so that a click approves nothing that has come since.
fn fingerprint(changes: &[ToolChange]) -> String {
    Digest::of(tools::describe(changes)).hex()
}

/// It is empty if no tool of `server` has changed.
pub(super) fn card(server: &Server, title: &str) -> Markup {
    let lock = &server.upstream.tool_lock;
    let changes = lock.changes();
    let effect = match lock.is_enforced {
        true => "No agent gets these until you approve them.",
        false => "These differ from what was first seen. Agents get them all the same, since its tools are not locked.",
    };
    let approve = url("/server/approve", &[("name", &server.upstream.name), ("changes", &fingerprint(&changes))]);
    let body = html! {
        p.muted { (effect) }
        @for change in &changes {
            p { (widgets::prose(&tools::heading(change))) }
            @let [before, after] = [&change.before, &change.after].map(|text| text.as_deref().unwrap_or_default());
            (files::difference(before.as_bytes(), after.as_bytes()).unwrap_or_else(|| files::text(after)))
        }
        (Button { class: "primary", ..Button::default() }.to(&approve, "Approve as they are now"))
    };
    html! { @if !changes.is_empty() { (widgets::card(title, &body)) } }
}

pub async fn approve(request: &PageRequest<'_>) -> Result<Acted> {
    let server = request.config.named(request.get("name"))?;
    let changes = server.upstream.tool_lock.changes();
    if fingerprint(&changes) != request.get("changes") {
        request.warn("Its tools have changed again, so nothing was approved. The page now shows them as they are.");
        return Ok(Acted::reload(""));
    }
    tools::approve(request.invocation, &request.config, server, &changes).await?;
    request.dashboard.live.expect_change().await;
    Ok(Acted::reload("Approved its tools."))
}
