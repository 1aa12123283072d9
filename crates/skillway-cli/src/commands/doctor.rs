//! `skillway doctor`

use anyhow::Result;
use serde_json::{Value, json};
use skillway::format::Severity;
use skillway_app::health::{self, Finding};
use skillway_config::Invocation;

use crate::exit::Exit;
use crate::output::{self, Stderr};

#[derive(clap::Args)]
pub struct Args {
    /// Print JSON
    #[arg(long)]
    json: bool,
}

pub async fn run(invocation: &Invocation, args: Args) -> Result<Exit> {
    let findings = health::diagnose(invocation, &Stderr).await?;

    let word = |finding: &Finding| finding.severity.map_or_else(|| "ok".to_owned(), |severity| severity.to_string());
    if args.json {
        let checks: Vec<Value> = findings
            .iter()
            .map(|finding| json!({"subject": finding.subject, "status": word(finding), "message": finding.message}))
            .collect();
        output::json(&json!({"checks": checks}))?;
    } else {
        findings.iter().try_for_each(|finding| {
            output::line(format_args!(
                "{:8}{}: {}",
                word(finding),
                finding.subject,
                finding.message.replace('\n', "\n          ")
            ))
        })?;
    }
    Ok(if findings.iter().any(|finding| finding.severity == Some(Severity::Error)) { Exit::Failed } else { Exit::Done })
}
