//! Keeping the secrets that we gave a server out of what we keep of its words.

use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::secrets::{find_in, is_made_of_words, is_secret};

/// Bytes from which a value that is called a secret is no longer mistaken for a setting, such as a project's key.
const CERTAIN_LENGTH: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Secrets {
    all: Vec<String>,
    /// The values that are certainly secrets. A schema rule that contains one of them is dropped.
    certain: Vec<String>,
}

impl Secrets {
    /// Takes note of a value that goes to the server. It counts as secret unless it plainly
    /// is not: masking `Europe/Paris` or a folder would garble the server's words.
    pub fn note(&mut self, name: &str, value: &str) {
        let is_plain = is_made_of_words(value) || std::path::Path::new(value).is_absolute();
        if !is_plain && value.len() >= 8 {
            self.add(value);
        }
        self.note_if_named(name, value);
    }

    /// Takes note of a value only as far as its name or its form says that it is a secret.
    pub fn note_if_named(&mut self, name: &str, value: &str) {
        for part in find_in(value).into_iter().map(|range| &value[range]) {
            self.add_named(part);
            self.add_named(&percent_decode_str(part).decode_utf8_lossy());
        }
        if is_secret(name, value) {
            self.add_named(value);
            // The token after any scheme, such as `Bearer`.
            let token = value.split_once(' ').map(|(_, token)| token.trim());
            token.into_iter().filter(|token| token.len() >= 6).for_each(|token| self.add_named(token));
        }
    }

    fn add_named(&mut self, value: &str) {
        self.add(value);
        self.certain.extend((value.len() >= CERTAIN_LENGTH).then(|| value.to_owned()));
    }

    fn add(&mut self, value: &str) {
        // A server's log may show it as a JSON string.
        let quoted = Value::from(value).to_string();
        self.all.extend([value, &quoted[1..quoted.len() - 1]].map(str::to_owned));
        // The longest first, so that no part of one is left when another lies within it.
        self.all.sort_by(|a, b| b.len().cmp(&a.len()).then_with(|| a.cmp(b)));
        self.all.dedup();
    }

    /// Every spelling that is masked, the longest first.
    pub fn values(&self) -> &[String] {
        &self.all
    }

    pub fn mask(&self, text: &str) -> String {
        self.all.iter().fold(text.to_owned(), |text, secret| text.replace(secret, "[secret]"))
    }

    fn is_certainly_in(&self, value: &Value) -> bool {
        match value {
            Value::String(text) => self.certain.iter().any(|secret| text.contains(secret)),
            Value::Array(items) => items.iter().any(|item| self.is_certainly_in(item)),
            Value::Object(fields) => fields.values().any(|field| self.is_certainly_in(field)),
            _ => false,
        }
    }

    /// Masks the prose in a tool's definition, of which `value` is the part under `key`. A masked name or rule
    /// would refuse every call, so names stay, and a rule that spells out a secret is left to the server.
    pub fn mask_prose(&self, value: &mut Value, key: &str) {
        let is_prose = ["description", "title", "default", "examples", "src", "_meta"].contains(&key);
        match value {
            Value::String(text) if is_prose => *text = self.mask(text),
            Value::Array(items) => items.iter_mut().for_each(|item| self.mask_prose(item, key)),
            Value::Object(fields) => {
                // A parameter may be called `description` too.
                let holds_names = ["properties", "$defs", "definitions"].contains(&key);
                let is_rule = |inner: &str| !holds_names && ["const", "enum", "pattern"].contains(&inner);
                fields.retain(|inner, value| !(is_rule(inner) && self.is_certainly_in(value)));
                for (inner, value) in fields {
                    self.mask_prose(
                        value,
                        if is_prose {
                            key
                        } else if holds_names {
                            ""
                        } else {
                            inner
                        },
                    );
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn secrets_are_masked_and_settings_are_not() {
        let mut secrets = Secrets::default();
        let settings =
            [("TZ", "Europe/Paris"), ("GIT_AUTHOR_NAME", "Test Runner"), ("API", "https://api.example.com/v1")];
        let others = [("DB", "mysql://root:p@ss/w0rd@db"), ("OPTIONS", r#"{"apiKey":"sesame"}"#), ("X", "a1b2c3d4e5")];
        settings.iter().chain(&others).for_each(|(name, value)| secrets.note(name, value));
        for (_, value) in settings {
            assert_eq!(secrets.mask(value), value);
        }
        assert_eq!(secrets.mask("p@ss/w0rd sesame a1b2c3d4e5"), "[secret] [secret] [secret]");
    }

    #[test]
    fn a_rule_goes_only_if_it_spells_out_what_is_certainly_a_secret() {
        let token = "Tok-0123456789abcdef";
        let region = "europe-west-region-1";
        let mut secrets = Secrets::default();
        [("API_TOKEN", token), ("REGION", region), ("PROJECT_KEY", "DOCS")]
            .iter()
            .for_each(|(name, value)| secrets.note(name, value));
        let mut schema = json!({"properties": {
            "const": {"type": "string", "const": token, "description": token},
            "auth": {"enum": [{"header": format!("Bearer {token}")}], "pattern": format!("^{token}$")},
            "place": {"enum": [region, "DOCS"]},
        }});
        secrets.mask_prose(&mut schema, "");
        let kept = json!({
            "const": {"type": "string", "description": "[secret]"}, "auth": {}, "place": {"enum": [region, "DOCS"]},
        });
        assert_eq!(schema["properties"], kept);
    }
}
