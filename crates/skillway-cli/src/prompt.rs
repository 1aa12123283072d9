//! Asking the person at the terminal for a line, or for a yes.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use rustyline::{Behavior, DefaultEditor};
use skillway_app::report::harmless;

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
