//! The files that are built into the dashboard.

/// The type and the text of a file that is built in.
pub(crate) fn find(path: &str) -> Option<(&'static str, &'static str)> {
    match path {
        "/style.css" => Some(("text/css; charset=utf-8", include_str!("assets/style.css"))),
        "/app.js" => Some(("text/javascript; charset=utf-8", include_str!("assets/app.js"))),
        "/gate.js" => Some(("text/javascript; charset=utf-8", include_str!("assets/gate.js"))),
        "/icon.svg" => Some(("image/svg+xml", include_str!("assets/icon.svg"))),
        _ => None,
    }
}
