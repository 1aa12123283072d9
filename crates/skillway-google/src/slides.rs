//! The skill `slides`: from the API's `Presentation` to text, notes and images.

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use skillway::schemars::{self, JsonSchema};
use skillway::{BuiltSkill, SkillBuilder};

use crate::{Error, Google, link, list, text};

/// Characters of a shape's text that stand for it in a summary.
const SUMMARY_CHARS: usize = 50;

#[derive(Deserialize, JsonSchema)]
struct Deck {
    /// The presentation's ID, or a link to it.
    presentation_id: String,
}

#[derive(Deserialize, JsonSchema)]
struct Slide {
    /// The presentation's ID, or a link to it.
    presentation_id: String,
    /// The slide's place, from 0.
    slide_index: Option<usize>,
    /// In place of slide_index: the slide's ID, from list_slides.
    slide_object_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Whole {
    /// The presentation's ID, or a link to it.
    presentation_id: String,
    /// Add each slide's speaker notes.
    #[serde(default)]
    include_notes: bool,
}

/// Adds a tool that fetches the presentation which `id` names, and gives a `view` of it.
fn tool<A: DeserializeOwned + JsonSchema + Send + 'static>(
    (skill, google): (SkillBuilder, &Google),
    [name, description]: [&str; 2],
    id: fn(&A) -> String,
    view: fn(&Value, A) -> Result<Value, Error>,
) -> SkillBuilder {
    let google = google.clone();
    let handler = move |arguments: A| {
        let google = google.clone();
        async move {
            let id = id(&arguments);
            Ok(view(&google.presentation(&id).await?, arguments)?)
        }
    };
    skill.tool(name, description, handler).read_only()
}

impl Google {
    /// The skill `slides`, with five tools.
    pub fn slides(&self) -> BuiltSkill {
        skill(self).expect("its names and schemas are fixed, and valid")
    }
}

fn skill(google: &Google) -> Result<BuiltSkill, skillway::Error> {
    let description = "Reads Google Slides: text, speaker notes and images. Use when given a docs.google.com/presentation link or asked about a slide deck.";
    let skill = SkillBuilder::new("slides", description).instructions(include_str!("slides.md"));
    let of_deck = |it: &Deck| it.presentation_id.clone();
    let of_slide = |it: &Slide| it.presentation_id.clone();
    let about = ["get_presentation", "Gives a Google Slides presentation's title and its number of slides."];
    let skill = tool((skill, google), about, of_deck, overview);
    let about = ["list_slides", "Lists a presentation's slides, each with its index, ID and title."];
    let skill = tool((skill, google), about, of_deck, listing);
    let about = ["get_slide", "Gives one slide's text, elements and images."];
    let skill = tool((skill, google), about, of_slide, detail);
    let about = ["get_slide_notes", "Gives one slide's speaker notes."];
    let skill = tool((skill, google), about, of_slide, |deck, it| Ok(json!({"notes": notes(choose(deck, &it)?.1)})));
    let about = ["get_presentation_content", "Gives the text and the images of all a presentation's slides at once."];
    tool((skill, google), about, |it: &Whole| it.presentation_id.clone(), content).build()
}

fn overview(deck: &Value, _: Deck) -> Result<Value, Error> {
    Ok(json!({
        "title": text(deck, "/title"), "slide_count": list(deck, "/slides").len(),
        "locale": text(deck, "/locale"), "revision_id": text(deck, "/revisionId"),
    }))
}

fn listing(deck: &Value, _: Deck) -> Result<Value, Error> {
    let slides = list(deck, "/slides").enumerate().map(|(index, slide)| {
        json!({"object_id": text(slide, "/objectId"), "index": index, "title": title(slide), "element_count": elements(slide).len()})
    });
    Ok(json!({"slides": slides.collect::<Vec<_>>()}))
}

fn detail(deck: &Value, wanted: Slide) -> Result<Value, Error> {
    let (index, slide) = choose(deck, &wanted)?;
    Ok(json!({
        "index": index, "title": title(slide), "text_content": texts(slide),
        "element_summary": elements(slide).map(summary).collect::<Vec<_>>(), "images": images(slide),
    }))
}

fn content(deck: &Value, wanted: Whole) -> Result<Value, Error> {
    let slides = list(deck, "/slides").enumerate().map(|(index, slide)| {
        let mut shown = json!({
            "index": index, "object_id": text(slide, "/objectId"), "title": title(slide), "text_content": texts(slide), "images": images(slide),
        });
        if wanted.include_notes {
            shown["notes"] = notes(slide).into();
        }
        shown
    });
    Ok(json!({"title": text(deck, "/title"), "slides": slides.collect::<Vec<_>>()}))
}

fn choose<'a>(deck: &'a Value, wanted: &Slide) -> Result<(usize, &'a Value), Error> {
    let id =
        wanted.slide_object_id.as_deref().filter(|id| !id.is_empty()).or_else(|| link::slide(&wanted.presentation_id));
    let count = list(deck, "/slides").len();
    let mut slides = list(deck, "/slides").enumerate();
    match (wanted.slide_index, id) {
        (Some(index), _) => slides
            .nth(index)
            .ok_or(format!("There is no slide_index {index}: there are {count} slides, counted from 0.")),
        (None, Some(id)) => slides
            .find(|(_, slide)| slide["objectId"] == id)
            .ok_or("No slide has that ID; list_slides gives them.".to_owned()),
        (None, None) => Err("Give slide_index or slide_object_id.".to_owned()),
    }
    .map_err(Error::Argument)
}

fn elements(page: &Value) -> std::slice::Iter<'_, Value> {
    list(page, "/pageElements")
}

/// `element` itself, or what is in it at any depth if it is a group.
fn leaves(element: &Value) -> Vec<&Value> {
    match element.get("elementGroup") {
        Some(group) => list(group, "/children").flat_map(leaves).collect(),
        None => vec![element],
    }
}

/// The text of a shape or a cell.
fn runs(holder: &Value) -> String {
    list(holder, "/text/textElements")
        .flat_map(|element| [text(element, "/textRun/content"), text(element, "/autoText/content")])
        .collect::<String>()
        .trim()
        .to_owned()
}

fn joined(texts: impl Iterator<Item = String>, separator: &str) -> String {
    texts.filter(|text| !text.is_empty()).collect::<Vec<_>>().join(separator)
}

fn texts(slide: &Value) -> Vec<String> {
    let of_leaf = |leaf: &Value| match leaf.get("table") {
        Some(table) => joined(list(table, "/tableRows").flat_map(|row| list(row, "/tableCells")).map(runs), " | "),
        None => runs(&leaf["shape"]) + text(leaf, "/wordArt/renderedText"),
    };
    elements(slide)
        .map(|element| joined(leaves(element).into_iter().map(of_leaf), " "))
        .filter(|text| !text.is_empty())
        .collect()
}

/// The text of the first placeholder on `page` that is of one of these `kinds`.
fn placeholder(page: &Value, kinds: &[&str]) -> String {
    let mut shapes = elements(page).flat_map(leaves).map(|element| &element["shape"]);
    shapes.find(|shape| kinds.contains(&text(shape, "/placeholder/type"))).map(runs).unwrap_or_default()
}

fn title(slide: &Value) -> String {
    placeholder(slide, &["TITLE", "CENTERED_TITLE"])
}

fn notes(slide: &Value) -> String {
    placeholder(&slide["slideProperties"]["notesPage"], &["BODY"])
}

fn alt_text(element: &Value) -> &str {
    Some(text(element, "/description")).filter(|text| !text.is_empty()).unwrap_or(text(element, "/title"))
}

fn images(slide: &Value) -> Vec<Value> {
    let pictures = elements(slide).flat_map(leaves).filter(|element| !text(element, "/image/contentUrl").is_empty());
    let image = |element| {
        json!({
            "object_id": text(element, "/objectId"), "content_url": text(element, "/image/contentUrl"),
            "source_url": text(element, "/image/sourceUrl"), "alt_text": alt_text(element),
        })
    };
    pictures.map(image).collect()
}

fn summary(element: &Value) -> Value {
    let kinds = [
        ("shape", "shape"),
        ("image", "image"),
        ("video", "video"),
        ("table", "table"),
        ("line", "line"),
        ("sheetsChart", "chart"),
        ("wordArt", "wordart"),
        ("speakerSpotlight", "speaker_spotlight"),
        ("elementGroup", "group"),
    ];
    let kind = match (text(element, "/shape/placeholder/type"), text(element, "/shape/shapeType")) {
        ("", "") => {
            kinds.iter().find(|(key, _)| element.get(key).is_some()).map_or("unknown", |(_, kind)| kind).to_owned()
        }
        ("", shape) => format!("shape:{}", shape.to_lowercase()),
        (placeholder, _) => format!("placeholder:{}", placeholder.to_lowercase()),
    };
    let description = match (alt_text(element), runs(&element["shape"])) {
        ("", prose) if let Some((end, _)) = prose.char_indices().nth(SUMMARY_CHARS) => format!("{}...", &prose[..end]),
        ("", prose) => prose,
        (given, _) => given.to_owned(),
    };
    json!({"object_id": text(element, "/objectId"), "element_type": kind, "description": description, "image_url": text(element, "/image/contentUrl")})
}
