//! Bearer tokens. Only their hashes are kept, in one file that every replica reads.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use serde::{Deserialize, Serialize};
use skillway::format::Digest;
use skillway::{Grant, Workspace};

use crate::config::Config;
use crate::context::Context;
use crate::{output, stored};

/// Tells our tokens from JWTs, and lets a scanner of secrets find one.
pub const PREFIX: &str = "skw_";

#[derive(Default, Serialize, Deserialize)]
pub struct Tokens {
    pub tokens: Vec<Token>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Token {
    /// Its caller's.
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
pub fn file(context: &Context, config: &Config) -> Result<PathBuf> {
    config.http.tokens_file.clone().map_or_else(|| Ok(context.config_file()?.with_extension("tokens.json")), Ok)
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
    pub fn withdraw_workspace(context: &Context, workspace: &str) -> Result<()> {
        let file = file(context, &context.config()?)?;
        let workspace = Workspace::new(workspace).name;
        if !Self::read(&file)?.tokens.iter().any(|token| token.workspaces.contains(&workspace)) {
            return Ok(());
        }
        Self::edit(context, &file, |all| {
            for token in all.iter_mut().filter(|token| token.workspaces.contains(&workspace)) {
                token.workspaces.retain(|own| *own != workspace);
                output::note(format_args!("note: the token `{}` no longer reaches `{workspace}`.", token.name));
            }
            Ok(())
        })
    }

    /// Makes `change` to the file, while no other Skillway of this user does.
    pub fn edit<T>(context: &Context, file: &Path, change: impl FnOnce(&mut Vec<Token>) -> Result<T>) -> Result<T> {
        let _alone = crate::config::edit::lock(&context.places()?.state)?;
        let mut all = Self::read(file)?;
        let outcome = change(&mut all.tokens)?;
        stored::write(file, &all).map(|()| outcome)
    }
}

impl Token {
    /// A time that cannot be read counts as past.
    pub fn has_expired(&self) -> bool {
        self.expires
            .as_ref()
            .is_some_and(|time| !humantime::parse_rfc3339_weak(time).is_ok_and(|time| time > SystemTime::now()))
    }

    pub fn grant(&self) -> Grant {
        widened(Grant::new(&self.name), &self.workspaces, self.read_only)
    }
}
