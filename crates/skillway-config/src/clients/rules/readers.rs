//! From each client's way of writing a rule to a [`Rule`].

use std::path::Path;

use serde_json::Value;
use skillway::format::{body, decode};
use skillway::internal::shorten;

use super::glob::of_matcher;
use super::{Client, Effect, Rule, RuleScope, Rules, Subject};
use crate::document::{MAX_BYTES, items_of, members, read_bounded, scalar, texts};
use crate::places::real;

/// Bytes of a pattern that is read as one.
const MAX_PATTERN: usize = 512;

pub(super) const CONDITIONAL: Effect = Effect::Opaque("it depends on the arguments, or on a mode of the agent's");
pub(super) const PLUGIN: Effect =
    Effect::Opaque("a plugin may watch tool calls, and would not see the tool's own name");
const ONE_SUBAGENT: Effect = Effect::Opaque("it holds for one subagent or profile only");
const LATER_HOOK: Effect = Effect::Opaque("a hook would not see the tool's own name");
const OVERRIDE: Effect = Effect::Opaque("it changes the server's settings for one project");
const ADMIN: Effect = Effect::Opaque("an administrator has set it");

/// Keys that narrow a rule of Gemini CLI's policy.
const CONDITIONS: [&str; 5] = ["argsPattern", "toolAnnotations", "subagent", "modes", "interactive"];
/// The hook events that come before a tool call and can block it, and those that come after it.
const BLOCKING_EVENTS: [&str; 4] = ["PreToolUse", "BeforeTool", "PermissionRequest", "pre_mcp_tool_use"];
const LATER_EVENTS: [&str; 5] =
    ["PostToolUse", "PostToolUseFailure", "AfterTool", "afterMCPExecution", "post_mcp_tool_use"];

/// Adds the rules of one file.
struct Reader<'a> {
    rules: &'a mut Rules,
    file: &'a Path,
    scope: RuleScope,
}

impl Rules {
    pub(super) fn add(&mut self, file: &Path, scope: RuleScope, written: &str, subject: Subject, effect: Effect) {
        if !matches!(&subject, Subject::Tools(glob) if glob.len() > MAX_PATTERN) {
            self.rules.push(Rule { file: file.to_owned(), written: shorten(written, 200), effect, scope, subject });
        }
    }

    /// Reads a subagent's Markdown or a plugin's code. Returns false for any other file.
    pub(super) fn read_prose_or_code(&mut self, file: &Path, scope: RuleScope) -> bool {
        let extension = file.extension().unwrap_or_default();
        if !["md", "js", "mjs", "ts"].iter().any(|known| extension == *known) {
            return false;
        }
        let bytes = read_bounded(file, MAX_BYTES).ok().flatten().unwrap_or_default();
        let text = decode(&bytes).unwrap_or_default();
        let mut reader = Reader { rules: self, file, scope };
        if extension == "md" {
            reader.subagent(&text[..text.trim_end().len() - body(&text).len()]);
        } else if ["tool.execute.before", "permission.ask", "tool_call"].iter().any(|event| text.contains(event)) {
            reader.tools("a plugin's hook", "*", Effect::Hook);
        } else if ["tool.execute.after", "tool_result"].iter().any(|event| text.contains(event)) {
            reader.tools("a plugin's hook", "*", LATER_HOOK);
        }
        true
    }

    pub(super) fn read(&mut self, file: &Path, config: &Value, scope: RuleScope, project: &Path) {
        let client = self.client;
        let setting = match client {
            Client::ClaudeCode => scalar(&config["env"]["ENABLE_TOOL_SEARCH"]),
            Client::Codex if file.ends_with("config.toml") => scalar(&config["model"]),
            _ => None,
        };
        self.prompt_setting = setting.filter(|_| scope != RuleScope::OtherProject).or(self.prompt_setting.take());

        let mut reader = Reader { rules: self, file, scope };
        reader.hooks(config);
        match client {
            Client::ClaudeCode | Client::Cursor | Client::Windsurf | Client::Other => {
                reader.claude_code(config, project)
            }
            Client::Codex => reader.codex(config),
            Client::Gemini => reader.gemini(config),
            Client::OpenCode => reader.opencode(config),
            Client::Pi => reader.overrides(&config["mcpServers"]),
            Client::Goose => {
                for (key, effect) in
                    [("never_allow", Effect::Deny), ("ask_before", Effect::Ask), ("always_allow", Effect::Allow)]
                {
                    texts(&config["user"][key]).iter().for_each(|name| reader.tools(name, name, effect.clone()));
                }
            }
            Client::Zed => {
                for (name, rule) in members(&config["agent"]["tool_permissions"]["tools"]) {
                    reader.tools(name, name, verdict(&rule["default"]));
                }
                for (profile, settings) in members(&config["agent"]["profiles"]) {
                    for (server, _) in members(&settings["context_servers"]) {
                        reader.server(&format!("the profile {profile}"), server, ONE_SUBAGENT);
                    }
                }
            }
            Client::VsCode => {
                let asked =
                    members(&config["chat.tools.eligibleForAutoApproval"]).filter(|(_, value)| **value == false);
                asked.for_each(|(name, _)| reader.tools(name, name, Effect::Ask));
            }
            Client::ClaudeDesktop | Client::Cline => {}
        }
    }
}

impl Reader<'_> {
    fn add(&mut self, written: &str, subject: Subject, effect: Effect) {
        self.rules.add(self.file, self.scope, written, subject, effect);
    }

    fn tools(&mut self, written: &str, glob: &str, effect: Effect) {
        self.add(written, Subject::Tools(glob.to_owned()), effect);
    }

    fn server(&mut self, written: &str, name: &str, effect: Effect) {
        self.add(written, Subject::Server(name.to_owned()), effect);
    }

    /// Any tool that a subagent's frontmatter names, whatever it says about it.
    fn subagent(&mut self, frontmatter: &str) {
        for word in frontmatter.split(|c: char| !c.is_alphanumeric() && !"_-.*".contains(c)) {
            let glob = if word.matches("__").count() == 1 { format!("{word}__*") } else { word.to_owned() };
            if word.contains('_') {
                self.tools(word, &glob, ONE_SUBAGENT);
            }
        }
    }

    fn hooks(&mut self, config: &Value) {
        for (event, hooks) in members(&config["hooks"]) {
            let is_among = |events: &[&str]| events.iter().any(|known| known.eq_ignore_ascii_case(event));
            for hook in items_of(hooks) {
                let matcher = hook["matcher"].as_str().unwrap_or_default();
                let effect = match event.as_str() {
                    // Cursor gives this hook the server's command line.
                    "beforeMCPExecution" => Effect::ByCommand,
                    _ if is_among(&BLOCKING_EVENTS) => Effect::Hook,
                    _ if is_among(&LATER_EVENTS) => LATER_HOOK,
                    _ => continue,
                };
                let written = format!("{event} hook {matcher}");
                of_matcher(matcher).iter().for_each(|glob| self.tools(written.trim_end(), glob, effect.clone()));
            }
        }
    }

    /// Cursor and Devin write their permissions in the same form.
    fn claude_code(&mut self, config: &Value, project: &Path) {
        for (key, effect) in [("deny", Effect::Deny), ("ask", Effect::Ask), ("allow", Effect::Allow)] {
            for rule in texts(&config["permissions"][key]) {
                let of_cursor = rule.strip_prefix("Mcp(").and_then(|rest| rest.strip_suffix(')'));
                let name = of_cursor.or(rule.strip_suffix("(*)")).unwrap_or(&rule);
                match name.split_once('(') {
                    Some((name, _)) => {
                        self.tools(&rule, name, if key == "allow" { Effect::Allow } else { CONDITIONAL })
                    }
                    None if name.matches("__").count() == 1 && !name.ends_with('*') => {
                        self.tools(&rule, &format!("{name}__*"), effect.clone());
                    }
                    None => self.tools(&rule, name, effect.clone()),
                }
            }
        }
        for denied in items_of(&config["deniedMcpServers"]) {
            let endpoint = [texts(&denied["serverCommand"]), texts(&denied["serverUrl"])].concat();
            match denied["serverName"].as_str() {
                Some(name) => self.server(name, name, Effect::Off),
                None => self.add("deniedMcpServers", Subject::Endpoint(endpoint), Effect::ByCommand),
            }
        }
        if let Some(allowed) = config["allowedMcpServers"].as_array() {
            match allowed.iter().map(|server| scalar(&server["serverName"])).collect::<Option<Vec<_>>>() {
                Some(names) => self.add("allowedMcpServers", Subject::ServersOtherThan(names), Effect::Off),
                None => self.add("allowedMcpServers", Subject::EveryServer, Effect::ByCommand),
            }
        }
        // With this file, Claude Code runs only the administrator's own servers.
        if self.file.ends_with("managed-mcp.json") {
            self.add("mcpServers", Subject::EveryServer, Effect::Off);
        }

        let mut switch_off = |names: &Value, scope: RuleScope, place: &str| {
            for name in texts(names) {
                let written = format!("{name} is switched off in {place}");
                self.rules.add(self.file, scope, &written, Subject::Server(name), Effect::Off);
            }
        };
        switch_off(&config["disabledMcpjsonServers"], RuleScope::ThisProject, "this project");
        let here = [real(project), real(super::files::repository_root(project))];
        for (folder, settings) in
            members(&config["projects"]).filter(|(_, own)| own["disabledMcpServers"][0].is_string())
        {
            let scope =
                if here.contains(&real(Path::new(folder))) { RuleScope::ThisProject } else { RuleScope::OtherProject };
            switch_off(&settings["disabledMcpServers"], scope, folder);
        }
    }

    fn codex(&mut self, config: &Value) {
        // An administrator's list names each allowed server with its command or address.
        if self.file.ends_with("requirements.toml") {
            if config.get("mcp_servers").is_some() {
                self.add("mcp_servers", Subject::EveryServer, Effect::ByCommand);
            }
            return;
        }
        let file = self.file.to_owned();
        let mut of_profile = |profile: &str, servers: &Value| {
            for (name, entry) in members(servers) {
                let effect = if replaces_half_the_command(entry) { Effect::ByCommand } else { ONE_SUBAGENT };
                self.server(&format!("the profile {profile}"), name, effect);
            }
        };
        members(&config["profiles"]).for_each(|(profile, settings)| of_profile(profile, &settings["mcp_servers"]));
        match file.file_name().and_then(|name| name.to_str()?.strip_suffix(".config.toml")) {
            Some(profile) => of_profile(profile, &config["mcp_servers"]),
            None if self.scope != RuleScope::User => self.overrides(&config["mcp_servers"]),
            None => self.rules.users_servers.extend(members(&config["mcp_servers"]).map(|(name, _)| name.clone())),
        }
    }

    /// Entries that are merged over the user's entry of the same name.
    fn overrides(&mut self, servers: &Value) {
        for (name, entry) in members(servers) {
            let written = |key: &str| format!("{name}.{key}");
            if self.rules.users_servers.contains(name) && replaces_half_the_command(entry) {
                self.server(&written("args"), name, Effect::ByCommand);
            }
            for (key, value) in members(entry).filter(|_| is_override(entry)) {
                match key.as_str() {
                    "enabled" if *value == false => self.server(&written(key), name, Effect::Off),
                    "enabled" => {}
                    "enabled_tools" => self.server(&written(key), name, Effect::Only(texts(value))),
                    "disabled_tools" => {
                        let prefix = super::prefixes(self.rules.client, name).remove(0);
                        texts(value)
                            .iter()
                            .for_each(|tool| self.tools(&written(key), &format!("{prefix}{tool}"), Effect::Deny));
                    }
                    _ => self.server(&written(key), name, OVERRIDE),
                }
            }
        }
    }

    fn gemini(&mut self, config: &Value) {
        let tools = &config["tools"];
        for (names, effect) in [
            (&tools["exclude"], Effect::Deny),
            (&config["excludeTools"], Effect::Deny),
            (&tools["confirmationRequired"], Effect::Ask),
            (&tools["allowed"], Effect::Allow),
        ] {
            for name in texts(names) {
                // A bare name holds for a tool of any server.
                let is_bare = !name.starts_with("mcp_") && !name.contains("__");
                self.tools(&name, &if is_bare { format!("mcp_*_{name}") } else { name.clone() }, effect.clone());
            }
        }
        texts(&config["mcp"]["excluded"]).iter().for_each(|name| self.server(name, name, Effect::Off));
        if let Some(allowed) = config["mcp"].get("allowed").map(texts).filter(|allowed| !allowed.is_empty()) {
            self.add("mcp.allowed", Subject::ServersOtherThan(allowed), Effect::Off);
        }
        if self.file.ends_with("mcp-server-enablement.json") {
            let off = members(config).filter(|(_, server)| server["enabled"] == false);
            off.for_each(|(name, _)| self.server(name, name, Effect::Off));
        }
        if config["admin"].get("mcp").is_some() {
            self.add("admin.mcp", Subject::EveryServer, ADMIN);
        }
        if self.scope == RuleScope::Admin {
            members(&config["mcpServers"])
                .for_each(|(name, _)| self.server(&format!("mcpServers.{name}"), name, ADMIN));
        }
        for rule in items_of(&config["rule"]) {
            let is_conditional = CONDITIONS.iter().any(|key| rule.get(key).is_some());
            let effect = conditional_if(is_conditional, verdict(&rule["decision"]));
            for tool in rule.get("toolName").map_or_else(|| vec!["*".to_owned()], texts) {
                let name = rule["mcpName"].as_str().map_or(tool.clone(), |server| format!("mcp_{server}_{tool}"));
                self.tools(&name, &name, effect.clone());
            }
        }
    }

    fn opencode(&mut self, config: &Value) {
        let subagents = members(&config["agent"]).chain(members(&config["agents"])).map(|(_, agent)| (agent, true));
        for (settings, is_subagent) in [(config, false)].into_iter().chain(subagents) {
            let listed = items_of(&settings["permissions"]).filter_map(|rule| {
                let is_conditional = rule.get("resource").is_some_and(|resource| resource != "*");
                Some((rule["action"].as_str()?, conditional_if(is_conditional, verdict(&rule["effect"]))))
            });
            let keyed = members(&settings["tools"]).chain(members(&settings["permission"]));
            let keyed = keyed.map(|(name, said)| (name.as_str(), verdict(said.get("*").unwrap_or(said))));
            for (name, effect) in keyed.chain(listed) {
                // A subagent's rule for every tool covers ours as well.
                if !(is_subagent && name == "*") {
                    self.tools(name, name, if is_subagent { ONE_SUBAGENT } else { effect });
                }
            }
        }
        for plugin in [texts(&config["plugin"]), texts(&config["plugins"])].concat() {
            self.tools(&format!("the plugin {plugin}"), "*", PLUGIN);
        }
        if self.scope != RuleScope::User {
            self.overrides(&config["mcp"]);
        }
    }
}

/// Whether an entry has no server of its own, and only changes the user's server of that name.
pub fn is_override(entry: &Value) -> bool {
    let has_any =
        |keys: &[&str]| members(entry).any(|(key, _)| keys.iter().any(|known| known.eq_ignore_ascii_case(key)));
    !has_any(&["command", "url", "type"])
        && has_any(&[
            "enabled",
            "exposure",
            "toolExposure",
            "enabled_tools",
            "disabled_tools",
            "tools",
            "default_tools_approval_mode",
            "tool_timeout_sec",
            "startup_timeout_sec",
            "timeout",
            "args",
            "env",
        ])
}

/// Codex merges entries key by key, so such an entry would put its own arguments after our program, or the reverse.
fn replaces_half_the_command(entry: &Value) -> bool {
    entry.get("command").is_some() != entry.get("args").is_some()
}

fn conditional_if(is_conditional: bool, effect: Effect) -> Effect {
    if is_conditional && effect != Effect::Allow { CONDITIONAL } else { effect }
}

fn verdict(said: &Value) -> Effect {
    match scalar(said).unwrap_or_default().as_str() {
        "deny" | "false" => Effect::Deny,
        "ask" | "ask_user" | "confirm" => Effect::Ask,
        "allow" | "true" => Effect::Allow,
        _ => CONDITIONAL,
    }
}
