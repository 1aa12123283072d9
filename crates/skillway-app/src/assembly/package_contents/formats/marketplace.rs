//! A marketplace of Claude Code or Codex: a list of plugins, each in one of its folders or in another repository.

use anyhow::{Result, bail};
use itertools::Itertools;
use serde_json::Value;
use skillway::GitSource;
use skillway::internal::{Snapshot, shorten, suggestion_or};
use skillway_config::Usage;
use skillway_config::clients::literal;
use skillway_config::document::items_of;

use super::github_url;
use super::{inner_path, json_at, text_at};
use crate::report::count;

const PLACES: [&str; 2] = [".claude-plugin/marketplace.json", ".agents/plugins/marketplace.json"];

pub struct Marketplace {
    entries: Vec<Value>,
    /// The folder from which a source that is a bare name starts.
    plugin_root: Option<String>,
}

pub enum Location {
    Folder(String),
    Repository(GitSource),
}

impl Marketplace {
    /// A repository may have one for each agent, which are read as one.
    pub fn find(snapshot: &Snapshot) -> Result<Option<Self>> {
        let files: Vec<Value> = PLACES.iter().filter_map(|path| json_at(snapshot, path).transpose()).try_collect()?;
        let entries =
            files.iter().flat_map(|file| items_of(&file["plugins"])).filter(|entry| entry["name"].is_string());
        let entries: Vec<Value> = entries.unique_by(|entry| entry["name"].as_str()).cloned().collect();
        let plugin_root = files.iter().find_map(|file| text_at(&file["metadata"], "pluginRoot"));
        Ok((!entries.is_empty()).then_some(Self { entries, plugin_root }))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.entries.iter().filter_map(|entry| entry["name"].as_str())
    }

    /// The error that lists its plugins, for a user who has named none.
    pub fn ask_for_a_choice(&self) -> Usage {
        let line = |entry: &Value| {
            let about = entry["description"].as_str().unwrap_or_default().split_whitespace().join(" ");
            format!("  {}: {}", shorten(entry["name"].as_str().unwrap_or_default(), 80), shorten(&about, 90))
        };
        Usage(format!(
            "this is a marketplace with {}:\n{}\nName the plugins that you want, or '*' for all (option --plugin NAME), or pick single skills (option --skill NAME)",
            count(self.entries.len(), "plugin"),
            self.entries.iter().map(line).join("\n")
        ))
    }

    pub fn entry(&self, name: &str) -> Result<&Value, Usage> {
        self.entries.iter().find(|entry| entry["name"] == name).ok_or_else(|| {
            let hint = suggestion_or(name, self.names(), "name no plugin to have them listed");
            Usage(format!("the marketplace has no plugin `{name}`; {hint}"))
        })
    }

    /// Where the plugin of `entry` is. Only a marketplace that `is_local` may point to a repository on this machine.
    pub fn location(&self, entry: &Value, is_local: bool) -> Result<Location> {
        let source = &entry["source"];
        let url = match (source.as_str(), source["source"].as_str().unwrap_or_default()) {
            (Some(path), _)
                if !path.starts_with('.')
                    && let Some(root) = &self.plugin_root =>
            {
                return Ok(Location::Folder(inner_path(&format!("{root}/{path}"))?));
            }
            (Some(path), _) => return Ok(Location::Folder(inner_path(path)?)),
            (_, "local") => return Ok(Location::Folder(inner_path(&text_at(source, "path").unwrap_or_default())?)),
            (_, "github") => text_at(source, "repo"),
            (_, "url" | "git" | "git-subdir") => text_at(source, "url"),
            (_, kind) => bail!("its source is of the kind `{}`, which Skillway cannot fetch", shorten(kind, 40)),
        };
        let Some(url) = url else { bail!("its source in the marketplace has no address") };
        if url.starts_with('.') {
            return Ok(Location::Folder(inner_path(&url)?));
        }
        let url = github_url(&url).unwrap_or(url);
        if !is_local && !["https://", "ssh://", "git@"].iter().any(|start| url.starts_with(start)) {
            bail!("its source `{}` is not an HTTPS or SSH address", shorten(&url, 200));
        }
        let mut git = GitSource::new(literal(&url));
        git.rev = text_at(source, "sha").or_else(|| text_at(source, "ref"));
        git.subdir = text_at(source, "path").map(|path| inner_path(&path)).transpose()?.filter(|path| path != ".");
        Ok(Location::Repository(git))
    }
}
