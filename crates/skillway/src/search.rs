//! Keyword search over skills and tools: BM25 with weighted fields.

pub(crate) mod terms;

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use rmcp::model::Tool;
use serde_json::Value;

use crate::Entry;
use crate::render::schema::parameters;
use crate::text::{first_sentence, prefix};
use terms::Analyser;

/// How fast repeats of a word stop counting, and how much a long field is discounted.
const K1: f32 = 1.5;
const B: f32 = 0.6;

/// What a word counts for in a document's name, its skill's name, its first sentence, the
/// rest of its description, and its parameters.
const WEIGHTS: [f32; FIELDS] = [3.0, 1.0, 1.5, 0.7, 0.4];
const FIELDS: usize = 5;

/// The gain for a query that names the document's skill.
const NAMED_SKILL: f32 = 1.5;
/// Only so much of a description or a query is read.
const MAX_TEXT_CHARS: usize = 2000;

/// A skill or a tool that matches a query.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Hit {
    /// The skill, or the tool's skill.
    pub entry: Arc<Entry>,
    /// Higher is better. Scores compare within one search only.
    pub score: f32,
    tool: Option<usize>,
}

impl Hit {
    /// The tool, or `None` where the hit is the skill itself.
    pub fn tool(&self) -> Option<&Tool> {
        self.entry.tools().get(self.tool?)
    }

    fn name(&self) -> &str {
        self.tool().map_or(self.entry.name(), |tool| &tool.name)
    }

    fn is_called(&self, query: &str) -> bool {
        match self.tool() {
            None => self.entry.names().any(|name| name.eq_ignore_ascii_case(query)),
            Some(tool) => tool.name.eq_ignore_ascii_case(self.entry.unqualified(query).unwrap_or(query)),
        }
    }

    fn fields(&self) -> [String; FIELDS] {
        let skill = self.entry.names().collect::<Vec<_>>().join(" ");
        let description =
            self.tool().map_or(self.entry.description(), |tool| tool.description.as_deref().unwrap_or_default());
        let description = prefix(description.trim(), MAX_TEXT_CHARS);
        let (first, rest) = description.split_at(first_sentence(description).len());
        let Some(tool) = self.tool() else {
            let tags = self.entry.manifest().frontmatter().fields().get("tags").map(Value::to_string);
            return [skill, String::new(), first.to_owned(), rest.to_owned(), tags.unwrap_or_default()];
        };
        let mut details = String::new();
        for parameter in parameters(&tool.input_schema) {
            let options = parameter.schema.get("enum").and_then(Value::as_array).into_iter().flatten();
            details.extend(
                [parameter.name]
                    .into_iter()
                    .chain(options.filter_map(Value::as_str).take(50))
                    .flat_map(|word| [word, " "]),
            );
        }
        [tool.name.to_string(), skill, first.to_owned(), rest.to_owned(), details]
    }
}

pub(crate) struct Index {
    /// Each with a score of nothing yet.
    documents: Vec<Hit>,
    /// For each term: the documents that hold it, and its weighted frequency in each.
    postings: HashMap<Arc<str>, Vec<(u32, f32)>>,
}

impl Index {
    pub fn new<'a>(entries: impl Iterator<Item = &'a Arc<Entry>>) -> Self {
        let documents: Vec<Hit> = entries
            .flat_map(|entry| {
                [None].into_iter().chain((0..entry.tools().len()).map(Some)).map(|tool| Hit {
                    entry: entry.clone(),
                    score: 0.0,
                    tool,
                })
            })
            .collect();
        let mut analyser = Analyser::default();
        let analysed: Vec<[Vec<Arc<str>>; FIELDS]> =
            documents.iter().map(|document| document.fields().map(|text| analyser.document(&text))).collect();
        let average: [f32; FIELDS] = std::array::from_fn(|field| {
            let lengths = analysed.iter().map(|fields| fields[field].len()).filter(|length| *length > 0);
            lengths.clone().sum::<usize>() as f32 / lengths.count().max(1) as f32
        });

        let mut postings: HashMap<Arc<str>, Vec<(u32, f32)>> = HashMap::new();
        for (document, fields) in (0..).zip(analysed) {
            for (field, terms) in fields.into_iter().enumerate() {
                let weight = WEIGHTS[field] / (1.0 - B + B * terms.len() as f32 / average[field]);
                for term in terms {
                    let list = postings.entry(term).or_default();
                    match list.last_mut() {
                        Some((last, frequency)) if *last == document => *frequency += weight,
                        _ => list.push((document, weight)),
                    }
                }
            }
        }
        Self { documents, postings }
    }

    pub fn search(&self, query: &str, limit: usize) -> Vec<Hit> {
        let query = prefix(query.trim(), MAX_TEXT_CHARS);
        let mut scores = vec![0.0_f32; self.documents.len()];
        for term in Analyser::default().query(query, |term| self.postings.contains_key(term)) {
            let Some(list) = self.postings.get(&term) else { continue };
            let rarity =
                (1.0 + (self.documents.len() as f32 - list.len() as f32 + 0.5) / (list.len() as f32 + 0.5)).ln();
            for (document, frequency) in list {
                scores[*document as usize] += rarity * frequency * (K1 + 1.0) / (frequency + K1);
            }
        }

        let lower = query.to_lowercase();
        let words: HashSet<&str> = lower.split(|c: char| !c.is_alphanumeric() && c != '-').collect();
        let above_all = scores.iter().copied().fold(1.0, f32::max) * NAMED_SKILL;
        let mut ranked: Vec<(f32, &Hit)> = Vec::new();
        for (document, mut score) in self.documents.iter().zip(scores) {
            if document.is_called(query) {
                score += above_all;
            } else if score > 0.0 && document.entry.names().any(|name| words.contains(name)) {
                score *= NAMED_SKILL;
            }
            if score > 0.0 {
                ranked.push((score, document));
            }
        }
        ranked.sort_by(|a, b| b.0.total_cmp(&a.0).then_with(|| a.1.name().len().cmp(&b.1.name().len())));
        ranked.into_iter().take(limit).map(|(score, document)| Hit { score, ..document.clone() }).collect()
    }
}
