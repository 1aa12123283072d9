//! The command line. Each command's own options are beside its code.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::commands::{check, list, new, refresh, search, serve, show};

/// One MCP endpoint for all your Agent Skills and MCP servers.
#[derive(Parser)]
#[command(name = "skillway", version, after_help = "Give your agent the MCP server `skillway serve` to begin.")]
pub struct Cli {
    /// Use this config file alone, in place of the user's
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,

    #[command(subcommand)]
    pub command: Command,
}

#[derive(Subcommand)]
pub enum Command {
    /// Serve skills and servers over MCP
    #[command(after_help = "Examples:\n  skillway serve\n  skillway serve --http ~/work/skills")]
    Serve(serve::Args),
    /// List the skills, and whatever was skipped or repaired
    #[command(after_help = "Example:\n  skillway list --json ~/work/skills")]
    List(list::Args),
    /// Find skills and tools by keywords
    #[command(after_help = "Example:\n  skillway search create an issue")]
    Search(search::Args),
    /// Print a skill, one of its files, or a tool's documentation
    #[command(
        after_help = "Examples:\n  skillway show github\n  skillway show github create_issue\n  skillway show pdf scripts/fill.py"
    )]
    Show(show::Args),
    /// Check skills against the format's rules, and give advice
    #[command(after_help = "Examples:\n  skillway check .\n  skillway check --fix --dry-run skills/")]
    Check(check::Args),
    /// Start a skill in ./NAME
    #[command(
        after_help = "Example:\n  skillway new tide-tables --description \"Lists tides. Use when planning a boat trip.\""
    )]
    New(new::Args),
    /// Start servers, cache their lists of tools, and stop them
    #[command(after_help = "Examples:\n  skillway refresh\n  skillway refresh github")]
    Refresh(refresh::Args),
}
