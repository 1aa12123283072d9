//! Bearer tokens. Only their hashes are kept, in one file that every replica reads.

use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result, bail};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use skillway::format::Digest;
use skillway::internal::suggestion_or;
use skillway::{Grant, Workspace};

use crate::config::Config;
use crate::config::workspace::{ask_for_include, says_nothing};
use crate::error::Usage;
use crate::invocation::Invocation;
use crate::stored;

/// Tells our tokens from JWTs, and lets a scanner of secrets find one.
pub const PREFIX: &str = "skw_";

#[derive(Default, Serialize, Deserialize)]
pub struct Tokens {
    pub tokens: Vec<Token>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    /// The name of its caller, as the history shows it.
    pub name: String,
    /// The token is 256 random bits, so a fast hash is enough.
    pub hash: String,
    /// `*` is all.
    pub workspaces: Vec<String>,
    pub read_only: bool,
    /// Whether it reads `/metrics`, as one of every workspace does too.
    pub metrics: bool,
    pub created: String,
    pub expires: Option<String>,
}

/// The one that the config names, or the one beside the config.
pub fn file(invocation: &Invocation, config: &Config) -> Result<PathBuf> {
    config.http.tokens_file.clone().map_or_else(|| Ok(invocation.config_file()?.with_extension("tokens.json")), Ok)
}

pub fn hash(secret: &str) -> String {
    Digest::of(secret).to_string()
}

pub fn new_secret() -> Result<String> {
    let mut bytes = [0; 32];
    aws_lc_rs::rand::fill(&mut bytes).ok().context("this system gives no random numbers")?;
    Ok(format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(bytes)))
}

/// `grant` with `workspaces` too.
pub fn widened(grant: Grant, workspaces: &[String], read_only: bool) -> Grant {
    let add = |grant: Grant, name: &String| {
        if name == "*" { grant.everything(read_only) } else { grant.workspace(name, read_only) }
    };
    workspaces.iter().fold(grant, add)
}

impl Tokens {
    /// There are none if there is no such file.
    pub fn read(file: &Path) -> Result<Self> {
        let read = stored::read(file).map_err(|error| {
            anyhow::anyhow!("{error:#}; no token works until that file is mended, or deleted and the tokens made anew")
        });
        Ok(read?.unwrap_or_default())
    }

    /// Takes `workspace` from each token that names it, so that none reaches a later workspace of that name.
    /// Returns the name of each such token, with the workspace.
    pub fn withdraw_workspace(invocation: &Invocation, workspace: &str) -> Result<Vec<(String, String)>> {
        let file = file(invocation, &invocation.config()?)?;
        let workspace = Workspace::new(workspace).name;
        if !Self::read(&file)?.tokens.iter().any(|token| token.workspaces.contains(&workspace)) {
            return Ok(Vec::new());
        }
        let withdraw = |token: &mut Token| {
            token.workspaces.retain(|own| *own != workspace);
            (token.name.clone(), workspace.clone())
        };
        Self::edit(invocation, &file, |all| {
            Ok(all.iter_mut().filter(|token| token.workspaces.contains(&workspace)).map(withdraw).collect())
        })
    }

    /// Adds `token` to `file`, in place of an expired one of its name.
    pub fn add(invocation: &Invocation, file: &Path, token: &Token) -> Result<()> {
        Self::edit(invocation, file, |all| {
            all.retain(|other| other.name != token.name || !other.has_expired());
            if all.iter().any(|other| other.name == token.name) {
                bail!(Usage(format!(
                    "there is a token `{}` already; choose another name, or revoke that one first",
                    token.name
                )));
            }
            all.push(token.clone());
            Ok(())
        })
    }

    /// Deletes the tokens of these `names`, or none if one name is unknown.
    pub fn revoke(invocation: &Invocation, file: &Path, names: &[String]) -> Result<()> {
        Tokens::edit(invocation, file, |all| {
            if let Some(name) = names.iter().find(|name| all.iter().all(|token| token.name != **name)) {
                let hint = suggestion_or(
                    name,
                    all.iter().map(|token| token.name.as_str()),
                    "`skillway token list` shows them",
                );
                bail!(Usage(format!("there is no token `{name}`, so none was revoked; {hint}")));
            }
            all.retain(|token| !names.contains(&token.name));
            Ok(())
        })
    }

    /// Makes `change` to the file, while no other Skillway of this user does.
    fn edit<T>(invocation: &Invocation, file: &Path, change: impl FnOnce(&mut Vec<Token>) -> Result<T>) -> Result<T> {
        let _alone = stored::lock_edits(&invocation.places()?.state)?;
        let mut all = Self::read(file)?;
        let outcome = change(&mut all.tokens)?;
        stored::write(file, &all).map(|()| outcome)
    }
}

impl Token {
    /// A new token and its secret. Without any `workspaces` it has everything, unless it is for the `metrics`.
    pub fn new(
        name: String,
        workspaces: &[&Workspace],
        read_only: bool,
        metrics: bool,
        lifetime: Option<Duration>,
    ) -> Result<(Self, String)> {
        if !(1..=64).contains(&name.len()) || !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.@".contains(c)) {
            bail!(Usage(format!("`{name}` is not a valid name for a token; use up to 64 letters, digits and - _ . @")));
        } else if let Some(workspace) = workspaces.iter().find(|workspace| says_nothing(workspace)) {
            bail!(Usage(format!("{}. No token was made", ask_for_include(workspace))));
        } else if lifetime.is_some_and(|time| time.as_secs() == 0) {
            bail!(Usage(
                "its lifetime (option --expires) is under a second, so the token would never work; give a longer time"
                    .to_owned()
            ));
        } else if lifetime.is_some_and(|time| time.as_secs() > 100 * 365 * 86_400) {
            bail!(Usage(
                "its lifetime (option --expires) is over a hundred years; leave it out for a token that lasts"
                    .to_owned()
            ));
        }
        let mut workspaces: Vec<String> = workspaces.iter().map(|workspace| workspace.name.clone()).collect();
        workspaces.extend((workspaces.is_empty() && !metrics).then(|| "*".to_owned()));
        let secret = new_secret()?;
        let after = |time| humantime::format_rfc3339_seconds(SystemTime::now() + time).to_string();
        let created = after(Duration::ZERO);
        Ok((
            Self { name, hash: hash(&secret), workspaces, read_only, metrics, created, expires: lifetime.map(after) },
            secret,
        ))
    }

    /// A time that cannot be read counts as past.
    pub fn has_expired(&self) -> bool {
        self.expires
            .as_ref()
            .is_some_and(|time| !humantime::parse_rfc3339_weak(time).is_ok_and(|time| time > SystemTime::now()))
    }

    /// What it allows, and for how long.
    pub fn reach(&self) -> String {
        let mut parts: Vec<&str> =
            self.workspaces.iter().map(|name| if name == "*" { "everything" } else { name }).collect();
        parts.extend(self.metrics.then_some("metrics"));
        parts.extend(parts.is_empty().then_some("nothing"));
        let read_only = if self.read_only { "; read-only" } else { "" };
        let expiry = self
            .expires
            .as_ref()
            .map(|time| format!("; {} {time}", if self.has_expired() { "expired" } else { "expires" }));
        format!("{}{read_only}{}", parts.join(", "), expiry.unwrap_or_default())
    }

    pub fn grant(&self) -> Grant {
        widened(Grant::new(&self.name), &self.workspaces, self.read_only)
    }
}
