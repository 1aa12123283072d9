//! The frame around every page.

use maud::{DOCTYPE, Markup, html};
use skillway_app::report::Level;

use crate::widgets::{self, Tone};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Section {
    Overview,
    Servers,
    Packages,
    Skills,
    Workspaces,
    Code,
    Review,
    Activity,
    Agents,
}

/// Each with its name, its address and the outline of its icon.
const SECTIONS: [(Section, &str, &str, &str); 9] = [
    (Section::Overview, "Overview", "/", "M3 17V10M8 17V3M13 17V7M18 17v-4"),
    (Section::Servers, "Servers", "/servers", "M3 3h14v6H3zM3 11h14v6H3zM6 6h1M6 14h1"),
    (Section::Packages, "Packages", "/packages", "M10 2l7 4v8l-7 4-7-4V6zM3 6l7 4 7-4M10 10v8"),
    (Section::Skills, "Skills", "/skills", "M5 2h7l4 4v12H5zM8 10h5M8 14h5"),
    (Section::Workspaces, "Workspaces", "/workspaces", "M10 3l8 4-8 4-8-4zM2 12l8 4 8-4"),
    (Section::Code, "Code", "/code", "M7 5l-5 5 5 5M13 5l5 5-5 5"),
    (Section::Review, "Review", "/review", "M10 2l6 2v6c0 4-3 6.5-6 8-3-1.5-6-4-6-8V4zM7.5 10l2 2 3.5-4"),
    (Section::Activity, "Activity", "/activity", "M2 10h4l2-6 4 12 2-6h4"),
    (Section::Agents, "Agents", "/agents", "M2 4h16v12H2zM5 8l3 2-3 2M10 13h4"),
];

fn icon(outline: &str) -> Markup {
    html! { svg.icon viewBox="0 0 20 20" aria-hidden="true" { path d=(outline) {} } }
}

pub(crate) fn page(
    config_fault: Option<&str>,
    current: Option<Section>,
    title: &str,
    notes: &[(Level, String)],
    body: &Markup,
) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) " · Skillway" }
                link rel="icon" href="/icon.svg";
                link rel="stylesheet" href="/style.css";
                script src="/app.js" {}
            }
            body {
                a.skip href="#main" { "Skip to the content" }
                header.side {
                    a.brand href="/" { img src="/icon.svg" alt="" width="26" height="26"; "Skillway" }
                    nav aria-label="Sections" {
                        @for (section, name, address, outline) in SECTIONS {
                            a href=(address) aria-current=[(current == Some(section)).then_some("page")] { (icon(outline)) (name) }
                        }
                    }
                    button #theme .quiet type="button" {
                        (icon("M10 3a7 7 0 1 0 0 14 7 7 0 0 0 0-14v14M10 7h6M10 10h7M10 13h6")) span { "Light or dark" }
                    }
                }
                main #main tabindex="-1" {
                    @if let Some(fault) = config_fault {
                        (widgets::callout(Tone::Bad, &format!("The config cannot be read, so the last good one is in force. {fault}")))
                    }
                    (widgets::notes(notes))
                    (body)
                }
                div #toasts role="status" aria-live="polite" {}
            }
        }
    }
}
