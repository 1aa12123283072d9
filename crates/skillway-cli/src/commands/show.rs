//! `skillway show`

use std::io::{self, IsTerminal, Write};

use anyhow::{Result, bail};
use serde_json::{Value, json};
use skillway::format::{SKILL_MD, decode};
use skillway::{Content, Hub};
use skillway_app::assembly::HubOptions;
use skillway_config::{Invocation, Usage};

use super::list::describe;
use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
pub struct Args {
    /// The skill or the server
    skill: String,
    /// One of its tools, files or folders, or the address of a server's resource or prompt; SKILL.md by default
    #[arg(value_name = "TOOL|FILE")]
    part: Option<String>,
    /// Print JSON; for a tool, that includes its whole schema
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, mut args: Args) -> Result<Exit> {
    let split_and_show = async |hub: &Hub| {
        // A search prints a tool as `SKILL.TOOL`. A server's own key may have a dot too.
        if let Some((skill, tool)) = args.skill.clone().split_once('.')
            && args.part.is_none()
            && hub.catalog().await.get(&args.skill).is_none()
            && hub.catalog().await.get(skill).is_some()
        {
            args.skill = skill.to_owned();
            args.part = Some(tool.to_owned());
        }
        show(invocation, hub, &args).await
    };
    HubOptions::default().run(invocation, &Stderr, split_and_show).await?;
    Ok(Exit::Done)
}

async fn show(invocation: &Invocation, hub: &Hub, args: &Args) -> Result<()> {
    let part = args.part.as_deref().unwrap_or(SKILL_MD);
    if hub.catalog().await.get(&args.skill).is_some_and(|entry| !entry.is_indexed()) {
        output::progress(format_args!("Starting {} to list its tools…", args.skill));
    }
    let content = hub.read(&args.skill, part).await?;
    let entry = hub.find(&args.skill).await?;
    entry.publication().iter().for_each(|publication| output::say(publication.notice()));
    match content {
        Content::File(path, bytes) if args.json => {
            let file = entry.manifest().file(path.as_str());
            let mut report = if args.part.is_none() {
                describe(&entry)
            } else {
                json!({"skill": entry.name(), "path": path.as_str()})
            };
            report["size"] = bytes.len().into();
            report["digest"] = file.map(|file| file.digest.to_string()).into();
            report["text"] = decode(&bytes).ok().into();
            if let Some(tool) = entry.tools().iter().find(|tool| tool.name == part) {
                report["tool"] = json!(tool);
            }
            output::json(&report)?;
        }
        // A pipe or a file gets the very bytes.
        Content::File(_, bytes) if !io::stdout().is_terminal() => {
            io::stdout().write_all(&bytes).and_then(|()| io::stdout().flush())?
        }
        Content::File(path, bytes) => match decode(&bytes).ok().filter(|text| !text.contains('\0')) {
            Some(text) => output::line(text.trim_end())?,
            None => {
                bail!(Usage(format!("{path} is a binary file of {} bytes; redirect the output to a file", bytes.len())))
            }
        },
        Content::Folder(children) if args.json => {
            let children: Vec<Value> =
                children.iter().map(|(name, size)| json!({"name": name, "size": size})).collect();
            output::json(&json!({"skill": entry.name(), "path": part, "children": children}))?;
        }
        Content::Folder(children) => {
            for (name, size) in children {
                output::line(format_args!("{name}{}", if size.is_none() { "/" } else { "" }))?;
            }
        }
        Content::Reference(blocks) if args.json => {
            output::json(&json!({"skill": entry.name(), "path": part, "content": blocks}))?
        }
        Content::Reference(blocks) => super::call::present(invocation, &blocks, None, true)?,
        _ => bail!("{part} is of a kind that cannot be shown"),
    }
    Ok(())
}
