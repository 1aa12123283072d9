//! Other people's Markdown as HTML that runs nothing and fetches nothing.

use maud::{Markup, PreEscaped, html};
use pulldown_cmark::{Alignment, CodeBlockKind, Event, HeadingLevel, Options, Parser, Tag, TagEnd};

/// `text` with its HTML shown as text, and each image as a link. A link is kept if it leads to
/// the web or if `local` gives an address for it.
pub(crate) fn render(text: &str, local: impl Fn(&str) -> Option<String>) -> Markup {
    // The page has the first two levels.
    let lower = |level: HeadingLevel| HeadingLevel::try_from(level as usize + 2).unwrap_or(HeadingLevel::H6);
    let mut closings = Vec::new();
    let events =
        Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).map(|event| match event {
            Event::Html(text) | Event::InlineHtml(text) => Event::Text(text),
            Event::Start(Tag::HtmlBlock | Tag::CodeBlock(_)) => Event::Start(Tag::CodeBlock(CodeBlockKind::Indented)),
            Event::End(TagEnd::HtmlBlock) => Event::End(TagEnd::CodeBlock),
            Event::Start(Tag::Heading { level, .. }) => Event::Html(format!("<{}>", lower(level)).into()),
            Event::End(TagEnd::Heading(level)) => Event::Html(format!("</{}>", lower(level)).into()),
            // An alignment would be an inline style, which the page's policy refuses.
            Event::Start(Tag::Table(columns)) => Event::Start(Tag::Table(vec![Alignment::None; columns.len()])),
            Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                let (address, more) = match skillway_app::report::is_web(&dest_url) {
                    true => (Some(dest_url.to_string()), r#" target="_blank" rel="noreferrer""#),
                    false => (local(&dest_url), ""),
                };
                closings.push(if address.is_some() { "</a>" } else { "" });
                let opening =
                    address.map(|address| format!(r#"<a href="{}"{more}>"#, html! { (address) }.into_string()));
                Event::InlineHtml(opening.unwrap_or_default().into())
            }
            Event::End(TagEnd::Link | TagEnd::Image) => Event::InlineHtml(closings.pop().unwrap_or_default().into()),
            event => event,
        });
    let mut rendered = String::new();
    pulldown_cmark::html::push_html(&mut rendered, events);
    html! { div.markdown { (PreEscaped(rendered)) } }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn only_links_to_the_web_and_to_the_skills_files_are_kept() {
        let text = "# T\n[a](https://example.com/\"x) ![b](ref.md) [c](javascript:x) <b>d</b>";
        let rendered = render(text, |path| (path == "ref.md").then(|| "/skill?a&b".to_owned())).into_string();
        let link = r#"<a href="https://example.com/&quot;x" target="_blank" rel="noreferrer">a</a>"#;
        let rest = r#"<a href="/skill?a&amp;b">b</a> c &lt;b&gt;d&lt;/b&gt;"#;
        assert_eq!(rendered, format!("<div class=\"markdown\"><h3>T</h3>\n<p>{link} {rest}</p>\n</div>"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn no_text_brings_a_tag_or_an_attribute_of_its_own(pieces in prop::collection::vec(prop::sample::select(vec![
            "<script>", "<img src=x onerror=y>", "<!--", "[", "![", "](", ")", "javascript:x", "<data:x>", "https://a", "\" onclick=\"y",
            "\n", "\n\n", "```", "`", "# ", "> ", "|a|\n|:-:|\n", "[r]", "[r]: javascript:x", "*",
        ]), 0..24)) {
            let rendered = render(&pieces.concat(), |_| None).into_string();
            for tag in rendered.split('<').skip(2).filter_map(|rest| rest.split('>').next()) {
                let is_link = tag.strip_prefix("a href=\"https://").and_then(|rest| rest.split_once('"'));
                let plain = "a p pre code em strong h3 h4 hr br blockquote table thead tbody tr th td ul li div";
                let is_plain = plain.split(' ').any(|name| name == tag.trim_matches(['/', ' ']));
                prop_assert!(is_plain || is_link.is_some_and(|(_, rest)| rest == r#" target="_blank" rel="noreferrer""#), "{tag}");
            }
        }
    }
}
