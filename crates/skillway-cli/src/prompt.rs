//! Reading standard input: a line or a yes from a person, or all that is piped in.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, bail};
use rustyline::{Behavior, DefaultEditor};
use skillway_app::report::harmless;
use skillway_config::Usage;

static IS_EDITING: AtomicBool = AtomicBool::new(false);

/// Whether somebody is there to answer.
pub fn is_attended() -> bool {
    io::stdin().is_terminal() && io::stderr().is_terminal()
}

/// From now on, Ctrl-C at a prompt ends that prompt. A plain read would go on, and take the next line.
pub fn edit_prompts() {
    IS_EDITING.store(true, Ordering::Relaxed);
}

/// A line editor on the terminal itself, wherever standard output goes.
pub fn editor() -> rustyline::Result<DefaultEditor> {
    let config = rustyline::Config::builder().behavior(Behavior::PreferTerm).max_history_size(1000)?;
    DefaultEditor::with_config(config.history_ignore_space(true).build())
}

/// One line from the person; `None` at the end of input.
pub fn ask(text: &str) -> Option<String> {
    if IS_EDITING.load(Ordering::Relaxed) {
        return Some(editor().ok()?.readline(&harmless(text)).ok()?.trim().to_owned());
    }
    _ = write!(io::stderr(), "{}", harmless(text));
    Some(io::stdin().lines().next()?.ok()?.trim().to_owned())
}

/// Whether a person is there and says yes.
pub fn agrees(question: &str) -> bool {
    is_attended() && ask(&format!("{question} [y/N] ")).and_then(|answer| yes_or_no(&answer)) == Some(true)
}

pub fn yes_or_no(word: &str) -> Option<bool> {
    match word.to_lowercase().as_str() {
        "y" | "yes" | "true" => Some(true),
        "n" | "no" | "false" => Some(false),
        _ => None,
    }
}

/// All of standard input, which may have at most `limit` bytes.
pub fn piped_text(limit: u64) -> Result<String> {
    let mut bytes = Vec::new();
    if io::stdin().take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        bail!(Usage(format!("standard input is over the limit of {limit} bytes; nothing was run")));
    }
    Ok(skillway::format::decode(&bytes).map_err(|problem| Usage(format!("standard input: {problem}")))?.into_owned())
}
