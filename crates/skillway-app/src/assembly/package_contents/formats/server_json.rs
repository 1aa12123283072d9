//! The MCP Registry's `server.json`: the ways in which one server can be run or reached.

use anyhow::{Context, Result, bail};
use serde_json::{Value, json};
use skillway::format::slug;
use skillway_config::clients::literal;
use skillway_config::document::{Object, as_object, items_of, members};
use skillway_config::secrets::variable_name;

use super::{Contents, Input, text_at};

/// The bundle that a `server.json` points to.
pub struct BundleLink {
    pub url: String,
    pub sha256: String,
}

/// Takes the first of its packages that we can run, or else its first remote. If that is a bundle, it has still to be read.
pub fn read(file: &Value, contents: &mut Contents) -> Result<Option<BundleLink>> {
    let full_name = text_at(file, "name").context("this is not a valid `server.json`, since it has no `name`")?;
    // Many are called `com.example/mcp`.
    let telling = full_name.rsplit(['/', '.']).find(|part| !["mcp", "server", "mcp-server"].contains(part));
    let name = slug(telling.unwrap_or(&full_name)).context("its `name` has no letters or digits")?;
    contents.name = Some(name.clone());
    contents.version = text_at(file, "version");
    let mut reasons = Vec::new();
    for way in items_of(&file["packages"]).chain(items_of(&file["remotes"])) {
        contents.inputs.clear();
        let mut reader = Reader { server: &name, contents };
        let entry = match way["registryType"].as_str() {
            Some("mcpb") => match text_at(way, "identifier").zip(text_at(way, "fileSha256")) {
                Some((url, sha256)) => return Ok(Some(BundleLink { url, sha256: sha256.to_lowercase() })),
                None => Err(anyhow::anyhow!("its bundle has no `fileSha256`")),
            },
            Some(kind) => reader.package(kind, way),
            None => reader.remote(way),
        };
        let Ok(mut entry) = entry.map_err(|error| reasons.push(error.to_string())) else { continue };
        entry.retain(|_, value| !value.is_null() && *value != json!([]) && *value != json!({}));
        contents.servers.insert(name, entry);
        return Ok(None);
    }
    if reasons.is_empty() {
        bail!("`{full_name}` has neither `packages` nor `remotes`");
    }
    bail!("`{full_name}` cannot be used: {}", reasons.join("; "))
}

struct Reader<'a> {
    server: &'a str,
    contents: &'a mut Contents,
}

impl Reader<'_> {
    fn remote(&mut self, remote: &Value) -> Result<Object> {
        let url = text_at(remote, "url").context("a remote has no `url`")?;
        let url = self.with_variables(&url, remote, true).unwrap_or_default();
        let mut headers = Object::new();
        for header in items_of(&remote["headers"]) {
            let Some(name) = text_at(header, "name") else { continue };
            headers.extend(self.value(&name, None, header).map(|values| (name, values.join(",").into())));
        }
        let transport = (remote["type"] == "sse").then_some("sse");
        Ok(as_object(&mut json!({"url": url, "headers": headers, "transport": transport})).clone())
    }

    fn package(&mut self, kind: &str, package: &Value) -> Result<Object> {
        let identifier = text_at(package, "identifier")
            .filter(|name| !name.starts_with('-'))
            .context("a package has no `identifier`")?;
        if package["transport"]["type"].as_str().is_some_and(|transport| transport != "stdio") {
            bail!("its {kind} package listens on a port, and Skillway starts only servers that use stdio");
        } else if !package["fileSha256"].is_null() {
            bail!("its {kind} package states a hash, which Skillway can check only for a bundle");
        }
        let mut env = Object::new();
        let mut passed = Vec::new();
        for variable in items_of(&package["environmentVariables"]) {
            let name =
                text_at(variable, "name").filter(|name| name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_'));
            let name = name.context(
                "one of its `environmentVariables` has a name with other characters than letters, digits and `_`",
            )?;
            match self.value(&name, Some(&name), variable) {
                Some(values) => _ = env.insert(name, values.join(",").into()),
                None => passed.push(name),
            }
        }
        let version = text_at(package, "version");
        let exact = |separator: &str| {
            literal(&version.as_ref().map_or(identifier.clone(), |version| format!("{identifier}{separator}{version}")))
        };
        // The public index of each kind is left to the user's own settings, which may name a mirror of it.
        let is_public = |url: &String| {
            ["npmjs", "pypi", "nuget"].iter().any(|name| url.trim_end_matches('/').ends_with(&format!("{name}.org")))
        };
        let index = text_at(package, "registryBaseUrl").filter(|url| !is_public(url)).map(|url| literal(&url));
        let from = |flag: &str| index.iter().map(|url| format!("{flag}={url}")).collect::<Vec<_>>();
        let words = |words: &[&str]| words.iter().map(|word| (*word).to_owned()).collect::<Vec<_>>();
        let (command, before, subject) = match kind {
            "npm" => ("npx", [words(&["-y"]), from("--registry")].concat(), vec![exact("@")]),
            "pypi" => ("uvx", from("--default-index"), vec![exact("==")]),
            "nuget" => ("dnx", from("--source"), vec![exact("@"), "--yes".to_owned(), "--".to_owned()]),
            "oci" => {
                let variables = env.keys().chain(&passed).flat_map(|name| ["-e", name]);
                let has_tag = identifier.rsplit('/').next().is_some_and(|last| last.contains([':', '@']));
                let image = if has_tag { literal(&identifier) } else { exact(":") };
                ("docker", words(&["run", "-i", "--rm"].into_iter().chain(variables).collect::<Vec<_>>()), vec![image])
            }
            _ => bail!("Skillway cannot run a package of the kind `{kind}`"),
        };
        let mut runtime = self.arguments(&package["runtimeArguments"]);
        runtime.retain(|word| !(["run", "-y", "-i", "--rm"].contains(&word.as_str()) && before.contains(word)));
        let args = [before, runtime, subject, self.arguments(&package["packageArguments"])].concat();
        Ok(as_object(&mut json!({"command": command, "args": args, "env": env, "pass_env": passed})).clone())
    }

    fn arguments(&mut self, arguments: &Value) -> Vec<String> {
        let mut words = Vec::new();
        for (position, argument) in items_of(arguments).enumerate() {
            let flag = text_at(argument, "name").filter(|_| argument["type"] == "named");
            let key = flag
                .clone()
                .or_else(|| text_at(argument, "valueHint"))
                .unwrap_or_else(|| format!("argument {}", position + 1));
            let flag = flag.map(|flag| literal(&flag));
            // A flag that says nothing about a value is a switch.
            let is_switch = ["value", "default", "valueHint", "choices", "format", "isRequired", "description"]
                .iter()
                .all(|key| argument[key].is_null());
            if is_switch && flag.is_some() {
                words.extend(flag);
                continue;
            }
            for value in self.value(&key, None, argument).unwrap_or_default() {
                words.extend(flag.clone().into_iter().chain([value]));
            }
        }
        words
    }

    /// The value of an input, or `None` for an optional one that has none. `variable` is its own name, if it is a variable.
    fn value(&mut self, key: &str, variable: Option<&str>, input: &Value) -> Option<Vec<String>> {
        if let Some(text) = text_at(input, "value") {
            let is_secret = input["isSecret"] == true;
            return self
                .with_variables(
                    &text,
                    &json!({"variables": input["variables"], "isSecret": is_secret}),
                    input["isRequired"] == true,
                )
                .map(|text| vec![text]);
        }
        let own = Input {
            description: text_at(input, "description").unwrap_or_default(),
            is_secret: input["isSecret"] == true,
            is_required: input["isRequired"] == true,
            default: text_at(input, "default").map(|default| vec![literal(&default)]),
        };
        let variable = variable.map_or_else(|| variable_name(&format!("{} {key}", self.server)), str::to_owned);
        self.contents.value_of(key, &variable, own)
    }

    /// `text` with each `{name}` among the `variables` of `holder` filled in; `None` if it is optional and one has no value.
    /// In a secret, a `{name}` is a variable even if it is not declared.
    fn with_variables(&mut self, text: &str, holder: &Value, is_required: bool) -> Option<String> {
        let mut filled = String::new();
        let mut rest = text;
        while let Some((before, name, after)) = rest
            .split_once('{')
            .and_then(|(before, rest)| rest.split_once('}').map(|(name, after)| (before, name, after)))
        {
            filled.push_str(&literal(before));
            let declared = members(&holder["variables"]).find(|(own, _)| *own == name).map(|(_, input)| input.clone());
            match declared.or_else(|| (holder["isSecret"] == true).then(|| json!({}))) {
                Some(mut input) => {
                    let input = as_object(&mut input);
                    input.shift_remove("value");
                    for (key, is_so) in [("isRequired", is_required), ("isSecret", holder["isSecret"] == true)] {
                        input.extend(is_so.then(|| (key.to_owned(), true.into())));
                    }
                    let value = self.value(name, None, &input.clone().into())?.join(",");
                    filled.truncate(filled.trim_end_matches('$').len());
                    filled.push_str(&value);
                }
                None if filled.ends_with('$') => filled.push_str(&format!("${{{}}}", literal(name))),
                None => filled.push_str(&format!("{{{}}}", literal(name))),
            }
            rest = after;
        }
        Some(filled + &literal(rest))
    }
}
