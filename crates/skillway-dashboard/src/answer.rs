//! What a page or an action gives back, and the HTTP response that it becomes.

use anyhow::Result;
use axum::http::{StatusCode, header};
use axum::response::{Html, IntoResponse, Response};
use maud::{Markup, html};
use serde_json::{Value, json};
use skillway::ErrorKind;
use skillway_app::report::{Level, without_options};
use skillway_config::kind_of;

use crate::layout::{self, Section};
use crate::widgets::{self, Tone};

/// The answer to a GET.
pub(crate) enum Shown {
    Page {
        section: Section,
        title: String,
        body: Markup,
    },
    /// A slow part, which its page loads afterwards.
    Part(Markup),
}

/// The answer to a POST. What it says is good news; anything else is a note of the request, or an error.
pub(crate) enum Acted {
    /// Say this, if it is anything, and bring the page's live parts up to date.
    Said(String),
    /// Put this where the form says.
    Part(Markup),
    /// Go there, or load this page anew, and say this. Then send the form of that id.
    Go { to: Option<String>, said: String, then: Option<&'static str> },
}

impl Acted {
    pub fn go(to: impl Into<String>, said: impl Into<String>) -> Self {
        Self::Go { to: Some(to.into()), said: said.into(), then: None }
    }

    pub fn reload(said: impl Into<String>) -> Self {
        Self::Go { to: None, said: said.into(), then: None }
    }
}

/// What is wrong with fields of a form, each by its name.
#[derive(Debug)]
pub(crate) struct Invalid(pub Vec<(String, String)>);

impl std::fmt::Display for Invalid {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.iter().try_for_each(|(_, message)| writeln!(f, "{message}"))
    }
}

impl std::error::Error for Invalid {}

/// An error that is shown beside `field`.
pub(crate) fn invalid(field: &str, message: impl std::fmt::Display) -> anyhow::Error {
    Invalid(vec![(field.to_owned(), format!("{message:#}"))]).into()
}

/// A question that the person has to agree to before the action goes ahead. The page then sends the form again, with
/// `seal` as its field `agreed`.
#[derive(Debug)]
pub(crate) struct Question {
    pub text: String,
    pub seal: String,
}

impl std::fmt::Display for Question {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.text)
    }
}

impl std::error::Error for Question {}

impl Section {
    pub fn page(self, title: impl Into<String>, body: Markup) -> Shown {
        Shown::Page { section: self, title: title.into(), body }
    }
}

/// In place of a page that shows the config's own text.
pub(crate) fn unreadable(path: &str) -> Shown {
    let sections = [("/server", Section::Servers), ("/package", Section::Packages), ("/skills", Section::Skills)];
    let section = sections
        .into_iter()
        .find(|(start, _)| path.starts_with(start))
        .map_or(Section::Workspaces, |(_, section)| section);
    section.page(
        "The config cannot be read",
        widgets::empty("Mend the config first", "Nothing is lost, and nothing here changes it meanwhile.", &html! {}),
    )
}

pub(crate) fn shown(outcome: Result<Shown>, config_fault: Option<&str>, notes: &[(Level, String)]) -> Response {
    let (status, markup) = match outcome {
        Ok(Shown::Page { section, title, body }) => {
            (StatusCode::OK, layout::page(config_fault, Some(section), &title, notes, &body))
        }
        Ok(Shown::Part(part)) => (StatusCode::OK, part),
        Err(error) => {
            let is_unknown = kind_of(&error) == ErrorKind::Usage;
            let title = if is_unknown { "Not found" } else { "This cannot be shown" };
            let body =
                widgets::empty(title, &format!("{error:#}"), &html! { a.button href="/" { "Back to the overview" } });
            let status = if is_unknown { StatusCode::NOT_FOUND } else { StatusCode::INTERNAL_SERVER_ERROR };
            (status, layout::page(config_fault, None, title, notes, &body))
        }
    };
    (status, Html(markup.into_string())).into_response()
}

pub(crate) fn acted(outcome: Result<Acted>, notes: &[(Level, String)]) -> Response {
    let status = if outcome.is_ok() { StatusCode::OK } else { StatusCode::UNPROCESSABLE_ENTITY };
    let mut answer = match outcome.map_err(anyhow::Error::downcast) {
        Ok(Acted::Said(said)) => json!({"said": said}),
        // The notes stay in sight, beside what they are about.
        Ok(Acted::Part(part)) => {
            return json(status, &json!({"html": html! { (widgets::notes(notes)) (part) }.into_string()}));
        }
        Ok(Acted::Go { to, said, then }) => json!({"go": to.unwrap_or_default(), "said": said, "then": then}),
        Err(Ok(Invalid(fields))) => {
            json!({"fields": fields.iter().map(|(name, message)| (name, without_options(message))).collect::<Vec<_>>()})
        }
        Err(Err(error)) => match error.downcast_ref() {
            Some(Question { text, seal }) => json!({"question": text, "seal": seal}),
            None => json!({"error": without_options(&format!("{error:#}"))}),
        },
    };
    answer["notes"] =
        notes.iter().map(|(level, note)| json!([Tone::of(*level).class(), without_options(note)])).collect();
    json(status, &answer)
}

pub(crate) fn json(status: StatusCode, value: &Value) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], value.to_string()).into_response()
}
