//! `skillway token`

use std::time::SystemTime;

use anyhow::{Result, bail};
use serde_json::{Value, json};
use skillway::nearest;

use crate::config::workspace::{ask_for_include, says_nothing};
use crate::context::Context;
use crate::exit::{Exit, Usage};
use crate::gateway::bearer::{self, Token, Tokens};
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it, once. It has everything, or each --workspace
    #[command(after_help = "Example:\n  skillway token create ada --workspace review --expires 90d")]
    Create {
        /// Whose it is, as the history and the log will say
        name: String,
        /// Only tools that their server marks read-only
        #[arg(long)]
        read_only: bool,
        /// How long it lasts, such as 12h or 90d
        #[arg(long, value_name = "TIME")]
        expires: Option<humantime::Duration>,
        /// It reads /metrics, and has no workspace unless one is named
        #[arg(long)]
        metrics: bool,
    },
    /// List the tokens, without their secrets
    #[command(after_help = "Example:\n  skillway token list")]
    List,
    /// End tokens at once, on every server that reads the file
    #[command(after_help = "Example:\n  skillway token revoke ada")]
    Revoke {
        #[arg(value_name = "NAME", required = true)]
        names: Vec<String>,
    },
}

fn describe(token: &Token) -> Value {
    let Token { name, workspaces, read_only, metrics, created, expires, .. } = token;
    json!({"name": name, "workspaces": workspaces, "read_only": read_only, "metrics": metrics, "created": created, "expires": expires, "expired": token.has_expired()})
}

fn summary(token: &Token) -> String {
    let mut parts: Vec<String> =
        token.workspaces.iter().map(|name| if name == "*" { "everything".to_owned() } else { name.clone() }).collect();
    parts.extend(token.metrics.then(|| "metrics".to_owned()));
    parts.extend(parts.is_empty().then(|| "nothing".to_owned()));
    let expiry = token
        .expires
        .as_ref()
        .map(|time| format!("; {} {time}", if token.has_expired() { "expired" } else { "expires" }));
    format!(
        "{}: {}{}{}",
        token.name,
        parts.join(", "),
        if token.read_only { "; read-only" } else { "" },
        expiry.unwrap_or_default()
    )
}

/// `workspaces` are those of `--workspace`.
pub fn run(context: &Context, workspaces: &[String], args: Args) -> Result<Exit> {
    let readable = || {
        let config = context.config()?;
        let file = bearer::file(context, &config)?;
        anyhow::Ok((Tokens::read(&file)?.tokens, file, config))
    };
    let (tokens, file, config) = readable().map_err(|error| match args.action {
        Action::Revoke { .. } => error.context("nothing was revoked; mend this first"),
        _ => error,
    })?;
    match args.action {
        Action::Create { name, read_only, expires, metrics } => {
            if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c))
            {
                bail!(Usage(format!("`{name}` is no name for a token; use up to 64 letters, digits and - _ . @")));
            }
            let chosen = workspaces.iter().map(|name| config.workspace(name)).collect::<Result<Vec<_>>>()?;
            if let Some(workspace) = chosen.iter().find(|workspace| says_nothing(workspace)) {
                bail!(Usage(format!("{}. No token was made", ask_for_include(workspace))));
            }
            for workspace in
                chosen.iter().filter(|own| own.include.as_ref().is_none_or(|names| names.contains(&"*".to_owned())))
            {
                output::note(format_args!(
                    "note: `{}` has every skill, also those that are added later.",
                    workspace.name
                ));
            }
            let mut workspaces: Vec<String> = chosen.iter().map(|workspace| workspace.name.clone()).collect();
            workspaces.extend((workspaces.is_empty() && !metrics).then(|| "*".to_owned()));
            if expires.is_some_and(|time| time.as_secs() == 0) {
                bail!(Usage(
                    "--expires is under a second, so the token would never work; give a longer time".to_owned()
                ));
            } else if expires.is_some_and(|time| time.as_secs() > 100 * 365 * 86_400) {
                bail!(Usage("--expires is over a hundred years; leave it out for a token that lasts".to_owned()));
            }
            let (secret, after) =
                (bearer::new_secret()?, |time| humantime::format_rfc3339_seconds(SystemTime::now() + time).to_string());
            let (hash, created, expires) =
                (bearer::hash(&secret), after(Default::default()), expires.map(|time| after(*time)));
            let (token, is_first) =
                (Token { name, hash, workspaces, read_only, metrics, created, expires }, !file.exists());
            Tokens::edit(context, &file, |all| {
                all.retain(|other| other.name != token.name || !other.has_expired());
                if all.iter().any(|other| other.name == token.name) {
                    bail!(Usage(format!(
                        "there is a token `{}` already; choose another name, or revoke that one first",
                        token.name
                    )));
                }
                all.push(token.clone());
                Ok(())
            })?;
            if args.json {
                let mut report = describe(&token);
                (report["token"], report["file"]) = (secret.into(), file.to_string_lossy().into());
                output::json(&report)?;
            } else {
                output::note(format_args!(
                    "{}\nIt is shown only now; {} has its hash.",
                    summary(&token),
                    file.display()
                ));
                output::line(secret)?;
            }
            if is_first {
                output::note("note: from now on, serving this config over HTTP needs a token, also on this machine.");
            }
        }
        Action::List if args.json => output::json(
            &json!({"file": file.to_string_lossy(), "tokens": tokens.iter().map(describe).collect::<Vec<_>>()}),
        )?,
        Action::List => match &tokens[..] {
            [] => output::note("There are no tokens. `skillway token create NAME` makes one."),
            all => all.iter().try_for_each(|token| output::line(summary(token)))?,
        },
        Action::Revoke { names } => {
            Tokens::edit(context, &file, |all| {
                if let Some(name) = names.iter().find(|name| all.iter().all(|token| token.name != **name)) {
                    let meant = nearest(name, all.iter().map(|token| token.name.as_str()));
                    let hint = meant.map_or_else(
                        || "`skillway token list` shows them".to_owned(),
                        |meant| format!("did you mean `{meant}`?"),
                    );
                    bail!(Usage(format!("there is no token `{name}`, so none was revoked; {hint}")));
                }
                all.retain(|token| !names.contains(&token.name));
                Ok(())
            })?;
            if args.json {
                output::json(&json!({"revoked": names}))?
            } else {
                output::line(format_args!("Revoked {}.", names.join(", ")))?
            }
        }
    }
    Ok(Exit::Done)
}
