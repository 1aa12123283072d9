//! `skillway approve` and `skillway revoke`

use anyhow::{Context as _, Result};
use serde_json::{Value, json};
use skillway::format::reveal;
use skillway::internal::shorten;
use skillway::{Approval, Entry, Hub, Publication};
use skillway_app::assembly::HubOptions;
use skillway_app::consent::approval::{self, chosen, word};
use skillway_app::consent::tools;
use skillway_app::report::{count, grouped};
use skillway_config::Invocation;
use skillway_config::document::as_plain_text;

use super::export::show_files;
use crate::exit::Exit;
use crate::output::{self, Stderr};
use crate::prompt;

#[derive(clap::Args)]
pub struct ApproveArgs {
    /// A skill as SERVER:NAME, or as SERVER:URI if the server does not list it. SERVER alone approves that server's changed tools and all its listed skills
    #[arg(value_name = "SKILL", required = true)]
    skills: Vec<String>,
    /// Fetch and print the files first, and how they differ from those approved
    #[arg(long)]
    read: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub struct RevokeArgs {
    /// A skill as SERVER:NAME or SERVER:URI. SERVER alone means all of that server's skills
    #[arg(value_name = "SKILL", required = true)]
    skills: Vec<String>,
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn approve(invocation: &Invocation, args: ApproveArgs) -> Result<Exit> {
    let decide = async |hub: &Hub| {
        let mut reports = Vec::new();
        for entry in chosen(hub, &args.skills, true).await? {
            let Some(publication) = entry.publication() else { continue };
            reports.push(decide(hub, &entry, publication, &args).await?);
        }
        Ok(reports)
    };
    let reports = HubOptions::default().run(invocation, &Stderr, decide).await?;
    let servers = decide_on_tools(invocation, &args.skills, args.yes, args.json).await?;
    if reports.is_empty() && servers.is_empty() && !args.json {
        output::line("There is nothing to approve: no tool has changed, and no skill is published.")?;
    }
    let are_all_approved = reports.iter().chain(&servers).all(|report| report["approved"] == true);
    if args.json {
        output::json(&json!({"skills": reports, "servers": servers}))?;
    } else if !are_all_approved && !prompt::is_attended() {
        output::say(
            "Nothing was approved, since there is no terminal to ask on. The user can run this in a terminal, or with --yes.",
        );
    }
    Ok(if are_all_approved { Exit::Done } else { Exit::Refused })
}

/// Shows how the tools of each server among `names` have changed, and approves them on a yes. Returns a report for each.
pub async fn decide_on_tools(
    invocation: &Invocation,
    names: &[String],
    yes: bool,
    as_json: bool,
) -> Result<Vec<Value>> {
    let config = invocation.config()?;
    let mut reports = Vec::new();
    for server in names.iter().filter_map(|name| config.server(name)) {
        let name = &server.upstream.name;
        let changes = server.upstream.tool_lock.changes();
        if changes.is_empty() {
            tools::lock_as_first_seen(invocation, |own| {
                own.upstream.name == *name && own.upstream.tool_lock.is_enforced
            })?;
            continue;
        } else if !as_json {
            output::line(format_args!("The tools of `{name}`:\n{}", tools::describe(&changes)))?;
        }
        let is_approved = yes || (!as_json && prompt::agrees(&format!("Approve these changes to `{name}`?")));
        if is_approved {
            tools::approve(invocation, &config, server, &changes).await?;
            if !as_json {
                output::line(format_args!("Approved the tools of `{name}`, as they are now."))?;
            }
        }
        reports.push(json!({"name": name, "changes": changes, "approved": is_approved}));
    }
    Ok(reports)
}

async fn decide(hub: &Hub, entry: &Entry, publication: &Publication, args: &ApproveArgs) -> Result<Value> {
    let name = entry.name();
    let manifest = entry.manifest();
    let before = publication.approval();
    let workflows = approval::workflows(hub, entry).await?;
    if !args.json {
        print(entry, publication, &before)?;
        workflows.iter().try_for_each(|workflow| output::line(format_args!("  {}", approval::describe(workflow))))?;
    }
    let mut contents = if args.read { Some(read(hub, entry, args.json).await?) } else { None };
    let mut is_approved = before.allows() || args.yes;
    while !is_approved && !args.json && prompt::is_attended() {
        match prompt::ask(&format!("Approve {name}? [y]es, [N]o, [r]ead its files "))
            .unwrap_or_default()
            .to_lowercase()
            .as_str()
        {
            "y" | "yes" => is_approved = true,
            "r" | "read" => contents = Some(read(hub, entry, false).await?),
            _ => break,
        }
    }
    if is_approved && !before.allows() {
        approval::approve(name, publication)?;
        if !args.json {
            output::line(format_args!("Approved {name}, as it is now. `skillway revoke {name}` takes that back."))?;
        }
    }
    let files = manifest
        .files()
        .iter()
        .map(|file| json!({"path": file.path.as_str(), "size": file.size, "digest": file.digest.to_string()}));
    Ok(json!({
        "name": name, "server": publication.server(), "uri": publication.listed().uri(), "revision": manifest.revision().to_string(),
        "frontmatter": manifest.frontmatter().fields(), "files": files.collect::<Vec<_>>(), "workflows": workflows.iter().map(|own| json!({"name": own.name, "servers": own.servers, "read_only": own.read_only})).collect::<Vec<_>>(),
        "contents": contents,
        "changes": if let Approval::Withdrawn(changes) = before { Some(changes) } else { None }, "approved": is_approved,
    }))
}

fn print(entry: &Entry, publication: &Publication, approval: &Approval) -> std::io::Result<()> {
    let manifest = entry.manifest();
    let server = publication.server();
    output::line(format_args!(
        "{} [{}], from the MCP server `{server}`, at {}",
        entry.name(),
        word(approval),
        publication.listed().uri()
    ))?;
    // Each value is one line, so that none can pass for another.
    for (key, value) in manifest.frontmatter().fields().iter().filter(|(key, _)| *key != "name") {
        let note = if ["allowed-tools", "hooks"].contains(&key.as_str()) { " (grants nothing)" } else { "" };
        let text = as_plain_text(value);
        output::line(format_args!("  {}{note}: {}", shorten(key, 100), shorten(&reveal(&text), 2000)))?;
    }
    output::line(format_args!(
        "  {}, {} bytes:",
        count(manifest.files().len(), "file"),
        grouped(manifest.size() as usize)
    ))?;
    let changes = if let Approval::Withdrawn(changes) = approval { changes.clone() } else { Default::default() };
    for file in manifest.files() {
        let marks = [("added", &changes.added), ("changed", &changes.changed)];
        let mark = marks
            .iter()
            .find(|(_, paths)| paths.iter().any(|path| path == file.path.as_str()))
            .map_or("", |(mark, _)| mark);
        output::line(format_args!(
            "  {mark:7} {:>10}  {}  {}",
            grouped(file.size as usize),
            &file.digest.hex()[..12],
            file.path
        ))?;
    }
    changes.removed.iter().try_for_each(|path| output::line(format_args!("  removed {:24}  {path}", "")))
}

async fn read(hub: &Hub, entry: &Entry, as_json: bool) -> Result<Vec<Value>> {
    let files = approval::files(hub, entry).await?;
    let (json, text) = show_files(entry.name(), files.iter().map(|(path, bytes)| (*path, &bytes[..])));
    if !as_json {
        output::line(reveal(&text))?;
        let old = |path| entry.publication()?.approved_copy(path);
        for (path, old, new) in files.iter().filter_map(|(path, new)| Some((path, old(path)?, new))) {
            if let Some(difference) = skillway_app::report::difference(&old, new).filter(|_| old != new[..]) {
                output::line(format_args!("-------- {path}, since it was approved\n{}", difference.unified_diff()))?;
            }
        }
    }
    Ok(json)
}

pub async fn revoke(invocation: &Invocation, args: RevokeArgs) -> Result<Exit> {
    let mut reports = Vec::new();
    for entry in
        HubOptions::default().run(invocation, &Stderr, async |hub| chosen(hub, &args.skills, false).await).await?
    {
        let (name, Some(publication)) = (entry.name(), entry.publication()) else { continue };
        let was_approved = approval::revoke(name, publication)?;
        reports.push(json!({"name": name, "revoked": was_approved}));
        if !args.json {
            let outcome = if was_approved {
                "is no longer approved; an installed copy stays until `skillway uninstall`"
            } else {
                "was not approved"
            };
            output::line(format_args!("{name} {outcome}."))?;
        }
    }
    // Also delete the approvals of skills that the server no longer lists, since it may list them again.
    let config = invocation.config()?;
    for server in args.skills.iter().filter_map(|name| config.server(name)).map(|server| &server.upstream) {
        server.forget_skills().with_context(|| format!("cannot delete the approvals for `{}`", server.name))?;
        if !args.json {
            output::line(format_args!("No skill of `{}` is approved now.", server.name))?;
        }
    }
    if args.json {
        output::json(&json!({"skills": reports}))?;
    }
    Ok(Exit::Done)
}
