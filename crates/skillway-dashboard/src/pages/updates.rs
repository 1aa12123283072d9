//! Updating packages after their changes have been read, and rolling one back.

use anyhow::{Result, bail};
use maud::{Markup, html};
use skillway_app::consent::tools;
use skillway_app::packages::update::{self, Newer};
use skillway_app::packages::{of_locked, revision, rollback};
use skillway_app::report::{Level, Reporter, count, without_options};
use skillway_config::package::Package;
use skillway_config::{Refusal, Usage};

use super::packages::package;
use crate::answer::Acted;
use crate::files;
use crate::request::PageRequest;
use crate::widgets::{self, Button, Tone, callout, card, named, url};

/// What is newer than the lock, for the package that the request names or else for all; and whether each could be asked.
async fn find(request: &PageRequest<'_>) -> Result<(Vec<Newer>, bool)> {
    let packages = update::chosen(&request.config, &Vec::from_iter(request.given("name").map(str::to_owned)))?;
    let (newer, errors) = update::find(request.invocation, &request.config, &packages, request.given("rev")).await;
    errors.iter().for_each(|error| request.say(Level::Error, &format!("{error:#}")));
    Ok((newer, errors.is_empty()))
}

fn nothing_newer(is_certain: bool) -> Acted {
    Acted::Part(html! { @if is_certain { (callout(Tone::Good, "Nothing differs from what the lock has.")) } })
}

pub async fn outdated(request: &PageRequest<'_>) -> Result<Acted> {
    let (newer, is_certain) = find(request).await?;
    let read = |action: &str, label: &str| {
        Button { busy: Some("Reading…"), into: Some("proposal"), ..Button::default() }.to(action, label)
    };
    let body = html! {
        ul.rows {
            @for newer in &newer {
                li {
                    div { strong { (newer.heading()) } @for line in newer.new.summary_since(&newer.old) { small { (line) } } }
                    (read(&named("/packages/changes", &newer.old.name), "Read the changes"))
                }
            }
        }
        @if newer.len() > 1 { (read("/packages/changes", "Read all the changes")) }
    };
    Ok(if newer.is_empty() { nothing_newer(is_certain) } else { Acted::Part(card("Outdated", &body)) })
}

/// One item of a package's changes: a line, or a file's name and then its diff.
fn change(text: &str) -> Markup {
    match text.strip_prefix("-------- ").and_then(|file| file.split_once('\n')) {
        Some((path, diff)) => html! { details.file open { summary { code { (path) } } (files::unified(diff)) } },
        None => html! { p { (without_options(text.trim_start_matches("-------- "))) } },
    }
}

/// Shows every change. The button moves the lock to just this content.
pub async fn changes(request: &PageRequest<'_>) -> Result<Acted> {
    let (newer, is_certain) = find(request).await?;
    if newer.is_empty() {
        return Ok(nothing_newer(is_certain));
    }
    let mut parts = Vec::new();
    for newer in &newer {
        let changes = newer.changes(request.invocation).await?;
        parts.push(html! { h3 { (newer.heading()) } @for text in &changes { (change(text)) } });
    }
    let action = url("/packages/update", &[("id", &request.dashboard.updates.put(newer))]);
    let button =
        Button { class: "primary", busy: Some("Updating…"), ..Button::default() }.to(&action, "Update to this");
    Ok(Acted::Part(widgets::card("What would change", &html! { @for part in parts { (part) } (button) })))
}

pub async fn apply(request: &PageRequest<'_>) -> Result<Acted> {
    let newer = request.dashboard.updates.take(request.get("id"))?;
    let is_as_shown = |old: &Package| {
        package(request, &old.name).is_ok_and(|now| now.locked == old.locked && now.request == old.request)
    };
    if let Some(Newer { old, .. }) = newer.iter().find(|newer| !is_as_shown(&newer.old)) {
        bail!(Refusal(format!(
            "`{}` changed after these changes were read, so nothing was updated. Check it again.",
            old.name
        )));
    }
    update::apply(request.invocation, &newer)?;
    follow_the_lock(request, &newer.iter().map(|newer| &newer.new.package).collect::<Vec<_>>()).await?;
    Ok(Acted::reload(format!("Updated {}.", count(newer.len(), "package"))))
}

pub async fn roll_back(request: &PageRequest<'_>) -> Result<Acted> {
    let current = package(request, request.get("name"))?;
    let earlier = rollback::earlier(current, &request.invocation.places()?);
    let earlier =
        earlier.ok_or_else(|| Usage(format!("`{}` has no earlier version on this machine.", current.name)))?;
    let target = earlier.locked.as_ref().map(revision).unwrap_or_default();
    request.ask(&format!("Roll `{}` back to {target}?", current.name), &of_locked(&earlier))?;
    rollback::roll_back(request.invocation, current, &earlier).await?;
    follow_the_lock(request, &[&earlier]).await?;
    Ok(Acted::reload(format!("Rolled `{}` back.", current.name)))
}

/// Brings the tools and the installed skills of the `packages` up to date, now that the lock has moved.
async fn follow_the_lock(request: &PageRequest<'_>, packages: &[&Package]) -> Result<()> {
    let locked = packages.iter().flat_map(|package| &package.locked);
    let servers: Vec<String> = locked.flat_map(|locked| locked.servers.keys().cloned()).collect();
    tools::list_and_lock(request.invocation, &servers, request).await?;
    for (server, _) in tools::changed(&request.invocation.config()?)
        .iter()
        .filter(|(server, _)| servers.contains(&server.upstream.name))
    {
        request.note(&format!("The tools of `{}` have changed. They wait for you under Review.", server.upstream.name));
    }
    let names: Vec<String> = packages.iter().map(|package| package.name.clone()).collect();
    let installs = update::refresh_installs(request.invocation, &names, request).await?;
    installs.errors.iter().for_each(|error| request.say(Level::Error, &format!("{error:#}")));
    request.dashboard.live.expect_change().await;
    Ok(())
}
