//! Which model is asked, where, and with which key.
//!
//! A `.env` file may have come with a cloned project. So it can give a key, but can never say
//! where one goes, and no variable is expanded in it.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{Result, bail};
use reqwest::Url;
use skillway::Environment;
use skillway::format::decode;
use skillway::internal::parse_env_file;
use skillway_config::Usage;
use skillway_config::document::read_bounded;

use crate::report::Reporter;

const MAX_FILE_BYTES: u64 = 1024 * 1024;
/// The start of each vendor's variables, and its endpoint.
const VENDORS: [(&str, &str); 2] =
    [("OPENROUTER", "https://openrouter.ai/api/v1"), ("OPENAI", "https://api.openai.com/v1")];
/// For an endpoint that is no vendor's, in order of precedence.
const PREFIXES: [&str; 3] = ["SKILLWAY", "OPENAI", "OPENROUTER"];

pub struct Endpoint {
    /// Without `/chat/completions`.
    pub base: Url,
    pub model: Option<String>,
    /// The name of its variable, and its value.
    pub key: Option<(String, String)>,
    /// Whether only the `.env` file names it, so that it gets no key.
    pub is_from_file: bool,
    /// Whether its address was given with `/responses` at the end.
    pub names_responses_api: bool,
}

/// Our variables in the file. Other lines are another program's, in whatever syntax.
fn read_file(file: &Path, reporter: &dyn Reporter) -> Result<HashMap<String, String>> {
    let bytes = if file.is_file() { read_bounded(file, MAX_FILE_BYTES)?.unwrap_or_default() } else { Vec::new() };
    let mut variables = HashMap::new();
    for (at, line) in decode(&bytes).map_err(|problem| problem.in_file(file))?.lines().enumerate() {
        let name =
            line.trim_start().trim_start_matches("export ").split('=').next().unwrap_or_default().trim().to_uppercase();
        let kind = PREFIXES.iter().find_map(|prefix| name.strip_prefix(prefix));
        if !matches!(kind, Some("_API_KEY" | "_MODEL" | "_BASE_URL")) {
            continue;
        }
        match Some(line).filter(|line| !line.contains('$')).and_then(|line| parse_env_file(line).0.pop()) {
            Some((_, value)) => _ = variables.insert(name, value),
            None => reporter.warn(&format!(
                "{}:{}: {name} is ignored; write it as NAME=value, without a `$`",
                file.display(),
                at + 1
            )),
        }
    }
    Ok(variables)
}

/// The root of the API, from any of the forms that people give.
fn base(text: &str) -> Result<Url> {
    let text = text.trim().trim_end_matches('/').trim_end_matches("/chat/completions").trim_end_matches("/responses");
    let Some(mut url) = Url::parse(text).ok().filter(|url| ["http", "https"].contains(&url.scheme())) else {
        bail!(Usage("the endpoint is not an address; give one such as http://127.0.0.1:8080/v1".to_owned()));
    };
    if url.path() == "/" {
        url.set_path("/v1");
    }
    Ok(url)
}

impl Endpoint {
    pub fn find(
        url: Option<&str>,
        model: Option<&str>,
        environment: &Environment,
        here: &Path,
        reporter: &dyn Reporter,
    ) -> Result<Self> {
        let file = read_file(&here.join(".env"), reporter)?;
        let given = |value: &str| Some(value.trim().to_owned()).filter(|value| !value.is_empty());
        let real = |name: &str| given(environment.get(name)?.to_str()?);
        let filed = |name: &str| given(file.get(name)?);
        let first = |prefixes: &[&str], kind: &str, look: &dyn Fn(&str) -> Option<String>| {
            prefixes.iter().map(|prefix| format!("{prefix}_{kind}")).find_map(|name| Some((name.clone(), look(&name)?)))
        };
        let anywhere = |prefixes: &[&str], kind| first(prefixes, kind, &|name| real(name).or_else(|| filed(name)));

        let named = url.map(str::to_owned).or_else(|| Some(first(&PREFIXES, "BASE_URL", &real)?.1));
        let with_key = |look: &dyn Fn(&str) -> Option<String>| {
            VENDORS
                .iter()
                .find(|(prefix, _)| look(&format!("{prefix}_API_KEY")).is_some())
                .map(|(_, url)| (*url).to_owned())
        };
        let chosen = named.clone().or_else(|| Some(first(&PREFIXES, "BASE_URL", &filed)?.1));
        let Some(chosen) = chosen.or_else(|| with_key(&real)).or_else(|| with_key(&filed)) else {
            bail!(Usage(
                "no model is set. Set OPENROUTER_API_KEY and OPENROUTER_MODEL, here or in a .env file; \
                 or name any OpenAI-compatible server with --base-url"
                    .to_owned()
            ));
        };
        let named_by = |prefix: &&str| {
            real(&format!("{prefix}_BASE_URL")).is_some_and(|own| base(&own).ok() == base(&chosen).ok())
        };
        // A vendor's key goes to another endpoint only if that vendor's own variable names it.
        let redirected = VENDORS.map(|(prefix, _)| prefix).into_iter().filter(named_by);
        let base = base(&chosen)?;
        let vendor = VENDORS.iter().find(|(_, url)| Url::parse(url).is_ok_and(|url| url.origin() == base.origin()));
        let (for_key, for_model) = match (vendor, &named) {
            (Some((prefix, _)), Some(_)) => (vec![*prefix, "SKILLWAY"], vec!["SKILLWAY", prefix]),
            (Some((prefix, _)), None) => (vec![*prefix], vec!["SKILLWAY", prefix]),
            (None, Some(_)) => (["SKILLWAY"].into_iter().chain(redirected).collect(), PREFIXES.into()),
            (None, None) => (Vec::new(), PREFIXES.into()),
        };
        let key = anywhere(&for_key, "API_KEY");
        let model = model.map(str::to_owned).or_else(|| Some(anywhere(&for_model, "MODEL")?.1));
        if let Some((name, _)) = key.as_ref().filter(|(_, key)| !key.bytes().all(|byte| byte.is_ascii_graphic())) {
            bail!(Usage(format!("{name} holds a space or another character that no key has; copy it anew")));
        } else if let (Some((prefix, _)), None) = (vendor, &model) {
            bail!(Usage(format!("no model is named; set {prefix}_MODEL, or give --model")));
        }
        Ok(Self {
            base,
            model,
            key,
            is_from_file: for_key.is_empty(),
            names_responses_api: chosen.trim().trim_end_matches('/').ends_with("/responses"),
        })
    }

    pub fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}/{path}", self.base.path().trim_end_matches('/')));
        url
    }

    /// Its scheme and host, which hold no secret.
    pub fn shown(&self) -> String {
        self.base.origin().ascii_serialization()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_goes_to_its_vendor_or_where_the_user_says_and_never_where_a_file_says() {
        let router = "https://openrouter.ai";
        let elsewhere = "http://other.example";
        let file = "\u{feff}# Mine\r\nexport openrouter_api_key = 'filed' # x\r\nOPENROUTER_MODEL=m\r\nnot ours\r\n";
        let real: &[(&str, &str)] = &[("OPENAI_API_KEY", "real"), ("SKILLWAY_MODEL", "m")];
        let cases = [
            (None, &[][..], file.to_owned(), router, Some("filed")),
            (None, real, file.to_owned(), "https://api.openai.com", Some("real")),
            (Some(elsewhere), real, "SKILLWAY_API_KEY=own".to_owned(), elsewhere, Some("own")),
            (Some(elsewhere), real, file.to_owned(), elsewhere, None),
            (None, &[("SKILLWAY_BASE_URL", elsewhere), real[0]], file.to_owned(), elsewhere, None),
            (None, &[("OPENAI_BASE_URL", elsewhere)], file.to_owned(), elsewhere, None),
            (None, &[("OPENAI_BASE_URL", elsewhere), real[0]], file.to_owned(), elsewhere, Some("real")),
            (None, &[("OPENROUTER_BASE_URL", elsewhere), real[0]], file.to_owned(), elsewhere, Some("filed")),
            (Some(elsewhere), &[("OPENAI_BASE_URL", "http://proxy.example"), real[0]], String::new(), elsewhere, None),
            (None, &[("OPENAI_BASE_URL", elsewhere)], "SKILLWAY_API_KEY=own".to_owned(), elsewhere, Some("own")),
            (Some("https://openrouter.ai/api/v1/"), real, String::new(), router, None),
            (None, real, format!("{file}OPENAI_BASE_URL={elsewhere}\nSKILLWAY_API_KEY=own"), elsewhere, None),
            (
                None,
                real,
                "OPENAI_BASE_URL=https://api.openai.com@other.example".to_owned(),
                "https://other.example",
                None,
            ),
            (None, real, "OPENAI_BASE_URL=http://api.openai.com".to_owned(), "http://api.openai.com", None),
            (None, &[], format!("{file}SKILLWAY_BASE_URL={elsewhere}/${{PATH}}"), router, Some("filed")),
        ];
        let folder = tempfile::tempdir().unwrap();
        for (flag, variables, text, origin, key) in cases {
            std::fs::write(folder.path().join(".env"), &text).unwrap();
            let found =
                Endpoint::find(flag, None, &variables.iter().copied().collect(), folder.path(), &crate::report::Log)
                    .unwrap();
            assert_eq!((&*found.shown(), found.key.as_ref().map(|(_, key)| &**key)), (origin, key), "{text}");
        }
    }
}
