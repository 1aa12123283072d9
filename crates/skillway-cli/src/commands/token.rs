//! `skillway token`

use anyhow::Result;
use serde_json::{Value, json};
use skillway_config::Invocation;
use skillway_config::tokens::{self, Token, Tokens};

use crate::exit::Exit;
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
    /// Make a token, and print it this one time. It can use everything, unless --workspace limits it
    #[command(after_help = "Example:\n  skillway token create ada --workspace review --expires 90d")]
    Create {
        /// The name of its holder, as the history and the log will show it
        name: String,
        /// Only tools that their server marks read-only
        #[arg(long)]
        read_only: bool,
        /// How long it lasts, such as 12h or 90d
        #[arg(long, value_name = "TIME")]
        expires: Option<humantime::Duration>,
        /// Allow reading /metrics. The token then has no workspace unless you name one
        #[arg(long)]
        metrics: bool,
    },
    /// List the tokens, without their secrets
    #[command(after_help = "Example:\n  skillway token list")]
    List,
    /// Revoke tokens. This takes effect at once on every server that shares the token file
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
    format!("{}: {}", token.name, token.reach())
}

/// `workspaces` are those of `--workspace`.
pub fn run(invocation: &Invocation, workspaces: &[String], args: Args) -> Result<Exit> {
    let readable = || {
        let config = invocation.config()?;
        let file = tokens::file(invocation, &config)?;
        anyhow::Ok((Tokens::read(&file)?.tokens, file, config))
    };
    let (tokens, file, config) = readable().map_err(|error| match args.action {
        Action::Revoke { .. } => error.context("nothing was revoked; mend this first"),
        _ => error,
    })?;
    match args.action {
        Action::Create { name, read_only, expires, metrics } => {
            let chosen = workspaces.iter().map(|name| config.workspace(name)).collect::<Result<Vec<_>>>()?;
            let (token, secret) = Token::new(name, &chosen, read_only, metrics, expires.map(Into::into))?;
            for workspace in
                chosen.iter().filter(|own| own.include.as_ref().is_none_or(|names| names.contains(&"*".to_owned())))
            {
                output::note(format_args!("`{}` has every skill, also those that are added later.", workspace.name));
            }
            let is_first = !file.exists();
            Tokens::add(invocation, &file, &token)?;
            if args.json {
                let mut report = describe(&token);
                report["token"] = secret.into();
                report["file"] = file.to_string_lossy().into();
                output::json(&report)?;
            } else {
                output::say(format_args!(
                    "{}\nThe token is shown only this once. Only its hash is stored, in {}.",
                    summary(&token),
                    file.display()
                ));
                output::line(secret)?;
            }
            if is_first {
                output::note("from now on, serving this config over HTTP needs a token, also on this machine.");
            }
        }
        Action::List if args.json => output::json(
            &json!({"file": file.to_string_lossy(), "tokens": tokens.iter().map(describe).collect::<Vec<_>>()}),
        )?,
        Action::List => match &tokens[..] {
            [] => output::say("There are no tokens. `skillway token create NAME` makes one."),
            all => all.iter().try_for_each(|token| output::line(summary(token)))?,
        },
        Action::Revoke { names } => {
            Tokens::revoke(invocation, &file, &names)?;
            if args.json {
                output::json(&json!({"revoked": names}))?
            } else {
                output::line(format_args!("Revoked {}.", names.join(", ")))?
            }
        }
    }
    Ok(Exit::Done)
}
