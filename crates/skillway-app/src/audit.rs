//! Judging a server's skills, or an agent's loading of them, by what is seen on the wire.

pub mod agent;
pub mod probe;
pub mod profile;
pub mod server;
pub mod skills;

use serde::Serialize;
use skillway::internal::SKILLS_EXTENSION as EXTENSION;

#[derive(Clone, Copy, PartialEq, Serialize)]
pub enum Verdict {
    #[serde(rename = "pass")]
    Pass,
    #[serde(rename = "fail")]
    Fail,
    /// Nothing was seen that shows whether it holds.
    #[serde(rename = "not established")]
    NotEstablished,
}

#[derive(Serialize)]
pub struct Check {
    pub id: &'static str,
    /// What has to hold.
    pub claim: &'static str,
    pub verdict: Verdict,
    pub evidence: Vec<String>,
}
