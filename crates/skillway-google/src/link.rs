//! From what people paste to a file's ID.

use reqwest::Url;
use skillway::internal::shorten;

use crate::Error;

fn is_id(text: &str) -> bool {
    (1..=256).contains(&text.len()) && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// The ID that `given` is or links to. `kind` is `document` or `presentation`, as in a link's path.
pub(crate) fn id(given: &str, kind: &str) -> Result<String, Error> {
    let given = given.trim().trim_matches(['<', '>', '"', '\'']);
    let refuse = |why: &str| Error::Argument(format!("{:?} {why}", shorten(given, 200)));
    if is_id(given) {
        return Ok(given.to_owned());
    }
    let url = Url::parse(&if given.contains("://") { given.to_owned() } else { format!("https://{given}") });
    let is_googles =
        |url: &Url| matches!(url.host_str(), Some("docs.google.com" | "drive.google.com" | "slides.google.com"));
    let url = url
        .ok()
        .filter(is_googles)
        .ok_or_else(|| refuse(&format!("is neither an ID nor a link to a Google {kind}.")))?;
    let parts: Vec<&str> = url.path().split('/').collect();
    let marker = parts.iter().position(|part| part.eq_ignore_ascii_case("d"));
    let kinds = ["document", "presentation", "spreadsheets", "forms", "drawings", "folders"];
    let linked = kinds
        .into_iter()
        .find(|kind| parts[..marker.unwrap_or(parts.len())].iter().any(|part| part.eq_ignore_ascii_case(kind)));
    if let Some(other) = linked.filter(|linked| *linked != kind) {
        return Err(refuse(&format!("links to Google's `{other}`, and this tool reads a {kind}.")));
    }
    let in_query = || url.query_pairs().find(|(name, _)| name == "id").map(|(_, id)| id.into_owned());
    match marker.and_then(|at| parts.get(at + 1)).map(|id| (*id).to_owned()).or_else(in_query) {
        Some(id) if id == "e" => {
            Err(refuse("is a link of a published copy, which has no ID; use the link from Share."))
        }
        Some(id) if is_id(&id) => Ok(id),
        _ => Err(refuse("holds no ID; use the link from Share.")),
    }
}

/// The slide that a link opens at.
pub(crate) fn slide(given: &str) -> Option<&str> {
    given.rsplit_once("slide=id.")?.1.split(['&', '#', '>', ' ', '"', '\'']).next()
}
