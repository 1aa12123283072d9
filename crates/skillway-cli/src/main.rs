//! The `skillway` command: parse the arguments, run one command, map its outcome to an exit code.

mod agents;
mod agentskills;
mod approval;
mod args;
mod audit;
mod browser;
mod chat;
mod clients;
mod commands;
mod config;
mod context;
mod daemon;
mod document;
mod exit;
mod gateway;
mod history;
mod import;
mod install;
mod live;
mod login;
mod model;
mod output;
mod pins;
mod places;
mod setup;
mod signals;
mod stored;
mod terminal;
mod tokens;
mod ui;

use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;

use args::{Cli, Command};
use context::Context;
use exit::Exit;

fn main() -> ExitCode {
    let cli = Cli::parse();
    // A call through the daemon logs nothing, and has no time to set that up.
    if !matches!(cli.command, Command::Call(_)) {
        output::init_log();
    }
    let exit = run(cli).unwrap_or_else(|error| {
        // `skillway list | head` is no failure.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return Exit::Done;
        }
        output::note(format_args!("error: {error:#}"));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

fn run(cli: Cli) -> Result<Exit> {
    let context = Context::new(cli.config, cli.workspace.first().cloned());
    match cli.command {
        Command::Token(args) => commands::token::run(&context, &cli.workspace, args),
        _ if cli.workspace.len() > 1 => {
            Err(exit::Usage("--workspace is given more than once; give one".to_owned()).into())
        }
        Command::Serve(args) => block_on(args.is_http(), commands::serve::run(&context, args)),
        Command::Wrap(_) if context.workspace.is_some() => {
            Err(exit::Usage("wrap takes no --workspace; put `allow` or `deny` under [servers.NAME]".to_owned()).into())
        }
        Command::Wrap(args) => block_on(false, commands::wrap::run(context.named_config, args)),
        Command::List(args) => block_on(false, commands::list::run(&context, args)),
        Command::Search(args) => block_on(false, commands::search::run(&context, args)),
        Command::Show(args) => block_on(false, commands::show::run(&context, args)),
        Command::Refresh(args) => block_on(false, commands::refresh::run(&context, args)),
        Command::Call(args) => block_on(false, commands::call::run(&context, args)),
        Command::Status(args) => block_on(false, commands::status::status(&context, args)),
        Command::Stop(args) => block_on(false, commands::status::stop(&context, args)),
        Command::Login(args) => block_on(false, commands::login::login(&context, args)),
        Command::Logout(args) => block_on(false, commands::login::logout(&context, args)),
        Command::Doctor(args) => block_on(false, commands::doctor::run(&context, args)),
        Command::Daemon { state } => block_on(false, async { Ok(daemon::serve(state).await.map(|()| Exit::Done)?) }),
        Command::Setup(args) => block_on(false, commands::setup::run(&context, args)),
        Command::Workspace(args) => block_on(false, commands::workspace::run(&context, args)),
        Command::Export(args) => block_on(false, commands::export::run(&context, args)),
        Command::Install(args) => block_on(false, commands::install::install(&context, args)),
        Command::Installed(args) => block_on(false, commands::install::installed(&context, args)),
        Command::Approve(args) => block_on(false, commands::approve::approve(&context, args)),
        Command::Revoke(args) => block_on(false, commands::approve::revoke(&context, args)),
        Command::Audit(args) => block_on(false, commands::audit::run(&context, args)),
        Command::Chat(args) => block_on(false, commands::chat::run(&context, args)),
        Command::Ui(args) => block_on(true, commands::ui::run(&context, args)),
        Command::Model(args) => block_on(false, commands::model::run(&context, args)),
        Command::Cost(args) => block_on(false, commands::cost::run(&context, args)),
        Command::Uninstall(args) => commands::install::uninstall(&context, &args),
        Command::Import(args) => commands::import::run(&context, &args),
        Command::Add(args) => commands::add::add(&context, &args),
        Command::Remove(args) => block_on(false, commands::add::remove(&context, &args)),
        Command::Trust(args) => commands::trust::run(&context, &args),
        Command::Log(args) => commands::log::run(&context, &args),
        Command::Check(args) => commands::check::run(&args),
        Command::Completions(args) => commands::completions::run(&args),
        Command::New(args) => commands::new::run(&args),
    }
}

/// One thread starts sooner and relays faster; only `many_clients` are worth more.
fn block_on(many_clients: bool, command: impl Future<Output = Result<Exit>>) -> Result<Exit> {
    let mut builder = if many_clients {
        tokio::runtime::Builder::new_multi_thread()
    } else {
        tokio::runtime::Builder::new_current_thread()
    };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(command);
    // A read of standard input, or a scan that nobody waits for, cannot be cancelled.
    runtime.shutdown_background();
    outcome
}
