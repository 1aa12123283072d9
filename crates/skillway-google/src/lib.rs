//! Two read-only skills for [`skillway`]: `docs` for Google Docs, and `slides` for Google Slides.
//!
//! ```no_run
//! use skillway::{Hub, ToolCall};
//! use skillway_google::{Credentials, Google};
//!
//! # async fn run() -> Result<(), skillway::BoxError> {
//! let google = Google::new(Credentials::from_file("service-account.json")?)?;
//! let hub = Hub::new();
//! hub.register(google.docs()).await?;
//! hub.register(google.slides()).await?;
//!
//! let link = "https://docs.google.com/document/d/1AbC/edit";
//! let result = hub.call("docs", ToolCall::with("get_document_text", [("document_id", link)])).await?;
//! # Ok(())
//! # }
//! ```
//!
//! Credentials come only from the file that you name, or from your own [`TokenSource`].
//! It is tested against a mock, not against Google.

mod api;
mod credentials;
mod docs;
mod error;
mod http;
mod link;
mod slides;

pub use api::Google;
pub use credentials::{Credentials, SCOPES, TokenSource};
pub use error::Error;
pub use reqwest;

/// The items of the list at `pointer`; none if there is no list, as Google leaves an empty one out.
fn list<'a>(value: &'a serde_json::Value, pointer: &str) -> std::slice::Iter<'a, serde_json::Value> {
    value.pointer(pointer).and_then(|list| list.as_array()).map_or(&[][..], Vec::as_slice).iter()
}

/// The text at `pointer`, or an empty one.
fn text<'a>(value: &'a serde_json::Value, pointer: &str) -> &'a str {
    value.pointer(pointer).and_then(|text| text.as_str()).unwrap_or_default()
}
