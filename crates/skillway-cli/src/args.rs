//! The command line. Each command's own options are beside its code.

use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::commands::{call, check, doctor, list, log, login, new, refresh, search, serve, show, status};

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

// Deferred, so that a call builds no other command's options.
#[derive(Subcommand)]
#[command(defer = true)]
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
    /// Run a tool; its server stays running for the next call
    #[command(
        after_help = "Examples:\n  skillway call github create_issue --owner me --repo app --title Hello --labels bug\n  skillway call github create_issue --help\n  skillway call --json memory read_graph '{}'"
    )]
    Call(call::Args),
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
    /// Show which servers the daemon keeps running
    Status(status::Args),
    /// End the daemon and all its servers
    Stop(status::Args),
    /// Show the history of calls, or a server's standard error
    #[command(
        after_help = "Examples:\n  skillway log github --failed --since 2h\n  skillway log --totals\n  skillway log github --stderr"
    )]
    Log(log::Args),
    /// Log in to a server with OAuth
    Login(login::LoginArgs),
    /// Delete a server's stored login
    Logout(login::Args),
    /// Check the config and start each server, and say how to mend each fault
    Doctor(doctor::Args),
    #[command(hide = true)]
    Daemon { state: PathBuf },
}
