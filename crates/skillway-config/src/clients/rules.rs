//! What an agent says about a server outside that server's entry: permissions, hooks, switches and
//! an administrator's lists.
//!
//! Such a rule names a server or a tool as the agent does. It keeps matching when the server is
//! wrapped, and stops matching behind the gateway, which then has to apply it.

mod files;
mod glob;
mod readers;

use std::collections::{BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use skillway::Tool;
use skillway::format::Problem;
use wildmatch::WildMatch;

use super::{Client, Found, extend_list};
use crate::document::Document;
use crate::places::{Roots, real};
use glob::after;

pub use readers::is_override;

/// The tools that our own entry has for any agent.
const FIXED_TOOLS: [&str; 5] =
    ["activate_skill", "search_skills", "read_skill_file", "call_tool", "call_read_only_tool"];

#[derive(Clone, Debug, PartialEq)]
pub enum Effect {
    Deny,
    Ask,
    Allow,
    /// The whole server is switched off.
    Off,
    /// The server has only these tools.
    Only(Vec<String>),
    /// A hook that runs before the call, and may block it.
    Hook,
    /// Something else that we cannot do in the agent's place, for this reason.
    Opaque(&'static str),
    /// It identifies the server by its command line, which wrapping would change.
    ByCommand,
}

/// What a rule is about.
#[derive(Clone, Debug)]
enum Subject {
    /// The tools whose names, as the agent spells them, match this glob.
    Tools(String),
    /// The server of this name.
    Server(String),
    /// Each server whose name is not among these.
    ServersOtherThan(Vec<String>),
    /// The server whose command line or URL matches these globs, word by word.
    Endpoint(Vec<String>),
    EveryServer,
}

/// Where a rule holds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RuleScope {
    Admin,
    User,
    ThisProject,
    OtherProject,
}

/// Which projects' rules are read.
#[derive(Clone, Copy, PartialEq)]
pub enum Projects {
    ThisOne,
    /// Also those that the agent has been used in, since a server of the user's is in each.
    AllKnown,
}

#[derive(Clone, Debug)]
pub struct Rule {
    pub file: PathBuf,
    /// The rule as the user would recognise it.
    pub written: String,
    pub effect: Effect,
    pub scope: RuleScope,
    subject: Subject,
}

/// One client's rules, and the settings that decide what it sends to its model.
#[derive(Clone)]
pub struct Rules {
    client: Client,
    rules: Vec<Rule>,
    /// Every file that was looked for in this project, present or not.
    pub files: Vec<PathBuf>,
    /// The real paths of the files that were read.
    already_read: HashSet<PathBuf>,
    /// The servers in Codex's own config, over which a project's entries are merged.
    users_servers: Vec<String>,
    /// Files of rules that could not be read.
    pub problems: Vec<Problem>,
    /// Codex's `model`, or Claude Code's `ENABLE_TOOL_SEARCH`, if it is set.
    pub prompt_setting: Option<String>,
}

/// The combined effect of the rules on one server, as globs over that server's own tool names.
#[derive(Default)]
pub struct Restrictions {
    pub is_off: bool,
    /// A tool has to be in each of these.
    pub allow_lists: Vec<Vec<String>>,
    pub deny: Vec<String>,
    pub confirm: Vec<String>,
}

impl Rule {
    /// Why the gateway cannot do what this rule does; `None` if it can.
    pub fn why_lost(&self) -> Option<&'static str> {
        match self.effect {
            Effect::Deny | Effect::Ask | Effect::Off | Effect::Only(_) => None,
            Effect::Allow => Some("the agent would ask about Skillway's tools instead"),
            Effect::Hook => Some("a hook would not see the tool's own name"),
            Effect::Opaque(reason) => Some(reason),
            Effect::ByCommand => Some("it identifies the server by its command or address"),
        }
    }

    /// Whether it restricts a tool, and would stop doing so behind the gateway.
    pub fn is_lost_restriction(&self) -> bool {
        self.why_lost().is_some() && self.effect != Effect::Allow
    }

    pub fn is_list_of_allowed_servers(&self) -> bool {
        matches!(self.subject, Subject::ServersOtherThan(_))
    }
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "`{}` in {}", self.written, self.file.display())
    }
}

impl Rules {
    fn new(client: Client) -> Self {
        Self {
            client,
            rules: Vec::new(),
            files: Vec::new(),
            already_read: HashSet::new(),
            users_servers: Vec::new(),
            problems: Vec::new(),
            prompt_setting: None,
        }
    }

    /// Those in a config that is in no place where `client` looks, and in the files beside it.
    pub fn within(client: Client, document: &Document, project: &Path) -> Self {
        let mut rules = Self::new(client);
        rules.files.push(document.path.clone());
        rules.read(&document.path, document.value(), RuleScope::User, project);
        if client == Client::Goose {
            rules.read_file(&document.path.with_file_name("permission.yaml"), RuleScope::User, project, None);
        }
        rules
    }

    /// All that `client` applies when it works in `project`. `open` is one of its files that has been read already.
    pub fn load(client: Client, roots: &Roots, project: &Path, projects: Projects, open: Option<&Document>) -> Self {
        let mut rules = Self::new(client);
        rules.prompt_setting = roots.text("ENABLE_TOOL_SEARCH").filter(|_| client == Client::ClaudeCode);
        let mut named = files::Named::default();
        let mut read_all = |rules: &mut Self, files: Vec<PathBuf>, scope: RuleScope, folder: &Path| {
            let mut queue = std::collections::VecDeque::from_iter(files.into_iter().map(|file| (file, scope)));
            while let Some((file, scope)) = queue.pop_front() {
                if let Some(document) = rules.read_file(&file, scope, project, open) {
                    queue.extend(named.take_from(client, &document, scope, roots, folder));
                }
            }
            std::mem::take(&mut named.projects)
        };
        read_all(&mut rules, files::of_admin(client, roots), RuleScope::Admin, project);
        let known_projects = read_all(&mut rules, files::of_user(client, roots), RuleScope::User, project);
        read_all(&mut rules, files::of_project(client, roots, project), RuleScope::ThisProject, project);
        for other in known_projects.iter().filter(|_| projects == Projects::AllKnown) {
            read_all(&mut rules, files::of_project(client, roots, other), RuleScope::OtherProject, other);
        }
        for (file, written) in named.unreadable_plugins {
            rules.add(&file, RuleScope::User, &written, Subject::Tools("*".to_owned()), readers::PLUGIN);
        }
        if let Some(list) = roots.text("GOOSE_ALLOWLIST").filter(|_| client == Client::Goose) {
            rules.add(Path::new(&list), RuleScope::Admin, "GOOSE_ALLOWLIST", Subject::EveryServer, Effect::ByCommand);
        }
        rules
    }

    /// Returns the file if it is there, is new to us, and holds keys and values.
    fn read_file(
        &mut self,
        file: &Path,
        scope: RuleScope,
        project: &Path,
        open: Option<&Document>,
    ) -> Option<Document> {
        self.files.extend((scope != RuleScope::OtherProject).then(|| file.to_owned()));
        let open = open.filter(|open| open.path == file);
        if (open.is_none() && !file.is_file()) || !self.already_read.insert(real(file)) {
            return None;
        }
        let document = match open {
            Some(open) => open.clone(),
            None if self.read_prose_or_code(file, scope) => return None,
            None => Document::open(file).map_err(|problem| self.problems.push(problem)).ok()?,
        };
        self.read(file, document.value(), scope, project);
        Some(document)
    }

    /// The globs over the tool names of `server` that `rule` covers. It is empty if the rule is about another server.
    fn tools_of(&self, rule: &Rule, server: &str, found: Option<&Found>) -> BTreeSet<String> {
        let is_about_server = match &rule.subject {
            Subject::Tools(glob) => {
                return prefixes(self.client, server).iter().flat_map(|prefix| after(glob, prefix)).collect();
            }
            Subject::Server(name) => name.eq_ignore_ascii_case(server),
            Subject::ServersOtherThan(names) => names.iter().all(|name| !name.eq_ignore_ascii_case(server)),
            Subject::Endpoint(globs) => found.is_some_and(|found| matches_endpoint(globs, found)),
            Subject::EveryServer => true,
        };
        BTreeSet::from_iter(is_about_server.then(|| "*".to_owned()))
    }

    /// Whether `rule` covers all of our own tools too, and so has the same effect behind the gateway.
    fn still_holds(&self, rule: &Rule) -> bool {
        matches!(rule.effect, Effect::Ask | Effect::Allow | readers::CONDITIONAL)
            && matches!(rule.subject, Subject::Tools(_))
            && self.covers_all_tools(rule, "skillway")
    }

    /// The rules that make a difference to `server`. Where its `tools` are known, a rule must match one of them.
    pub fn concerning(&self, server: &Found, tools: Option<&[Tool]>) -> Vec<&Rule> {
        let concerns = |rule: &&Rule| {
            let globs = self.tools_of(rule, &server.name, Some(server));
            let matches = |glob: &String| {
                let glob = WildMatch::new(&loosened(glob));
                tools.is_none_or(|tools| tools.is_empty() || tools.iter().any(|tool| glob.matches(&tool.name)))
            };
            globs.iter().any(matches) && !self.still_holds(rule)
        };
        self.rules.iter().filter(concerns).collect()
    }

    /// Adds to the fields of `server` what the rules deny or ask, for a copy of it in our config.
    /// `is_projects` says whether it is a project's server, for which that project's switches count.
    pub fn carry(&self, server: &mut Found, is_projects: bool) {
        server.rules = self.concerning(server, None).into_iter().cloned().collect();
        for rule in server.rules.clone() {
            let tools = self.tools_of(&rule, &server.name, Some(server));
            match (&rule.effect, rule.scope) {
                (Effect::Deny, _) => extend_list(&mut server.fields, "deny", tools),
                (Effect::Ask, _) => extend_list(&mut server.fields, "confirm", tools),
                (Effect::Off, RuleScope::Admin | RuleScope::User) => server.switch_off(),
                (Effect::Off, RuleScope::ThisProject) if is_projects || self.client == Client::Gemini => {
                    server.switch_off()
                }
                _ => {}
            }
        }
    }

    /// What holds in this project for the server that the agent knows as `server`. A hook that may
    /// block a call cannot be run for the agent, so with `hooks_need_a_yes` a person is asked in its place.
    pub fn restrictions(&self, server: &str, hooks_need_a_yes: bool) -> Restrictions {
        let mut restrictions = Restrictions::default();
        for rule in self.rules.iter().filter(|rule| rule.scope != RuleScope::OtherProject && !self.still_holds(rule)) {
            let tools: Vec<String> = self.tools_of(rule, server, None).iter().map(|glob| loosened(glob)).collect();
            match &rule.effect {
                _ if tools.is_empty() => {}
                Effect::Deny => restrictions.deny.extend(tools),
                Effect::Ask => restrictions.confirm.extend(tools),
                Effect::Hook | &readers::CONDITIONAL if hooks_need_a_yes => restrictions.confirm.extend(tools),
                // A list of allowed servers applies only to servers that were the agent's own, and not to those that
                // the user added to our config.
                Effect::Off => restrictions.is_off |= hooks_need_a_yes || !rule.is_list_of_allowed_servers(),
                Effect::Only(tools) => restrictions.allow_lists.push(tools.clone()),
                _ => {}
            }
        }
        restrictions
    }

    /// A rule that would keep our entry, named `entry`, from starting or from being used.
    pub fn against_our_entry(&self, entry: &str) -> Vec<&Rule> {
        let is_against = |rule: &&Rule| {
            let globs = self.tools_of(rule, entry, None);
            let matches_ours =
                globs.iter().any(|glob| FIXED_TOOLS.iter().any(|tool| WildMatch::new(glob).matches(tool)));
            let is_elsewhere_by_choice = rule.scope == RuleScope::OtherProject && !rule.is_list_of_allowed_servers();
            matches_ours
                && !is_elsewhere_by_choice
                && matches!(rule.effect, Effect::Deny | Effect::Off | Effect::ByCommand)
        };
        self.rules.iter().filter(is_against).collect()
    }

    pub fn covers_all_tools(&self, rule: &Rule, server: &str) -> bool {
        self.tools_of(rule, server, None).contains("*")
    }
}

/// Whether the command line or the URL of `server` may match `globs`. One with a variable in it may match anything.
fn matches_endpoint(globs: &[String], server: &Found) -> bool {
    let words = [server.list("command"), server.list("args"), server.list("url")].concat();
    let has_variable = |words: &[String]| words.iter().any(|word| word.contains("${"));
    words.len() == globs.len()
        && (has_variable(&words)
            || has_variable(globs)
            || globs.iter().zip(&words).all(|(glob, word)| WildMatch::new(glob).matches(word)))
}

/// An agent's rule names the tool `a.b` as `a_b`, so an underscore in it may stand for any character.
fn loosened(glob: &str) -> String {
    glob.replace('_', "?")
}

/// `name` as most agents spell it within a tool's name.
pub fn normalised(name: &str) -> String {
    name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).collect()
}

/// What `client` puts before the name of a tool of `server`.
pub fn prefixes(client: Client, server: &str) -> Vec<String> {
    let spellings = BTreeSet::from([server.to_owned(), normalised(server)]);
    let forms = spellings.into_iter().flat_map(|server| match client {
        Client::Codex => vec![format!("mcp__{}__", server.replace('-', "_"))],
        Client::Gemini => vec![format!("mcp_{server}_"), format!("{server}__")],
        Client::OpenCode => vec![format!("{server}_")],
        Client::Goose => vec![format!("{}__", server.to_lowercase())],
        Client::Cursor => vec![format!("{server}:")],
        Client::Zed => vec![format!("mcp:{server}:")],
        Client::VsCode => vec![format!("{server}/")],
        _ => vec![format!("mcp__{server}__")],
    });
    forms.collect()
}
