//! The top-level help, which groups the commands by job.

use std::fmt::Write;

use clap::CommandFactory;

use super::Cli;

/// Each heading with its commands. The everyday ones come first.
pub(super) const GROUPS: [(&str, &[&str]); 7] = [
    ("Get started", &["setup", "add", "list", "doctor", "ui"]),
    ("Find and use tools", &["search", "show", "call", "run", "chat"]),
    ("Manage servers and packages", &["import", "remove", "sync", "outdated", "update", "refresh", "login", "logout"]),
    ("Decide what agents may use", &["workspace", "approve", "revoke", "trust"]),
    ("Write and install skills", &["new", "check", "install", "installed", "uninstall", "export", "audit"]),
    ("Serve and observe", &["serve", "wrap", "token", "status", "stop", "log", "cost"]),
    ("Other", &["model", "completions"]),
];

/// The command line with a help that has those groups. Clap can list commands only under one heading.
pub fn grouped() -> clap::Command {
    let command = Cli::command();
    let heading = *command.get_styles().get_header();
    let literal = *command.get_styles().get_literal();
    let mut list = String::new();
    for (title, names) in GROUPS {
        _ = writeln!(list, "{heading}{title}:{heading:#}");
        for name in names {
            let about = command.find_subcommand(name).and_then(clap::Command::get_about).cloned().unwrap_or_default();
            _ = writeln!(list, "  {literal}{name:12}{literal:#} {about}");
        }
        list.push('\n');
    }
    let template = format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template)
}
