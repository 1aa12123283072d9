//! From one entry of any client to one of our config. Formats drift, so unknown fields are ignored.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use super::Client;
use super::rules::Rule;
use super::variables::{Translator, literal};
use super::wrapping::split_command_line;
use super::wrapping::{is_our_program, unwrapped};
use crate::document::{Object, items_of, members, scalar, texts};

/// The client and the file that an entry is in.
pub(super) struct Surroundings<'a> {
    pub client: Client,
    /// The whole file.
    pub config: &'a Value,
    /// The folder that relative paths start from, unless that is whichever project is open.
    pub folder: Option<&'a Path>,
    /// How our config is to spell that folder.
    pub anchor: Option<&'a Path>,
}

/// A client's server.
#[derive(Clone, Default)]
pub struct Found {
    pub name: String,
    /// The entry in the client's own form, without `skillway wrap` if it has that.
    pub written: Value,
    /// The name that it gives `skillway wrap`, if it is wrapped.
    pub wrapped_as: Option<String>,
    /// What the entry itself says, as keys of our config.
    pub own_fields: Object,
    /// The same, with what the client's rules add.
    pub fields: Object,
    /// Whether the client runs it in a sandbox or on another machine, so that we must never start it here.
    pub is_confined: bool,
    /// Variables that stand for a value which the client kept elsewhere, with its words for that.
    pub stand_ins: BTreeMap<String, String>,
    /// What the user should know; each follows "the server NAME".
    pub notes: Vec<String>,
    /// A feature of its client that it relies on and that the gateway lacks, as words that follow "it".
    pub loss: Option<String>,
    /// The client's rules that concern it.
    pub rules: Vec<Rule>,
}

/// Adds to the list `key` those of `items` that it lacks.
pub fn extend_list(fields: &mut Object, key: &str, items: impl IntoIterator<Item = String>) {
    let mut list = fields.get(key).map(texts).unwrap_or_default();
    let mut known: std::collections::HashSet<String> = list.iter().cloned().collect();
    let had = list.len();
    list.extend(items.into_iter().filter(|item| known.insert(item.clone())));
    if list.len() > had {
        fields.insert(key.to_owned(), list.into());
    }
}

impl Found {
    /// A server of which nothing is known but the name that the agent's rules use.
    pub fn only_named(name: &str) -> Self {
        Self { name: name.to_owned(), ..Self::default() }
    }

    pub fn is_off(&self) -> bool {
        self.fields.get("enabled") == Some(&Value::Bool(false))
    }

    /// Whether the entry's own switch is off, as opposed to a rule's.
    pub fn is_off_in_entry(&self) -> bool {
        self.own_fields.get("enabled") == Some(&Value::Bool(false))
    }

    pub fn is_local(&self) -> bool {
        self.fields.contains_key("command")
    }

    pub fn switch_off(&mut self) {
        self.fields.insert("enabled".to_owned(), false.into());
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.fields.get(key).map(texts).unwrap_or_default()
    }

    pub(super) fn is_skillway(&self) -> bool {
        let words = [self.list("command"), self.list("args")].concat();
        let listens_here =
            |url: &String| ["://127.0.0.1:7433/", "://localhost:7433/"].iter().any(|ours| url.contains(ours));
        words
            .iter()
            .position(|word| is_our_program(word))
            .is_some_and(|at| words[at..].iter().any(|word| word == "serve"))
            || self.list("url").iter().any(listens_here)
    }
}

/// An entry's fields under any of their names, in any letter case, also inside a nested object.
struct Fields<'a>(Vec<&'a Value>);

impl<'a> Fields<'a> {
    fn get(&self, names: &[&str]) -> &'a Value {
        let all = || self.0.iter().flat_map(|object| members(object)).filter(|(_, value)| !value.is_null());
        let found = names.iter().find_map(|name| all().find(|(key, _)| key.eq_ignore_ascii_case(name)));
        found.map(|(_, value)| value).unwrap_or_default()
    }

    fn text(&self, names: &[&str]) -> Option<&'a str> {
        names.iter().find_map(|name| self.get(&[name]).as_str().filter(|text| !text.trim().is_empty()))
    }

    fn switch(&self, name: &str) -> Option<bool> {
        scalar(self.get(&[name]))?.to_lowercase().parse().ok()
    }

    fn map(&self, names: &[&str], mut translate: impl FnMut(&str) -> String) -> Result<Object, String> {
        let given = self.get(names);
        let set = members(given).filter(|(_, value)| !value.is_null());
        let map: Option<Object> =
            set.map(|(name, value)| Some((name.clone(), translate(&scalar(value)?).into()))).collect();
        let is_map = given.is_object() || given.is_null() || given.as_array().is_some_and(Vec::is_empty);
        map.filter(|_| is_map).ok_or_else(|| format!("must have names and texts in `{}`", names[0]))
    }
}

/// A transport's name in lower case and without `-` or `_`, so that `streamable-http` equals `streamableHttp`.
pub(super) fn plain_kind(written: &str) -> String {
    written.to_lowercase().replace(['-', '_'], "")
}

/// Translates one entry, or says why it cannot be used.
pub(super) fn translate(name: &str, written: &Value, surroundings: &Surroundings) -> Result<Found, String> {
    let (written, wrapped_as) = unwrapped(written).map_or((written.clone(), None), |(entry, name)| (entry, Some(name)));
    let written = &written;
    let given = Fields(vec![written, &written["transport"], &written["command"]]);
    let mut translator = Translator::new(surroundings, written);
    let has_command = !given.get(&["command", "cmd"]).is_null() && given.get(&["command", "cmd"]) != "";
    let kind = plain_kind(given.text(&["type", "transportType", "transport"]).unwrap_or_default());
    let url = given
        .text(&["httpUrl", "serverUrl", "url", "uri"])
        .filter(|_| !has_command || !["", "stdio", "local"].contains(&&*kind));
    let mut fields = match url {
        Some(url) => remote(&given, url, &kind, surroundings.client, &mut translator)?,
        None if has_command => local(&given, surroundings, &mut translator)?,
        None if surroundings.client == Client::Zed && written.is_object() => {
            return Err("belongs to a Zed extension, which alone knows how to start it".to_owned());
        }
        None => return Err("has neither a command nor a URL".to_owned()),
    };
    filters(&given, surroundings.client, &mut fields);
    timeouts(&given, surroundings.client, &mut fields);
    fields.retain(|_, value| !value.is_null() && value.as_object().is_none_or(|map| !map.is_empty()));

    let stand_ins =
        translator.stand_ins.iter().filter(|(name, _)| json!(fields).to_string().contains(&format!("${{{name}}}")));
    let mut notes: Vec<String> = stand_ins
        .map(|(name, written)| format!("takes a value from {written}; set the variable {name} to it"))
        .collect();
    notes.extend(
        texts(given.get(&["env_keys"]))
            .iter()
            .map(|name| format!("may take {name} from Goose's secret store; set that variable")),
    );
    let is_remote = ["environment_id", "experimental_environment"]
        .iter()
        .any(|key| given.text(&[key]).is_some_and(|id| id != "local"));
    let is_sandboxed = given.switch("sandboxEnabled") == Some(true);
    let loss = match translator.unknown.first() {
        _ if is_remote => Some("runs in a remote environment of the agent's, and not on this machine".to_owned()),
        _ if is_sandboxed => Some("runs in a sandbox, and would run outside it".to_owned()),
        Some(unknown) => Some(format!("has a reference, `{unknown}…`, that only its client can resolve")),
        // Cursor starts the user's servers in the home folder, so `.` would be all of that.
        None if surroundings.client == Client::Cursor && surroundings.anchor.is_none() && translator.is_anchored => {
            Some("names whichever project is open, which Cursor does not tell Skillway".to_owned())
        }
        None if surroundings.client == Client::Pi
            && ["env", "headers"].iter().any(|key| runs_a_command(&written[key])) =>
        {
            Some("gets a value by running a `!command`, which Skillway cannot import".to_owned())
        }
        None => ["headersHelper", "authProviderType"]
            .iter()
            .find(|key| !given.get(&[key]).is_null())
            .map(|key| format!("relies on `{key}`, which Skillway does not support")),
    };
    if given.switch("disabled") == Some(true) || given.switch("enabled") == Some(false) {
        fields.insert("enabled".to_owned(), false.into());
    }
    Ok(Found {
        name: name.to_owned(),
        written: written.clone(),
        wrapped_as,
        own_fields: fields.clone(),
        fields,
        is_confined: is_remote || is_sandboxed,
        stand_ins: translator.stand_ins,
        notes,
        loss,
        rules: Vec::new(),
    })
}

fn runs_a_command(values: &Value) -> bool {
    members(values).any(|(_, value)| value.as_str().is_some_and(|value| value.starts_with('!')))
}

fn local(given: &Fields, surroundings: &Surroundings, translator: &mut Translator) -> Result<Object, String> {
    let command = given.get(&["command", "cmd"]);
    let mut words = Vec::new();
    let program = command.get("path").unwrap_or(command);
    let split = program.as_str().and_then(split_command_line).map(Value::from);
    for part in [split.as_ref().unwrap_or(program), given.get(&["args"])] {
        let items =
            part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice).iter().filter(|_| !part.is_null());
        let items: Option<Vec<String>> = items.map(|item| Some(translator.argument(&scalar(item)?))).collect();
        words.extend(items.ok_or("must have only texts in its command and arguments")?);
    }
    if given.get(&["args"]).as_str().is_some_and(|args| args.contains(' ')) {
        return Err("has `args` as one text; make it a list".to_owned());
    }
    let (command, args) = words.split_first().ok_or("has an empty command")?;
    let is_goose = surroundings.client == Client::Goose;
    let mut env = given
        .map(&["env", "environment", "envs"], |value| if is_goose { literal(value) } else { translator.text(value) })?;
    for name in texts(given.get(&["env_keys"])) {
        env.entry(&name).or_insert_with(|| format!("${{{name}}}").into());
    }
    let [cwd, env_file] = ["cwd", "envFile"].map(|key| given.text(&[key]).map(|path| translator.text(path)));

    // Our config is somewhere else, and a relative path there starts from it.
    let is_relative = |path: &str| !path.starts_with("${") && !path.contains(":\\") && !Path::new(path).has_root();
    let anchor = surroundings.anchor.map(|anchor| literal(&anchor.to_string_lossy()));
    let anchored = |path: &str| match anchor.as_deref().filter(|anchor| *anchor != "." && is_relative(path)) {
        Some(anchor) => {
            Path::new(anchor).join(path).components().collect::<std::path::PathBuf>().to_string_lossy().into_owned()
        }
        None => path.to_owned(),
    };
    let is_path = command.contains('/') && is_relative(command);
    if anchor.is_none()
        && (is_path || [&cwd, &env_file].into_iter().flatten().any(|path| is_relative(path) && path != "."))
        && cwd.as_deref().is_none_or(is_relative)
    {
        return Err("has a path that is relative to whichever project is open; give a full one".to_owned());
    }
    let names_a_file = |arg: &String| {
        !arg.is_empty() && is_relative(arg) && surroundings.folder.is_some_and(|folder| folder.join(arg).exists())
    };
    let needs_folder = is_path || translator.is_anchored || args.iter().any(names_a_file);
    let cwd = cwd
        .filter(|cwd| anchor.is_some() || cwd != ".")
        .map(|cwd| anchored(&cwd))
        .or(anchor.clone().filter(|_| needs_folder));
    let command = match &cwd {
        Some(cwd) if is_path => {
            Path::new(cwd).join(command).components().collect::<std::path::PathBuf>().to_string_lossy().into_owned()
        }
        _ => command.clone(),
    };

    let mut fields = Object::from_iter([("command".to_owned(), command.into())]);
    fields.extend((!args.is_empty()).then(|| ("args".to_owned(), args.into())));
    fields.extend(
        [("env", env.into()), ("env_file", env_file.map(|file| anchored(&file)).into()), ("cwd", cwd.into())]
            .map(|(key, value)| (key.to_owned(), value)),
    );
    let passed = items_of(given.get(&["env_vars"]));
    extend_list(&mut fields, "pass_env", passed.filter_map(|item| scalar(item.get("name").unwrap_or(item))));
    Ok(fields)
}

fn remote(
    given: &Fields,
    url: &str,
    kind: &str,
    client: Client,
    translator: &mut Translator,
) -> Result<Object, String> {
    if url
        .split_once("://")
        .is_some_and(|(scheme, _)| !scheme.contains(['$', '{']) && !scheme.trim().to_lowercase().starts_with("http"))
    {
        return Err("is reached neither by a command nor over HTTP".to_owned());
    }
    let url = translator.text(url);
    let mut headers = given.map(&["headers", "http_headers"], |value| translator.text(value))?;
    headers.extend(given.map(&["env_http_headers"], |name| format!("${{{name}}}"))?);
    headers.extend(
        given
            .text(&["bearer_token_env_var"])
            .map(|name| ("Authorization".to_owned(), format!("Bearer ${{{name}}}").into())),
    );
    let transport = match kind {
        _ if given.text(&["httpUrl"]).is_some() => Some("http"),
        "http" | "streamablehttp" => Some("http"),
        "sse" => Some("sse"),
        _ => None,
    };
    let login = Fields(vec![given.get(&["oauthClient"]), given.get(&["oauth", "auth"])]);
    let mut oauth = Object::new();
    for (key, names) in [("client_id", ["clientId", "client_id"]), ("client_secret", ["clientSecret", "client_secret"])]
    {
        oauth.extend(login.text(&names).map(|text| (key.to_owned(), translator.text(text).into())));
    }
    let scopes = [texts(login.get(&["scopes", "scope"])), texts(given.get(&["scopes"]))].concat();
    extend_list(&mut oauth, "scopes", scopes.iter().flat_map(|scopes| scopes.split_whitespace()).map(str::to_owned));
    oauth.extend(
        login.get(&["callbackPort", "callback_port"]).as_u64().map(|port| ("callback_port".to_owned(), port.into())),
    );
    // Claude Code's callback is on `localhost`, and a registered client must be sent back to that very text.
    let of_claude_code = oauth
        .get("callback_port")
        .filter(|_| client == Client::ClaudeCode)
        .map(|port| format!("http://localhost:{port}/callback"));
    let redirect = login.text(&["redirectUri", "redirect_uri"]).map(str::to_owned).or(of_claude_code);
    oauth.extend(redirect.map(|redirect| ("redirect_uri".to_owned(), redirect.into())));
    let fields =
        [("url", url.into()), ("headers", headers.into()), ("transport", transport.into()), ("oauth", oauth.into())];
    Ok(fields.into_iter().map(|(key, value)| (key.to_owned(), value)).collect())
}

/// Copies the entry's tool filters and confirmations. Its automatic approvals are left out, since the user gave those
/// to the client and not to Skillway.
fn filters(given: &Fields, client: Client, fields: &mut Object) {
    // Gemini CLI lets `tool(arguments)` name a tool.
    let names = |list: &Value| {
        texts(list).iter().filter_map(|name| Some(name.split('(').next()?.to_owned())).collect::<Vec<_>>()
    };
    let allowed = given.get(&["enabled_tools", "includeTools", "available_tools"]);
    if !allowed.is_null() && (client != Client::Goose || !names(allowed).is_empty()) {
        fields.insert("allow".to_owned(), names(allowed).into());
    }
    for key in ["disabled_tools", "excludeTools", "disabledTools"] {
        extend_list(fields, "deny", names(given.get(&[key])));
    }
    let exposed = |is_hidden: bool| {
        let tools = members(given.get(&["toolExposure"]));
        tools.filter(|(_, exposure)| (**exposure == "hidden") == is_hidden).map(|(name, _)| name.clone()).collect()
    };
    let [shown, hidden]: [Vec<String>; 2] = [false, true].map(exposed);
    if given.get(&["exposure"]) == "hidden" {
        fields.insert("allow".to_owned(), shown.into());
    }
    extend_list(fields, "deny", hidden);
    let asked = members(given.get(&["tools"]))
        .filter(|(_, tool)| tool["approval_mode"] == "prompt")
        .map(|(name, _)| name.clone());
    extend_list(
        fields,
        "confirm",
        asked.chain((given.get(&["default_tools_approval_mode"]) == "prompt").then(|| "*".to_owned())),
    );
}

fn timeouts(given: &Fields, client: Client, fields: &mut Object) {
    let number = |value: &Value| scalar(value)?.trim().parse::<f64>().ok();
    let timeout = given.get(&["timeout"]);
    // If the client is unknown, a number below 1000 is taken as seconds and a larger one as milliseconds.
    let in_seconds = match client {
        Client::Zed | Client::Goose | Client::Cline | Client::Pi => true,
        Client::Gemini | Client::OpenCode => false,
        _ => number(timeout).is_some_and(|number| number < 1000.0),
    };
    let candidates = [
        ("start_timeout", given.get(&["startup_timeout_sec"]), true),
        ("start_timeout", given.get(&["startup_timeout_ms"]), false),
        ("start_timeout", &timeout["startup"], false),
        ("call_timeout", given.get(&["tool_timeout_sec"]), true),
        ("call_timeout", &timeout["execution"], false),
        ("call_timeout", timeout, in_seconds),
        // OpenCode has one limit for both.
        ("start_timeout", if client == Client::OpenCode { timeout } else { &Value::Null }, false),
    ];
    for (key, value, in_seconds) in candidates {
        if let Some(number) = number(value).filter(|number| (1e-3..1e12).contains(number)) {
            let seconds = if in_seconds { number } else { number / 1000.0 };
            fields.entry(key).or_insert(if seconds.fract() == 0.0 { json!(seconds as u64) } else { json!(seconds) });
        }
    }
}
