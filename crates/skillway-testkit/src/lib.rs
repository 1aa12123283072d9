//! What Skillway's tests stand on: a scratch [`Home`], a [`Client`] that speaks raw JSON-RPC
//! in either era over either transport, and a server that follows a [`Script`].
//!
//! Nothing here uses rmcp, so the tests see the wire as another implementation would.

mod client;
mod home;
mod listening;
mod mock;
mod pages;
mod script;
mod site;
mod web;

use std::path::PathBuf;
use std::time::{Duration, Instant};

pub use client::{Client, Era, Manner, text};
pub use home::{Home, Output};
pub use listening::Listening;
pub use mock::{Mock, Received};
pub use pages::{Page, Pages};
pub use script::{Probe, Script, Shelf};
pub use site::{Authentication, Site, SiteState};
pub use web::{Answer, fetch, own_authorization};

/// Only a broken test ever waits this long.
pub const PATIENCE: Duration = Duration::from_secs(30);

/// The path of one of the workspace's programs, which `cargo test` builds before it runs any.
pub fn program(name: &str) -> PathBuf {
    let test = std::env::current_exe().expect("the test has a path");
    let path = test
        .ancestors()
        .nth(2)
        .expect("the test is in a target folder")
        .join(format!("{name}{}", std::env::consts::EXE_SUFFIX));
    assert!(path.exists(), "{} is not built; run `cargo test` in the workspace's root", path.display());
    path
}

/// Waits until `condition` holds, for what gives no event: a process's end, a line in a file.
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let began = Instant::now();
    while !condition() {
        assert!(began.elapsed() < PATIENCE, "it never happened that {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
