//! A skill's items: the prompts, resources and resource templates that MCP has beside tools.

use async_trait::async_trait;
use itertools::Itertools;
use percent_encoding::{CONTROLS, utf8_percent_encode};
use rmcp::model::{
    CompleteRequestParams, CompletionInfo, GetPromptResult, JsonObject, Prompt, Resource, ResourceContents,
    ResourceTemplate,
};
use serde::{Deserialize, Serialize};

use crate::{Error, Requester, Skill};

/// How the address of a prompt begins, where it is read like a file.
pub(crate) const PROMPT_SCHEME: &str = "prompt:";

/// The part of a [`Skill`](crate::Skill) that gives its prompts and resources.
#[async_trait]
pub trait ItemProvider: Send + Sync {
    /// Which there are.
    fn lists(&self) -> &ItemLists;

    /// The prompt that `request` names, filled with its arguments.
    async fn get_prompt(&self, request: ItemRequest) -> Result<GetPromptResult, Error>;

    /// The resource at the address of `request`.
    async fn read_resource(&self, request: ItemRequest) -> Result<Vec<ResourceContents>, Error>;

    /// Values for an argument of one of the prompts or templates.
    async fn complete(&self, request: CompleteRequestParams) -> Result<CompletionInfo, Error>;

    /// Follows the resource at `uri`, until the stream is dropped.
    async fn subscribe(&self, uri: &str) -> Result<Updates, Error>;
}

/// The URI of a resource, each time that it or a part of it has changed.
pub type Updates = futures::stream::BoxStream<'static, String>;

/// A request for a prompt or a resource.
#[derive(Clone, Default, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemRequest {
    /// The prompt's name, or the resource's URI.
    pub address: String,
    /// A prompt's arguments, or the values of a template's variables.
    pub arguments: JsonObject,
    /// Who it comes from.
    pub requester: Requester,
}

impl ItemRequest {
    /// A request for the prompt or the resource at `address`.
    pub fn new(address: impl Into<String>, arguments: JsonObject) -> Self {
        Self { address: address.into(), arguments, ..Self::default() }
    }
}

/// A skill's prompts, resources and resource templates.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ItemLists {
    /// What [`ItemProvider::get_prompt`](crate::ItemProvider::get_prompt) gives.
    pub prompts: Vec<Prompt>,
    /// What [`ItemProvider::read_resource`](crate::ItemProvider::read_resource) is known to give.
    pub resources: Vec<Resource>,
    /// The patterns of further URIs that it gives.
    pub templates: Vec<ResourceTemplate>,
    /// The addresses that belong to published skills, of which a model is not told.
    #[serde(default)]
    pub(crate) of_skills: std::collections::BTreeSet<String>,
}

impl ItemLists {
    /// The lists of `skill`, which are empty if it has no items.
    #[doc(hidden)]
    pub fn of(skill: &dyn Skill) -> &Self {
        skill.items().map_or(Self::none(), ItemProvider::lists)
    }

    pub(crate) fn none() -> &'static Self {
        static NONE: std::sync::LazyLock<ItemLists> = std::sync::LazyLock::new(ItemLists::default);
        &NONE
    }

    /// The address and the description of each item, as a model is told of it.
    pub(crate) fn references(&self) -> impl Iterator<Item = (String, &str)> {
        fn about<'a>(description: &'a Option<String>, title: &'a Option<String>, name: &'a str) -> &'a str {
            description.as_deref().or(title.as_deref()).unwrap_or(name)
        }
        let prompts = self.prompts.iter().map(|it| (prompt_address(it), about(&it.description, &it.title, &it.name)));
        let templates =
            self.templates.iter().map(|it| (it.uri_template.clone(), about(&it.description, &it.title, &it.name)));
        let resources = self.resources.iter().map(|it| (it.uri.clone(), about(&it.description, &it.title, &it.name)));
        prompts.chain(templates).chain(resources).filter(|(address, _)| !self.of_skills.contains(address))
    }
}

/// `prompt:review?file={file}&tone={tone?}`
fn prompt_address(prompt: &Prompt) -> String {
    let encode =
        |name: &str| utf8_percent_encode(name, &const { CONTROLS.add(b'?').add(b'&').add(b'=').add(b'%') }).to_string();
    let mut arguments = prompt.arguments.iter().flatten().map(|argument| {
        let name = encode(&argument.name);
        format!("{name}={{{name}{}}}", if argument.required == Some(true) { "" } else { "?" })
    });
    let query = arguments.join("&");
    format!("{PROMPT_SCHEME}{}{}{query}", encode(&prompt.name), if query.is_empty() { "" } else { "?" })
}

/// The value of each `{variable}` of `template` in `uri`, still percent-encoded, if `uri` fits it.
/// A value ends where the text after its variable first occurs; the last takes what it can.
pub(crate) fn match_template<'t, 'u>(template: &'t str, uri: &'u str) -> Option<Vec<(&'t str, &'u str)>> {
    let mut parts = template.split('{').peekable();
    let mut rest = uri.strip_prefix(parts.next()?)?;
    let mut values = Vec::new();
    while let Some(part) = parts.next() {
        let (variable, literal) = part.split_once('}')?;
        let (value, after) =
            if parts.peek().is_some() { rest.split_once(literal)? } else { (rest.strip_suffix(literal)?, "") };
        let names = variable.trim_matches(['+', '#', '.', '/', ';', '?', '&', '*']);
        // RFC 6570: an operator stands before its value, and three of them name each value.
        match variable.chars().next() {
            Some(';' | '?' | '&') => {
                let pairs = value.split([';', '?', '&']).filter_map(|pair| pair.split_once('='));
                let known = |(name, value)| Some((names.split(',').find(|own| *own == name)?, value));
                values.extend(pairs.filter_map(known));
            }
            Some(operator @ ('#' | '.' | '/')) => values.push((names, value.strip_prefix(operator).unwrap_or(value))),
            _ => values.push((names, value)),
        }
        rest = after;
    }
    rest.is_empty().then_some(values)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn an_operator_is_no_part_of_a_value() {
        let values = match_template("db://t{/row}.csv{?limit,order}", "db://t/7.csv?order=up&limit=5");
        assert_eq!(values, Some(vec![("row", "7"), ("order", "up"), ("limit", "5")]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_filled_template_gives_its_values_back(id in "[a-zé{]{1,4}", path in "[a-z/.]{0,8}") {
            let uri = format!("db://{id}/x/{path}.md");
            prop_assert_eq!(match_template("db://{id}/x/{+path}.md", &uri), Some(vec![("id", &*id), ("path", &*path)]));
            prop_assert_eq!(match_template("db://{id}/y", &uri), None);
        }
    }
}
