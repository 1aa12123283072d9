//! What a page or an action is given.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::http::Uri;
use itertools::Itertools;
use maud::{Markup, html};
use serde_json::json;
use skillway::internal::lock;
use skillway::{Catalog, Hub};
use skillway_app::assembly::live::Loaded;
use skillway_app::daemon::{self, Status};
use skillway_app::editing::typed::Typed;
use skillway_app::report::{Level, Reporter, grouped, harmless};
use skillway_config::{BadValue, Config, Invocation};

use crate::answer::{Question, invalid};
use crate::state::DashboardState;
use crate::widgets;

/// Lines of one question.
const MAX_DETAILS: usize = 12;

pub(crate) struct PageRequest<'a> {
    pub dashboard: &'a DashboardState,
    pub invocation: &'a Invocation,
    pub hub: &'a Hub,
    pub config: Arc<Config>,
    /// Why that is not what the file says now.
    pub config_fault: Option<String>,
    pub catalog: Arc<Catalog>,
    pub path: &'a str,
    /// Those of the query, then those of the form.
    fields: Vec<(String, String)>,
    /// What the operations of this request have reported so far.
    notes: Mutex<Vec<(Level, String)>>,
}

impl<'a> PageRequest<'a> {
    pub fn new(
        dashboard: &'a DashboardState,
        loaded: Loaded,
        catalog: Arc<Catalog>,
        uri: &'a Uri,
        form: &[u8],
    ) -> Self {
        let pairs =
            form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).chain(form_urlencoded::parse(form));
        Self {
            dashboard,
            invocation: &dashboard.live.invocation,
            hub: &dashboard.live.hub,
            config: loaded.config,
            config_fault: loaded.fault,
            catalog,
            notes: Mutex::default(),
            path: uri.path(),
            fields: pairs.map(|(name, value)| (name.into_owned(), value.replace("\r\n", "\n"))).collect(),
        }
    }

    /// A field as it was sent, if it was.
    pub fn raw(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// A field without the blanks around it; empty if it is missing.
    pub fn get(&self, name: &str) -> &str {
        self.raw(name).unwrap_or_default().trim()
    }

    pub fn given(&self, name: &str) -> Option<&str> {
        Some(self.get(name)).filter(|value| !value.is_empty())
    }

    /// Whether a box is ticked.
    pub fn has(&self, name: &str) -> bool {
        self.given(name).is_some()
    }

    pub fn all(&self, name: &str) -> Vec<String> {
        self.fields.iter().filter(|(own, _)| own == name).map(|(_, value)| value.clone()).collect()
    }

    /// The items in a field, which are on lines of their own or between commas.
    pub fn list(&self, name: &str) -> Vec<String> {
        self.get(name).split([',', '\n']).map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect()
    }

    /// What reads typed values for the user's config.
    pub fn typed(&self) -> Typed<'_> {
        Typed { invocation: self.invocation, project: None }
    }

    /// The path in a field as the config spells it, and the full path of that. It must not be that of a file.
    pub fn folder(&self, name: &str, if_missing: &str) -> Result<(String, PathBuf)> {
        let spelt = self.typed().pasted_path(self.given(name).ok_or_else(|| invalid(name, if_missing))?);
        let expanded = self.invocation.environment.expand_path(&spelt).map_err(|error| invalid(name, error))?;
        let whole = self.invocation.here.join(expanded);
        if whole.is_file() {
            return Err(invalid(name, "That is a file; give a folder."));
        }
        Ok((spelt, whole))
    }

    /// A short stand-in for `shown`, which a form sends back to say what the person saw. It gives no secret in it away.
    pub fn seal(&self, shown: impl ToString) -> String {
        self.dashboard.access.seal(&shown.to_string())
    }

    /// Goes on only once the person has agreed to `question` with just these `details`.
    pub fn ask(&self, question: &str, details: &[String]) -> Result<()> {
        let seal = self.seal(json!([question, details]));
        if self.get("agreed") == seal {
            return Ok(());
        }
        let more = details.get(MAX_DETAILS).map(|_| format!("And {} more.", details.len() - MAX_DETAILS));
        let lines = details.iter().take(MAX_DETAILS).chain(&more).map(|detail| format!("\n• {detail}")).join("");
        let gap = if lines.is_empty() { "" } else { "\n" };
        Err(Question { text: harmless(&format!("{question}{gap}{lines}")), seal }.into())
    }

    /// This page's address with one field changed.
    pub fn with(&self, name: &str, value: &str) -> String {
        let others = self.fields.iter().filter(|(own, _)| own != name).map(|(name, value)| (&**name, &**value));
        widgets::url(self.path, &others.chain([(name, value)]).collect::<Vec<_>>())
    }

    /// What the daemon runs, which is nothing if there is none.
    pub async fn status(&self) -> Result<Status> {
        Ok(daemon::status(&self.invocation.places()?.state).await?.unwrap_or_default())
    }

    /// The part of `items` that the request's `page` asks for, and the links to the others.
    pub fn paged<'t, T>(&self, items: &'t [T]) -> (&'t [T], Markup) {
        let pages = items.len().div_ceil(widgets::PAGE_ROWS).max(1);
        let page = self.get("page").parse().unwrap_or(1_usize).clamp(1, pages);
        let start = (page - 1) * widgets::PAGE_ROWS;
        let end = (page * widgets::PAGE_ROWS).min(items.len());
        let links = html! {
            @if pages > 1 {
                nav.pager aria-label="Pages" {
                    span { (grouped(start + 1)) "–" (grouped(end)) " of " (grouped(items.len())) }
                    @if page > 1 { a.button href=(self.with("page", &(page - 1).to_string())) { "Previous" } }
                    @if page < pages { a.button href=(self.with("page", &(page + 1).to_string())) { "Next" } }
                }
            }
        };
        (&items[start..end], links)
    }

    pub fn take_notes(&self) -> Vec<(Level, String)> {
        std::mem::take(&mut lock(&self.notes))
    }

    /// Turns an error about a value into one that is shown beside that value's field, if the form has the field.
    pub fn beside_its_field(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(bad) = error.downcast_ref::<BadValue>().filter(|bad| self.raw(&bad.field).is_some()) else {
            return error;
        };
        let mut letters = bad.reason.chars();
        invalid(
            &bad.field,
            format!(
                "{}{}.",
                letters.next().unwrap_or_default().to_uppercase(),
                letters.as_str().trim_end_matches(['.', '?'])
            ),
        )
    }

    /// A path as a person would write it.
    pub fn short(&self, path: impl AsRef<Path>) -> String {
        let inner = self
            .invocation
            .roots()
            .ok()
            .and_then(|roots| Some(Path::new("~").join(path.as_ref().strip_prefix(roots.home).ok()?)));
        inner.as_deref().unwrap_or(path.as_ref()).to_string_lossy().into_owned()
    }
}

impl Reporter for PageRequest<'_> {
    fn say(&self, level: Level, text: &str) {
        lock(&self.notes).push((level, harmless(text)));
    }
}
