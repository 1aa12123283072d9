//! The catalog that a model always sees: descriptions while they fit, then names, then counts.

use std::sync::Arc;

use itertools::Itertools;
use skillway_format::estimate_tokens;

use crate::text::{count, is_longer};
use crate::{Catalog, Entry, shorten};

/// Characters of each description, the most generous first.
const LENGTHS: [usize; 11] = [1024, 600, 400, 300, 240, 200, 160, 130, 100, 80, 60];

/// The most detailed overview that fits both limits, leaving out the skills that are `known` already. Also returns
/// whether it describes every skill.
pub(super) fn of(catalog: &Catalog, known: &[String], tokens: usize, chars: usize) -> (String, bool) {
    // The text is sent as a JSON string, so its escapes count too.
    let fits = |text: &String| {
        !is_longer(text, chars) && estimate_tokens(&serde_json::Value::from(text.as_str()).to_string()) <= tokens
    };
    let known: std::collections::HashSet<&str> = known.iter().map(String::as_str).collect();
    let is_news = |entry: &&Arc<Entry>| !entry.names().any(|name| known.contains(name));
    let (servers, skills): (Vec<&Arc<Entry>>, Vec<&Arc<Entry>>) =
        catalog.for_model().filter(is_news).partition(|entry| entry.is_callable());
    let all = [&servers[..], &skills[..]].concat();

    // No name takes less than a token, so a long list need not be written to be ruled out.
    if all.len() <= tokens {
        if let Some(text) = LENGTHS.iter().map(|length| described(&all, *length)).find(fits) {
            return (text, true);
        }
        let only_servers = LENGTHS.iter().filter(|_| !servers.is_empty() && !skills.is_empty());
        let only_servers =
            only_servers.map(|length| format!("{}\nMore skills: {}", described(&servers, *length), names(&skills)));
        if let Some(text) = only_servers.chain([names(&all)]).find(fits) {
            return (text, false);
        }
    }
    // Servers come first, as nothing else tells the model that they exist.
    let partly = |shown: usize| {
        let tools: usize = all.iter().map(|entry| entry.tools().len()).sum();
        let tools = if tools == 0 { String::new() } else { format!(" with {}", count(tools, "tool")) };
        format!(
            "{}{tools}, too many to list: find them with search_skills. Among them: {}",
            count(all.len(), "skill"),
            names(&all[..shown])
        )
    };
    let sizes: Vec<usize> = (1..=all.len().min(tokens)).collect();
    let most = sizes.partition_point(|shown| fits(&partly(*shown)));
    (partly(most), false)
}

fn label(entry: &Entry) -> String {
    if entry.name().contains(entry.provider_name()) {
        entry.name().to_owned() + &entry.origin_mark()
    } else {
        format!("{} ({})", entry.name(), entry.provider_name())
    }
}

fn described(entries: &[&Arc<Entry>], length: usize) -> String {
    entries.iter().map(|entry| format!("- {}: {}", label(entry), shorten(entry.description(), length))).join("\n")
}

fn names(entries: &[&Arc<Entry>]) -> String {
    entries.iter().map(|entry| label(entry)).join(", ")
}
