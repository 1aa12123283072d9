//! Saying what a server can do, from its tools. Few servers describe themselves.
//!
//! A catalog may show only the first hundred characters, so the subjects come first.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use rmcp::model::Tool;

use super::tool::prose;
use crate::shorten;
use crate::text::first_sentence;
use crate::text::terms::{Analyser, camel_case_parts, is_stop_word, words};

/// Up to this many tools are described by their own sentences.
const FEW: usize = 3;
const MAX_TOPICS: usize = 24;

/// Verbs that say nothing about the subject, with the plain word for each.
const VERBS: [(&str, &str); 18] = [
    ("get", "read"),
    ("read", "read"),
    ("retrieve", "read"),
    ("open", "read"),
    ("list", "list"),
    ("search", "search"),
    ("query", "search"),
    ("create", "create"),
    ("add", "create"),
    ("post", "create"),
    ("update", "update"),
    ("patch", "update"),
    ("set", "update"),
    ("edit", "update"),
    ("write", "write"),
    ("move", "move"),
    ("delete", "delete"),
    ("remove", "delete"),
];

/// The description of the server `name`, from what it says `about` itself, its `instructions`
/// and its tools.
pub(crate) fn describe(name: &str, about: Option<&str>, instructions: Option<&str>, tools: &[&Tool]) -> String {
    // Instructions may open with an order or a heading, but often with what the server is for.
    let introduces = |sentence: &&str| {
        let lower = sentence.to_lowercase();
        sentence.starts_with(char::is_alphabetic)
            && ["provides", "this server", "lets you", "allows you"].iter().any(|cue| lower.contains(cue))
    };
    let about =
        about.filter(|about| !about.trim().is_empty()).or_else(|| instructions.map(first_sentence).filter(introduces));
    let about = about.map(|about| shorten(about, 400));
    let abilities = match tools.len() {
        0 => return about.unwrap_or_else(|| format!("The MCP server {name}, which offers no tools.")),
        1..=FEW => tools.iter().map(|tool| own_sentence(tool)).join(" "),
        _ => overview(tools),
    };
    shorten(&format!("{} {abilities}", about.as_deref().map(stopped).unwrap_or_default()), 1000)
}

fn stopped(sentence: &str) -> String {
    if sentence.ends_with(['.', '!', '?', '。', '…']) { sentence.to_owned() } else { format!("{sentence}.") }
}

fn own_sentence(tool: &Tool) -> String {
    let sentence = shorten(first_sentence(prose(tool)), 200);
    stopped(&if sentence.is_empty() { format!("Tool {}", shorten(&tool.name, 100)) } else { sentence })
}

/// "Browser: click, type, navigate", or "Issues, pull requests, files (read, create, update)".
fn overview(tools: &[&Tool]) -> String {
    let mut names: Vec<Vec<String>> = tools
        .iter()
        .map(|tool| words(&tool.name).flat_map(camel_case_parts).take(8).map(str::to_lowercase).collect())
        .collect();
    let first = names[0].first().cloned().filter(|word| VERBS.iter().all(|(verb, _)| verb != word));
    let prefix = first.filter(|word| names.iter().all(|name| name.len() > 1 && name[0] == *word));
    if prefix.is_some() {
        names.iter_mut().for_each(|name| drop(name.remove(0)));
    }

    let mut verbs: Vec<&str> = Vec::new();
    for name in &mut names {
        while let Some(at) =
            name.iter().position(|word| VERBS.iter().any(|(verb, _)| verb == word)).filter(|_| name.len() > 1)
        {
            let word = name.remove(at);
            verbs.extend(VERBS.iter().find(|(verb, _)| *verb == word).map(|(_, plain)| *plain));
        }
        name.retain(|word| !is_stop_word(word));
    }
    let mut actions: Vec<&str> = VERBS.iter().map(|(_, plain)| *plain).filter(|plain| verbs.contains(plain)).collect();
    actions.dedup();

    let subject = common_phrase(tools).or(prefix.filter(|word| word != "api")).or_else(|| product(tools));
    let mut text = subject.map(|subject| format!("{subject}: ")).unwrap_or_default() + &topics(&names).join(", ");
    if actions.len() > 2 {
        text.push_str(&format!(" ({})", actions.join(", ")));
    }
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    format!("{text}. {} tools.", tools.len())
}

/// What the tools act on, the most tools' first. `issue_comment` counts for `issue`.
fn topics(names: &[Vec<String>]) -> Vec<String> {
    let mut analyser = Analyser::default();
    let stemmed: Vec<Vec<_>> = names.iter().map(|name| name.iter().map(|word| analyser.stem(word)).collect()).collect();
    let whole: HashSet<&[_]> = stemmed.iter().map(Vec::as_slice).collect();
    // For each topic: its tools, its first place, and its words.
    let mut found: HashMap<&[_], (usize, usize, &[String])> = HashMap::new();
    for (place, (stems, name)) in stemmed.iter().zip(names).enumerate() {
        let spans =
            (1..=stems.len()).flat_map(|length| (0..=stems.len() - length).map(move |start| start..start + length));
        let Some(span) = spans.into_iter().find(|span| whole.contains(&stems[span.clone()])) else { continue };
        let topic = found.entry(&stems[span.clone()]).or_insert((0, place, &name[span.clone()]));
        topic.0 += 1;
        // The plural reads better, and is the longer spelling.
        if name[span.clone()].concat().len() > topic.2.concat().len() && name[span.end - 1].ends_with('s') {
            topic.2 = &name[span];
        }
    }
    let topics: Vec<_> = found
        .into_values()
        .sorted_by_key(|(tools, place, words)| (std::cmp::Reverse(*tools), words.len(), *place))
        .collect();
    topics.iter().take(MAX_TOPICS).map(|(_, _, words)| words.join(" ")).collect()
}

/// Two words that most of the tools' summaries share, such as "knowledge graph".
fn common_phrase(tools: &[&Tool]) -> Option<String> {
    commonest(tools, 2, |tool| {
        let words: Vec<&str> = words(first_sentence(prose(tool))).skip(1).take(40).collect();
        let pairs = words.windows(2).filter(|pair| pair.iter().all(|word| !is_stop_word(&word.to_lowercase())));
        pairs.map(|pair| pair.join(" ")).collect()
    })
}

/// A proper name that many tools mention, such as "GitHub". The user may have called its server `gh`.
fn product(tools: &[&Tool]) -> Option<String> {
    commonest(tools, 3, |tool| {
        let words: Vec<&str> = tool.description.as_deref().unwrap_or_default().split(' ').take(200).collect();
        let is_name = |word: &str| {
            word.starts_with(char::is_uppercase)
                && word.contains(char::is_lowercase)
                && word.chars().all(char::is_alphanumeric)
        };
        let pairs = words.windows(2);
        let named = pairs.filter_map(|pair| {
            if pair[1] == "|" { Some(pair[0]) } else { pair[0].ends_with(char::is_lowercase).then_some(pair[1]) }
        });
        named.filter(|word| is_name(word)).map(str::to_owned).collect()
    })
}

/// The phrase that most tools have, if more than one in every `share` has it.
fn commonest(tools: &[&Tool], share: usize, phrases: impl Fn(&Tool) -> HashSet<String>) -> Option<String> {
    let mut counts: HashMap<String, usize> = HashMap::new();
    tools.iter().flat_map(|tool| phrases(tool)).for_each(|phrase| *counts.entry(phrase).or_default() += 1);
    let common = counts.into_iter().filter(|(_, count)| count * share > tools.len());
    common.max_by(|a, b| a.1.cmp(&b.1).then_with(|| b.0.cmp(&a.0))).map(|(phrase, _)| phrase)
}
