//! The parts that pages are made of. `assets/app.js` acts on their `data-` attributes.
//!
//! No control has autocomplete: after Back, a browser would put its old value over the file's.

use maud::{Markup, html};
use skillway::format::{Problem, Severity};
use skillway_app::report::{Level, without_options};

/// Rows on one page of a long list.
pub(crate) const PAGE_ROWS: usize = 50;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tone {
    Plain,
    Good,
    Warn,
    Bad,
}

impl Tone {
    pub fn of(level: Level) -> Self {
        match level {
            Level::Plain => Self::Plain,
            Level::Note | Level::Warning => Self::Warn,
            Level::Error => Self::Bad,
        }
    }

    pub fn class(self) -> &'static str {
        match self {
            Self::Plain => "plain",
            Self::Good => "good",
            Self::Warn => "warn",
            Self::Bad => "bad",
        }
    }
}

pub(crate) fn url(path: &str, query: &[(&str, &str)]) -> String {
    format!("{path}?{}", form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish())
}

/// The address at `path` of the thing called `name`.
pub(crate) fn named(path: &str, name: &str) -> String {
    url(path, &[("name", name)])
}

/// A message of ours, in which backticks mark code.
pub(crate) fn prose(text: &str) -> Markup {
    html! { @for (at, part) in without_options(text).split('`').enumerate() { @if at % 2 == 1 { code { (part) } } @else { (part) } } }
}

/// The top of a page. `above` is the name and the address of the page that it belongs to.
pub(crate) fn heading(above: Option<(&str, &str)>, title: &str, lead: &Markup, actions: &Markup) -> Markup {
    html! {
        header.heading {
            div {
                @if let Some((name, address)) = above { a.above href=(address) { "← " (name) } }
                h1 { (title) }
                div.lead { (lead) }
            }
            div.actions { (actions) }
        }
    }
}

pub(crate) fn card(title: &str, body: &Markup) -> Markup {
    html! { section.card { h2 { (title) } (body) } }
}

/// Each tab is its name, its address, and whether it is the open one.
pub(crate) fn tabs(tabs: impl IntoIterator<Item = (String, String, bool)>) -> Markup {
    html! { nav.tabs aria-label="Views" { @for (name, address, is_open) in tabs { a href=(address) aria-current=[is_open.then_some("page")] { (name) } } } }
}

pub(crate) fn badge(tone: Tone, text: &str) -> Markup {
    html! { span class={"badge " (tone.class())} { (text) } }
}

/// The badge for the history's `word` on how a call ended.
pub(crate) fn outcome(word: &str) -> Markup {
    badge(if word == "ok" { Tone::Good } else { Tone::Bad }, word)
}

pub(crate) fn callout(tone: Tone, text: &str) -> Markup {
    html! { p class={"callout " (tone.class())} { (prose(text)) } }
}

/// What the operations of a request have reported.
pub(crate) fn notes(notes: &[(Level, String)]) -> Markup {
    html! { @for (level, note) in notes { (callout(Tone::of(*level), note)) } }
}

pub(crate) fn tone_of(problem: &Problem) -> Tone {
    if problem.severity == Severity::Error { Tone::Bad } else { Tone::Warn }
}

pub(crate) fn problems<'a>(problems: impl IntoIterator<Item = &'a Problem>) -> Markup {
    html! { @for problem in problems.into_iter().take(PAGE_ROWS) { (callout(tone_of(problem), &problem.to_string())) } }
}

pub(crate) fn empty(title: &str, text: &str, actions: &Markup) -> Markup {
    html! { div.empty { h2 { (title) } p { (prose(text)) } div.actions { (actions) } } }
}

/// Each figure is its label, its value and a remark.
pub(crate) fn figures(figures: &[(&str, String, &str)]) -> Markup {
    html! { dl.figures { @for (label, value, remark) in figures { div { dt { (label) } dd { strong { (value) } small { (remark) } } } } } }
}

/// A part that is loaded from `address` after its page, and again after each change.
pub(crate) fn lazy(id: &str, address: &str, doing: &str) -> Markup {
    html! { div id=(id) data-load=(address) aria-busy="true" { p.working { (doing) } } }
}

/// The same for a part that is also loaded again every few seconds.
pub(crate) fn lazy_and_live(id: &str, address: &str, doing: &str) -> Markup {
    html! { div id=(id) data-load=(address) data-live="4" aria-busy="true" { p.working { (doing) } } }
}

/// A table that scrolls by itself in a narrow window. A head that ends in `#` is that of numbers.
pub(crate) fn table(heads: &[&str], rows: &Markup) -> Markup {
    html! {
        div.scroll {
            table {
                thead { tr { @for head in heads { th.number[head.ends_with('#')] scope="col" { (head.trim_end_matches('#')) } } } }
                tbody { (rows) }
            }
        }
    }
}

/// Hides those rows in the element `list` that lack what is typed.
pub(crate) fn filter(list: &str, label: &str) -> Markup {
    html! { input.filter type="search" data-filter=(list) aria-label=(label) placeholder=(label); }
}

pub(crate) fn copyable(label: &str, text: &str) -> Markup {
    html! { div.copyable { span.label { (label) } div { pre { (text) } button type="button" data-copy aria-label={"Copy: " (label)} { "Copy" } } } }
}

/// A button that is a form of its own.
#[derive(Default)]
pub(crate) struct Button<'a> {
    pub id: Option<&'a str>,
    pub class: &'a str,
    /// What it says while it works.
    pub busy: Option<&'a str>,
    /// The id of another form, whose fields go along.
    pub with: Option<&'a str>,
    /// The id of the element that shows the outcome.
    pub into: Option<&'a str>,
}

impl Button<'_> {
    pub fn to(&self, action: &str, label: &str) -> Markup {
        html! {
            form.inline id=[self.id] method="post" action=(action) data-with=[self.with] data-into=[self.into] {
                button class=(self.class) data-busy=[self.busy] { (label) }
            }
        }
    }
}

pub(crate) fn button(action: &str, label: &str) -> Markup {
    Button::default().to(action, label)
}

pub(crate) fn danger_button(action: &str, label: &str) -> Markup {
    Button { class: "danger", ..Button::default() }.to(action, label)
}

/// A box that acts as soon as it is changed. `locked` says why it cannot be.
pub(crate) fn switch(action: &str, label: &str, is_on: bool, locked: Option<&str>) -> Markup {
    html! { input type="checkbox" autocomplete="off" role="switch" id=(action) data-post=(action) aria-label=(label) checked[is_on] disabled[locked.is_some()] title=[locked]; }
}

/// The same with its label in sight.
pub(crate) fn setting(action: &str, label: &str, hint: &str, is_on: bool) -> Markup {
    html! { label.choice { (switch(action, label, is_on, None)) span { (label) small { (prose(hint)) } } } }
}

/// A box in a form.
pub(crate) fn tick(name: &str, value: &str, label: &str, is_on: bool) -> Markup {
    html! { label.choice { input type="checkbox" autocomplete="off" name=(name) value=(value) checked[is_on]; span { (label) } } }
}

/// Any control with its label and its hint. An error is put below them.
pub(crate) fn field(label: &str, hint: &str, control: &Markup) -> Markup {
    html! { div.field { label { span.label { (label) } (control) } @if !hint.is_empty() { small { (prose(hint)) } } } }
}

pub(crate) fn input(name: &str, value: &str, example: &str) -> Markup {
    html! { input name=(name) value=(value) placeholder=(example) autocomplete="off" spellcheck="false"; }
}

/// A parser drops a line break that follows the opening tag, so one is always there.
pub(crate) fn area(name: &str, value: &str, example: &str, rows: u8) -> Markup {
    html! { textarea autocomplete="off" name=(name) placeholder=(example) rows=(rows) spellcheck="false" { "\n" (value) } }
}

/// Each option is its value and its label.
pub(crate) fn select(name: &str, chosen: &str, options: &[(&str, &str)]) -> Markup {
    html! { select autocomplete="off" name=(name) { @for (value, label) in options { option value=(value) selected[*value == chosen] { (label) } } } }
}
