//! The headings of a Markdown text, each with the exact slice that it governs.

use std::ops::Range;

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};

/// A heading and everything up to the next heading of its level or above.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Section {
    /// 1 for `#`, up to 6.
    pub level: usize,
    /// The heading without its markup.
    pub title: String,
    /// The section's bytes in the text, heading and subsections included.
    pub range: Range<usize>,
}

/// The sections of `markdown`, in order. Frontmatter and code blocks hold no headings.
pub fn outline(markdown: &str) -> Vec<Section> {
    let mut sections: Vec<Section> = Vec::new();
    let mut open: Vec<usize> = Vec::new();
    let mut in_heading = false;
    for (event, range) in Parser::new_ext(markdown, Options::ENABLE_YAML_STYLE_METADATA_BLOCKS).into_offset_iter() {
        match event {
            Event::Start(Tag::Heading { level, .. }) => {
                let level = level as usize;
                while let Some(ended) = open.pop_if(|index| sections[*index].level >= level) {
                    sections[ended].range.end = range.start;
                }
                open.push(sections.len());
                sections.push(Section { level, title: String::new(), range: range.start..markdown.len() });
                in_heading = true;
            }
            Event::End(TagEnd::Heading(_)) => in_heading = false,
            Event::Text(text) | Event::Code(text) if in_heading => {
                if let Some(section) = sections.last_mut() {
                    section.title.push_str(&text);
                }
            }
            _ => {}
        }
    }
    sections
}
