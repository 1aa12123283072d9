//! Where each client keeps rules: an administrator's, the user's and a project's.

use std::path::{Path, PathBuf};

use super::{Client, RuleScope};
use crate::document::{Document, members, texts};
use crate::places::{Roots, children};

/// The files in `folder` whose names end in one of `endings`.
fn files_in(folder: &Path, endings: &[&str]) -> Vec<PathBuf> {
    let is_wanted = |file: &PathBuf| endings.iter().any(|ending| file.to_string_lossy().ends_with(ending));
    children(folder).into_iter().filter(is_wanted).collect()
}

fn named(folder: &Path, files: &[&str]) -> Vec<PathBuf> {
    files.iter().map(|file| folder.join(file)).collect()
}

fn subagents(folder: &Path) -> Vec<PathBuf> {
    ["agent", "agents"].iter().flat_map(|name| files_in(&folder.join(name), &[".md"])).collect()
}

/// The code of plugins in `folder`, each a file or a folder with an `index` file.
fn plugin_code(folder: &Path) -> Vec<PathBuf> {
    let nested = children(folder).into_iter().flat_map(|plugin| files_in(&plugin, &["index.js", "index.ts"]));
    files_in(folder, &[".js", ".mjs", ".ts"]).into_iter().chain(nested).collect()
}

/// The files in the client's own folder, which is laid out alike for the user and for a project.
fn in_own_folder(client: Client, folder: &Path) -> Vec<PathBuf> {
    match client {
        Client::ClaudeCode => [named(folder, &["settings.json", "settings.local.json"]), subagents(folder)].concat(),
        Client::Codex => [named(folder, &["hooks.json"]), files_in(folder, &[".config.toml"])].concat(),
        Client::Cursor => named(folder, &["cli-config.json", "cli.json", "hooks.json"]),
        Client::Gemini => {
            let extensions = children(&folder.join("extensions")).into_iter().flat_map(|extension| {
                let policies = files_in(&extension.join("policies"), &[".toml"]);
                [named(&extension, &["gemini-extension.json", "hooks/hooks.json"]), policies].concat()
            });
            let own = named(folder, &["mcp-server-enablement.json", "projects.json", "trustedFolders.json"]);
            [own, files_in(&folder.join("policies"), &[".toml"]), subagents(folder), extensions.collect()].concat()
        }
        Client::OpenCode => {
            [subagents(folder), plugin_code(&folder.join("plugin")), plugin_code(&folder.join("plugins"))].concat()
        }
        Client::Pi => plugin_code(&folder.join("extensions")),
        Client::Windsurf => named(folder, &["config.json", "config.local.json", "hooks.json"]),
        Client::Goose => named(folder, &["permission.yaml"]),
        Client::VsCode | Client::Zed | Client::ClaudeDesktop | Client::Cline | Client::Other => Vec::new(),
    }
}

pub(super) fn of_admin(client: Client, roots: &Roots) -> Vec<PathBuf> {
    let folder = |linux: &str, macos: &str, windows: &str| {
        PathBuf::from(match std::env::consts::OS {
            "macos" => macos,
            "windows" => windows,
            _ => linux,
        })
    };
    match client {
        Client::ClaudeCode => {
            let folder =
                folder("/etc/claude-code", "/Library/Application Support/ClaudeCode", r"C:\Program Files\ClaudeCode");
            let additions = files_in(&folder.join("managed-settings.d"), &[".json"]);
            [named(&folder, &["managed-settings.json", "managed-mcp.json"]), additions].concat()
        }
        Client::Codex => {
            let folder = folder("/etc/codex", "/etc/codex", r"C:\ProgramData\OpenAI\Codex");
            named(&folder, &["requirements.toml", "managed_config.toml", "config.toml", "hooks.json"])
        }
        Client::Gemini => {
            let folder =
                folder("/etc/gemini-cli", "/Library/Application Support/GeminiCli", r"C:\ProgramData\gemini-cli");
            let settings = [("SETTINGS", "settings.json"), ("DEFAULTS", "system-defaults.json")].map(|(kind, file)| {
                roots.variable(&format!("GEMINI_CLI_SYSTEM_{kind}_PATH")).unwrap_or_else(|| folder.join(file))
            });
            [settings.into(), files_in(&folder.join("policies"), &[".toml"])].concat()
        }
        Client::OpenCode => {
            let folder = folder("/etc/opencode", "/Library/Application Support/opencode", r"C:\ProgramData\opencode");
            named(&folder, &["opencode.json", "opencode.jsonc"])
        }
        Client::Cursor => named(
            &folder("/etc/cursor", "/Library/Application Support/Cursor", r"C:\ProgramData\Cursor"),
            &["hooks.json"],
        ),
        _ => Vec::new(),
    }
}

pub(super) fn of_user(client: Client, roots: &Roots) -> Vec<PathBuf> {
    let configs = client.user_files(roots);
    let folder = match client {
        Client::ClaudeCode => roots.claude(),
        Client::Windsurf => roots.devin(),
        _ => configs.first().and_then(|config| config.parent()).map(Path::to_owned).unwrap_or_default(),
    };
    [configs, in_own_folder(client, &folder)].concat()
}

/// The top of the git repository that `folder` is in, or else `folder` itself.
pub(super) fn repository_root(folder: &Path) -> &Path {
    folder.ancestors().find(|above| above.join(".git").exists()).unwrap_or(folder)
}

/// Agents also read the folders above the one that they start in, up to the top of its repository.
pub(super) fn of_project(client: Client, roots: &Roots, project: &Path) -> Vec<PathBuf> {
    let own_folder = match client {
        Client::ClaudeCode => ".claude",
        Client::Codex => ".codex",
        Client::Cursor => ".cursor",
        Client::Gemini => ".gemini",
        Client::OpenCode => ".opencode",
        Client::Pi => ".pi",
        Client::Windsurf => ".devin",
        _ => "",
    };
    let top = repository_root(project);
    let folders =
        project.ancestors().take_while(|folder| folder.starts_with(top)).filter(|folder| *folder != roots.home);
    let files = folders.flat_map(|folder| {
        let own = if own_folder.is_empty() { Vec::new() } else { in_own_folder(client, &folder.join(own_folder)) };
        [named(folder, client.project_files()), own].concat()
    });
    files.collect()
}

/// What the files that have been read so far point to.
#[derive(Default)]
pub(super) struct Named {
    /// The folders that the agent has been used in.
    pub projects: Vec<PathBuf>,
    /// Each enabled plugin whose files were not found, after the file that enables it.
    pub unreadable_plugins: Vec<(PathBuf, String)>,
}

impl Named {
    /// Takes note of the projects that `document` names, and returns the further files of rules that it names.
    pub fn take_from(
        &mut self,
        client: Client,
        document: &Document,
        scope: RuleScope,
        roots: &Roots,
        project: &Path,
    ) -> Vec<(PathBuf, RuleScope)> {
        let config = document.value();
        let projects = if document.path.ends_with("trustedFolders.json") { config } else { &config["projects"] };
        self.projects
            .extend(members(projects).map(|(folder, _)| PathBuf::from(folder)).filter(|folder| folder.is_absolute()));

        let mut files = Vec::new();
        for (key, scope) in [("policyPaths", scope), ("adminPolicyPaths", RuleScope::Admin)] {
            for path in texts(&config[key]) {
                let path = path.strip_prefix("~/").map_or_else(|| project.join(&path), |rest| roots.home.join(rest));
                files.extend(files_in(&path, &[".toml"]).into_iter().chain([path]).map(|file| (file, scope)));
            }
        }
        let enabled =
            members(&config["enabledPlugins"]).filter(|(_, is_on)| **is_on == true && client == Client::ClaudeCode);
        for (plugin, _) in enabled {
            let folders = installed_plugin(roots, plugin);
            if folders.is_empty() {
                self.unreadable_plugins.push((document.path.clone(), format!("the plugin {plugin}")));
            }
            let own = folders.iter().flat_map(|folder| {
                [
                    named(folder, &[".claude-plugin/plugin.json"]),
                    files_in(&folder.join("hooks"), &[".json"]),
                    subagents(folder),
                ]
            });
            files.extend(own.flatten().map(|file| (file, scope)));
        }
        files
    }
}

/// The folders in which Claude Code has installed `plugin`.
fn installed_plugin(roots: &Roots, plugin: &str) -> Vec<PathBuf> {
    let Ok(record) = Document::open(&roots.claude().join("plugins/installed_plugins.json")) else { return Vec::new() };
    let installs = &record.value()["plugins"][plugin];
    let installs = installs.as_array().map_or(std::slice::from_ref(installs), Vec::as_slice);
    let folders = installs.iter().filter_map(|install| install["installPath"].as_str()).map(PathBuf::from);
    folders.filter(|folder| folder.is_dir()).collect()
}
