//! `scripts/call` and its Windows twin. No text of a server's goes into them.

use reqwest::Url;

use crate::Workspace;

const USAGE: &str = "Runs a tool: call [--json | --full] TOOL [--NAME VALUE ... | JSON | -]";
const MISSING: &str = "This skill needs Skillway. Install it, and put it on PATH or set SKILLWAY_BIN.";

/// The path and the text of each script, for the tools of `skill`.
pub(super) fn both(
    skill: &str,
    workspace: Option<&Workspace>,
    endpoint: Option<&str>,
) -> Result<[(&'static str, String); 2], String> {
    let endpoint = endpoint.map(public_url).transpose()?;
    let workspace = workspace.map(|workspace| workspace.name.as_str());
    let options = [("endpoint", endpoint.as_deref()), ("workspace", workspace), ("skill", Some(skill))];
    let mut sh = String::new();
    let mut cmd = String::new();
    for (option, value) in options.into_iter().filter_map(|(option, value)| Some((option, value?))) {
        // Within these quotes each shell takes every other character as it is.
        if value.contains(|c: char| c.is_control() || "'\"\\!".contains(c)) {
            return Err(format!("its {option} holds a quote or another character that a script cannot carry"));
        }
        sh += &format!(" --{option} '{value}'");
        cmd += &format!(" --{option} \"{}\"", value.replace('%', "%%"));
    }
    let sh = format!(
        "#!/bin/sh\n\
         # {USAGE}\n\
         skillway=${{SKILLWAY_BIN:-skillway}}\n\
         if ! command -v \"$skillway\" >/dev/null 2>&1; then\n  \
           echo '{MISSING}' >&2\n  \
           exit 3\n\
         fi\n\
         exec \"$skillway\" call{sh} \"$@\"\n"
    );
    let cmd = format!(
        "@echo off\n\
         rem Runs a tool, as the script beside this one does.\n\
         setlocal\n\
         if defined SKILLWAY_BIN goto run\n\
         set SKILLWAY_BIN=skillway\n\
         where skillway >nul 2>nul && goto run\n\
         echo {MISSING} 1>&2\n\
         exit /b 3\n\
         :run\n\
         \"%SKILLWAY_BIN%\" call{cmd} %*\n\
         exit /b %ERRORLEVEL%\n"
    );
    Ok([("scripts/call", sh), ("scripts/call.cmd", cmd.replace('\n', "\r\n"))])
}

fn public_url(endpoint: &str) -> Result<String, String> {
    let url = Url::parse(endpoint).ok().filter(|url| ["http", "https"].contains(&url.scheme()));
    let url = url.ok_or("the endpoint must begin with http:// or https://")?;
    if !url.username().is_empty() || url.password().is_some() || url.query().is_some() {
        return Err(
            "the endpoint has a user or a query, which may be secret; a token goes in SKILLWAY_TOKEN".to_owned()
        );
    }
    Ok(url.into())
}
