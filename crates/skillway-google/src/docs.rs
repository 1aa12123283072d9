//! The skill `docs`: from the API's `Document` to text, sections and counts.

use serde::Deserialize;
use serde_json::{Value, json};
use skillway::schemars::{self, JsonSchema};
use skillway::{BuiltSkill, SkillBuilder};

use crate::{Google, list, text};

#[derive(Deserialize, JsonSchema)]
struct Which {
    /// The document's ID, or a link to it.
    document_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Wanted {
    /// The document's ID, or a link to it.
    document_id: String,
    #[serde(default)]
    include_images: bool,
    #[serde(default)]
    include_tables: bool,
    #[serde(default)]
    include_headers: bool,
    #[serde(default)]
    include_footers: bool,
    /// Add what get_document gives.
    #[serde(default)]
    include_metadata: bool,
}

impl Google {
    /// The skill `docs`, with four tools.
    pub fn docs(&self) -> BuiltSkill {
        skill(self).expect("its names and schemas are fixed, and valid")
    }
}

fn skill(google: &Google) -> Result<BuiltSkill, skillway::Error> {
    let tool = |view: fn(&Value) -> Value| {
        let google = google.clone();
        move |which: Which| {
            let google = google.clone();
            async move { Ok(view(&google.document(&which.document_id).await?)) }
        }
    };
    let own = google.clone();
    let structured = move |wanted: Wanted| {
        let google = own.clone();
        async move { Ok(content(&google.document(&wanted.document_id).await?, &wanted)) }
    };
    let description = "Reads Google Docs: text, headings, tables and images. Use when given a docs.google.com/document link or asked about a Google Doc.";
    SkillBuilder::new("docs", description)
        .instructions(include_str!("docs.md"))
        .tool("get_document", "Gives a Google Doc's title, and counts its words, images and tables.", tool(metadata))
        .alias("get_document_metadata")
        .read_only()
        .tool("get_document_content", "Gives a Google Doc's headings and paragraphs in order; on request also its images, tables, headers and footers.", structured)
        .read_only()
        .tool("get_document_text", "Gives a Google Doc as plain text, with its tables and all its tabs.", tool(plain))
        .read_only()
        .tool("get_document_paragraphs", "Gives a Google Doc's paragraphs as a list, without tables.", tool(paragraphs))
        .read_only()
        .build()
}

/// Each tab's title and content, a child after its parent. Without tabs, the document is its own.
fn tabs(document: &Value) -> Vec<(&str, &Value)> {
    let (mut tabs, mut pending) = (Vec::new(), Vec::from_iter(list(document, "/tabs").rev()));
    while let Some(tab) = pending.pop() {
        tabs.push((text(tab, "/tabProperties/title"), &tab["documentTab"]));
        pending.extend(list(tab, "/childTabs").rev());
    }
    if tabs.is_empty() { vec![("", document)] } else { tabs }
}

/// The top-level paragraphs, tables and breaks.
fn blocks(document: &Value) -> impl Iterator<Item = &Value> {
    tabs(document).into_iter().flat_map(|(_, tab)| list(tab, "/body/content"))
}

/// The text of `block` if it is a paragraph, untrimmed. A chip is what it shows.
fn runs(block: &Value) -> String {
    let places = [
        "/textRun/content",
        "/person/personProperties/name",
        "/person/personProperties/email",
        "/richLink/richLinkProperties/title",
        "/dropdown/dropdownProperties/displayValue",
        "/dateElement/dateElementProperties/displayText",
    ];
    let shown = |element| places.iter().map(|place| text(element, place)).find(|text| !text.is_empty());
    list(block, "/paragraph/elements").filter_map(shown).collect()
}

fn cells(row: &Value) -> std::slice::Iter<'_, Value> {
    list(row, "/tableCells")
}

/// `block` itself, or the paragraphs in it at any depth if it is a table.
fn leaves(block: &Value) -> Vec<&Value> {
    match block.get("table") {
        Some(table) => {
            list(table, "/tableRows").flat_map(cells).flat_map(|cell| list(cell, "/content")).flat_map(leaves).collect()
        }
        None => vec![block],
    }
}

/// The text of a cell, a header or a footer.
fn inner_text(holder: &Value) -> String {
    list(holder, "/content").flat_map(leaves).map(runs).collect::<String>().trim().to_owned()
}

fn rows(table: &Value) -> Vec<Vec<String>> {
    list(table, "/tableRows").map(|row| cells(row).map(inner_text).collect()).collect()
}

fn images(document: &Value) -> Vec<Value> {
    let mut images = Vec::new();
    for (_, tab) in tabs(document) {
        for block in list(tab, "/body/content").flat_map(leaves) {
            let inline = list(block, "/paragraph/elements")
                .filter_map(|it| it["inlineObjectElement"]["inlineObjectId"].as_str());
            let inline = inline.map(|id| (id, &tab["inlineObjects"][id]["inlineObjectProperties"]));
            let floating = list(block, "/paragraph/positionedObjectIds").filter_map(Value::as_str);
            let floating = floating.map(|id| (id, &tab["positionedObjects"][id]["positionedObjectProperties"]));
            images.extend(inline.chain(floating).map(|(id, properties)| {
                let field = |pointer| text(&properties["embeddedObject"], pointer);
                json!({
                    "object_id": id, "content_uri": field("/imageProperties/contentUri"), "source_uri": field("/imageProperties/sourceUri"),
                    "title": field("/title"), "description": field("/description"),
                })
            }));
        }
    }
    images
}

/// The `headers` or the `footers`.
fn margins<'a>(document: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    tabs(document).into_iter().filter_map(move |(_, tab)| tab[kind].as_object()).flat_map(|by_id| by_id.values())
}

fn metadata(document: &Value) -> Value {
    let prose: String = blocks(document).map(runs).collect();
    json!({
        "title": text(document, "/title"), "document_id": text(document, "/documentId"), "revision_id": text(document, "/revisionId"),
        "word_count": prose.split_whitespace().count(), "char_count": prose.chars().count(), "image_count": images(document).len(),
        "table_count": blocks(document).filter(|block| block.get("table").is_some()).count(),
        "header_count": margins(document, "headers").count(), "footer_count": margins(document, "footers").count(),
    })
}

fn content(document: &Value, wanted: &Wanted) -> Value {
    let tabs = tabs(document);
    let mut sections = Vec::new();
    for (title, block) in
        tabs.iter().flat_map(|(title, tab)| list(tab, "/body/content").map(move |block| (title, block)))
    {
        let prose = runs(block);
        let style = text(block, "/paragraph/paragraphStyle/namedStyleType");
        let level: u8 = match style {
            "TITLE" => 1,
            "SUBTITLE" => 2,
            _ => style.strip_prefix("HEADING_").and_then(|level| level.parse().ok()).unwrap_or(0),
        };
        let kind = if level == 0 { "paragraph" } else { "heading" };
        let mut section = json!({"type": kind, "level": level, "text": prose.trim(), "style_id": style});
        if tabs.len() > 1 {
            section["tab"] = (*title).into();
        }
        sections.extend((!prose.trim().is_empty()).then_some(section));
    }
    let mut result = json!({"title": text(document, "/title"), "sections": sections});
    if wanted.include_images {
        result["images"] = images(document).into();
    }
    if wanted.include_tables {
        let tables = blocks(document).filter_map(|block| block.get("table")).map(rows);
        let table = |cells: Vec<Vec<String>>| json!({"rows": cells.len(), "columns": cells.iter().map(Vec::len).max().unwrap_or(0), "cells": cells});
        result["tables"] = tables.map(table).collect();
    }
    for (kind, _) in [("headers", wanted.include_headers), ("footers", wanted.include_footers)]
        .into_iter()
        .filter(|(_, is_wanted)| *is_wanted)
    {
        result[kind] = margins(document, kind).map(inner_text).filter(|text| !text.is_empty()).collect();
    }
    if wanted.include_metadata {
        result["metadata"] = metadata(document);
    }
    result
}

fn plain(document: &Value) -> Value {
    let line = |row: Vec<String>| row.into_iter().map(|cell| cell + "\t").collect::<String>() + "\n";
    let shown = blocks(document).map(|block| match block.get("table") {
        Some(table) => rows(table).into_iter().map(line).collect(),
        None if block.get("paragraph").is_some() => format!("{}\n", runs(block).trim()),
        None if block.get("sectionBreak").is_some() => "\n---\n".to_owned(),
        None => String::new(),
    });
    json!({"title": text(document, "/title"), "text": shown.collect::<String>()})
}

fn paragraphs(document: &Value) -> Value {
    let paragraphs = blocks(document).map(|block| runs(block).trim().to_owned()).filter(|prose| !prose.is_empty());
    json!({"title": text(document, "/title"), "paragraphs": paragraphs.collect::<Vec<_>>()})
}
