//! The commands: one module for each, with its options, and the list of them all.

mod add;
mod approve;
mod audit;
mod call;
mod chat;
mod check;
mod completions;
mod cost;
mod doctor;
mod edit;
mod export;
pub mod help;
mod import;
mod install;
mod list;
mod log;
mod login;
mod model;
mod new;
mod refresh;
mod run;
mod search;
mod serve;
mod setup;
mod show;
mod status;
mod sync;
#[cfg(test)]
mod tests;
mod token;
mod trust;
mod ui;
mod update;
mod workspace;
mod wrap;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, Subcommand};
use skillway_config::{Invocation, Usage};

use crate::exit::Exit;
use crate::signals;

/// Starts your agents' MCP servers on demand, and shares skills and servers between agents.
#[derive(Parser)]
#[command(
    name = "skillway",
    version,
    after_help = "Start with `skillway setup`, which shows its plan before it changes anything.\n`skillway COMMAND --help` has each command's options and examples."
)]
pub struct Cli {
    /// Use only this config file, which may be Skillway's or an agent's
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    pub config: Option<PathBuf>,

    /// Use only the skills and tools of this workspace
    #[arg(long, global = true, value_name = "NAME", display_order = 101)]
    pub workspace: Vec<String>,

    #[command(subcommand)]
    pub command: Command,
}

// Deferred, so that a call builds no other command's options. A doc comment on a struct of options
// would then replace its command's summary.
#[derive(Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Make your agents' MCP servers start on demand, or undo that
    #[command(
        after_help = "Examples:\n  skillway setup --dry-run\n  skillway setup --agent codex --keep browser\n  skillway setup --undo"
    )]
    Setup(setup::Args),
    /// Serve skills and servers over MCP
    #[command(after_help = "Examples:\n  skillway serve\n  skillway serve --http ~/work/skills")]
    Serve(serve::Args),
    /// Run a local MCP server, but start it only when it is needed
    #[command(after_help = "Example:\n  skillway wrap memory -- npx -y @modelcontextprotocol/server-memory")]
    Wrap(wrap::Args),
    /// Open the dashboard in a browser
    #[command(after_help = "Examples:\n  skillway ui\n  skillway ui --listen 7434 --no-browser")]
    Ui(ui::Args),
    /// List your skills and servers, and any problems with them
    #[command(after_help = "Example:\n  skillway list --json ~/work/skills")]
    List(list::Args),
    /// Find skills and tools by what you want to do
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
    /// Run JavaScript that calls tools, and print what it logs and returns
    #[command(
        after_help = "Examples:\n  skillway run report.js\n  echo 'return (await tools.memory.read_graph()).entities.length' | skillway run -"
    )]
    Run(run::Args),
    /// Chat with a model that can use your skills and tools
    #[command(
        after_help = "Examples:\n  OPENROUTER_API_KEY=… OPENROUTER_MODEL=… skillway chat\n  skillway chat --base-url http://127.0.0.1:8080/v1 -p \"What is the tenth Fibonacci number?\""
    )]
    Chat(chat::Args),
    /// Check skills for mistakes
    #[command(after_help = "Examples:\n  skillway check .\n  skillway check --fix --dry-run skills/")]
    Check(check::Args),
    /// Create a skill in the folder ./NAME
    #[command(
        after_help = "Examples:\n  skillway new tide-tables --description \"Lists tides. Use when planning a boat trip.\"\n  skillway new triage --workflow label-issue"
    )]
    New(new::Args),
    /// Copy servers from your agents' configs, and packages from other installers
    #[command(after_help = "Examples:\n  skillway import\n  skillway import --project .vscode/mcp.json")]
    Import(import::Args),
    /// Add a package, an MCP server or a folder of skills
    #[command(
        after_help = "Examples:\n  skillway add owner/repo --skill pdf\n  skillway add --project owner/marketplace --plugin review\n  skillway add team ~/work/skills\n  skillway add ours https://example.com/ours.git --subdir skills\n  skillway add docs https://example.com/mcp\n  skillway add memory -- npx -y @modelcontextprotocol/server-memory"
    )]
    Add(add::AddArgs),
    /// Remove a package, an MCP server or a folder of skills
    #[command(after_help = "Examples:\n  skillway remove github\n  skillway remove --project --dry-run docs")]
    Remove(add::RemoveArgs),
    /// Fetch and install what the lock file lists
    #[command(after_help = "Examples:\n  skillway sync\n  skillway sync --frozen --yes")]
    Sync(sync::Args),
    /// Show which packages have updates, and which tools have changed
    #[command(after_help = "Examples:\n  skillway outdated\n  skillway outdated --json")]
    Outdated(update::OutdatedArgs),
    /// Update packages, after showing what would change
    #[command(after_help = "Examples:\n  skillway update\n  skillway update review --rev v1.2.0")]
    Update(update::UpdateArgs),
    /// Manage workspaces, each a named selection of skills and tools
    #[command(after_help = "Example:\n  skillway workspace add review --include github git --deny 'github.merge_*'")]
    Workspace(workspace::Args),
    /// Allow the servers in a project's skillway.toml to run
    #[command(after_help = "Examples:\n  skillway trust --dry-run\n  skillway trust\n  skillway trust --revoke")]
    Trust(trust::Args),
    /// Write skills and servers to a folder, or as a plugin
    #[command(
        after_help = "Examples:\n  skillway export github --preview\n  skillway export --workspace review --to skills\n  skillway export --workspace review --plugin --to plugins"
    )]
    Export(export::Args),
    /// Install skills and servers into your agents' skill folders
    #[command(
        after_help = "Examples:\n  skillway install github --agent claude-code codex\n  skillway install --update"
    )]
    Install(install::InstallArgs),
    /// List the installed skills and their state, or show their files
    #[command(after_help = "Examples:\n  skillway installed\n  skillway installed github")]
    Installed(install::InstalledArgs),
    /// Delete installed skills, unless they were edited
    #[command(after_help = "Examples:\n  skillway uninstall github\n  skillway uninstall github --agent codex")]
    Uninstall(install::UninstallArgs),
    /// Approve a server's changed tools, or a skill that it publishes
    #[command(
        after_help = "Examples:\n  skillway approve github\n  skillway approve docs:refunds\n  skillway approve --read docs:skill://billing/refunds/SKILL.md"
    )]
    Approve(approve::ApproveArgs),
    /// Withdraw the approval of a published skill
    #[command(after_help = "Example:\n  skillway revoke docs:refunds")]
    Revoke(approve::RevokeArgs),
    /// Test how a server publishes skills, or whether an agent loads them
    #[command(
        after_help = "Examples:\n  skillway audit server --profile openai -- skillway serve skills\n  skillway audit agent new codex"
    )]
    Audit(audit::Args),
    /// Show how many tokens your servers and skills cost each agent
    #[command(after_help = "Examples:\n  skillway cost\n  skillway cost --workspace review --json")]
    Cost(cost::Args),
    /// Download or remove the model that improves search
    #[command(after_help = "Examples:\n  skillway model download\n  skillway model remove")]
    Model(model::Args),
    /// Start each server once, to update its cached list of tools
    #[command(after_help = "Examples:\n  skillway refresh\n  skillway refresh github")]
    Refresh(refresh::Args),
    /// Show which servers the daemon keeps running
    #[command(after_help = "Example:\n  skillway status --json")]
    Status(status::Args),
    /// Stop running servers, or the whole daemon
    #[command(after_help = "Examples:\n  skillway stop\n  skillway stop browser\n  skillway stop --gateway")]
    Stop(status::StopArgs),
    /// Show the history of calls, or a server's standard error
    #[command(
        after_help = "Examples:\n  skillway log github --failed --since 2h\n  skillway log --totals\n  skillway log github --stderr"
    )]
    Log(log::Args),
    /// Log in to a server with OAuth
    #[command(after_help = "Examples:\n  skillway login docs\n  skillway login docs --no-browser")]
    Login(login::LoginArgs),
    /// Delete a server's stored login
    #[command(after_help = "Example:\n  skillway logout docs")]
    Logout(login::Args),
    /// Manage the access tokens for `serve --http`
    #[command(
        after_help = "Examples:\n  skillway token create ada --workspace review --workspace ops --expires 90d\n  skillway token revoke ada"
    )]
    Token(token::Args),
    /// Find problems with your config and servers, and say how to fix them
    #[command(after_help = "Example:\n  skillway doctor")]
    Doctor(doctor::Args),
    /// Print a completion script for your shell
    #[command(
        after_help = "Examples:\n  skillway completions bash > ~/.local/share/bash-completion/completions/skillway\n  skillway completions zsh > ~/.zfunc/_skillway\n  skillway completions fish > ~/.config/fish/completions/skillway.fish"
    )]
    Completions(completions::Args),
    #[command(hide = true)]
    Daemon { state: PathBuf },
    #[command(hide = true)]
    Engine,
}

impl Command {
    /// `workspaces` are the values of `--workspace`, of which only `token` takes more than one.
    pub async fn run(self, invocation: &Invocation, workspaces: &[String]) -> Result<Exit> {
        match self {
            Self::Token(args) => token::run(invocation, workspaces, args),
            _ if workspaces.len() > 1 => Err(Usage("--workspace is given more than once; give one".to_owned()).into()),
            Self::Serve(args) => serve::run(invocation, args).await,
            Self::Wrap(_) if invocation.workspace.is_some() => {
                Err(Usage("wrap takes no --workspace; put `allow` or `deny` under [servers.NAME]".to_owned()).into())
            }
            Self::Wrap(args) => wrap::run(invocation.named_config.clone(), args).await,
            Self::List(args) => list::run(invocation, args).await,
            Self::Search(args) => search::run(invocation, args).await,
            Self::Show(args) => show::run(invocation, args).await,
            Self::Refresh(args) => refresh::run(invocation, args).await,
            Self::Call(args) => call::run(invocation, args).await,
            Self::Run(args) => run::run(invocation, args).await,
            Self::Engine => Ok(skillway::internal::serve_engine().map(|()| Exit::Done)?),
            Self::Status(args) => status::status(invocation, args).await,
            Self::Stop(args) => status::stop(invocation, args).await,
            Self::Login(args) => login::login(invocation, args).await,
            Self::Logout(args) => login::logout(invocation, args).await,
            Self::Doctor(args) => doctor::run(invocation, args).await,
            Self::Daemon { state } => {
                skillway_app::daemon_process::serve(state, signals::stop_requested()?).await?;
                Ok(Exit::Done)
            }
            Self::Setup(args) => setup::run(invocation, args).await,
            Self::Workspace(args) => workspace::run(invocation, args).await,
            Self::Export(args) => export::run(invocation, args).await,
            Self::Install(args) => install::install(invocation, args).await,
            Self::Installed(args) => install::installed(invocation, args).await,
            Self::Approve(args) => approve::approve(invocation, args).await,
            Self::Revoke(args) => approve::revoke(invocation, args).await,
            Self::Audit(args) => audit::run(invocation, args).await,
            Self::Chat(args) => chat::run(invocation, args).await,
            Self::Ui(args) => ui::run(invocation, args).await,
            Self::Model(args) => model::run(invocation, args).await,
            Self::Cost(args) => cost::run(invocation, args).await,
            Self::Uninstall(args) => install::uninstall(invocation, &args),
            Self::Import(args) => import::run(invocation, &args).await,
            Self::Add(args) => add::add(invocation, &args).await,
            Self::Sync(args) => sync::run(invocation, &args).await,
            Self::Outdated(args) => update::outdated(invocation, &args).await,
            Self::Update(args) => update::update(invocation, &args).await,
            Self::Remove(args) => add::remove(invocation, &args).await,
            Self::Trust(args) => trust::run(invocation, &args),
            Self::Log(args) => log::run(invocation, &args).await,
            Self::Check(args) => check::run(&args),
            Self::Completions(args) => completions::run(&args),
            Self::New(args) => new::run(&args),
        }
    }
}
