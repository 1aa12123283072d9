//! The `skillway` command: parse the arguments, run one command, map its outcome to an exit code.

mod args;
mod browser;
mod commands;
mod exit;
mod output;
mod prompt;
mod signals;
mod terminal;

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use skillway_config::{Invocation, Usage};

use args::{Cli, Command};
use exit::Exit;

fn main() -> ExitCode {
    let cli = Cli::parse();
    output::init_log();
    let exit = run(cli).unwrap_or_else(|error| {
        // `skillway list | head` is no failure.
        if error.downcast_ref::<std::io::Error>().is_some_and(|error| error.kind() == std::io::ErrorKind::BrokenPipe) {
            return Exit::Done;
        }
        output::error(format_args!("{error:#}"));
        Exit::of(&error)
    });
    ExitCode::from(exit as u8)
}

fn run(cli: Cli) -> Result<Exit> {
    // Cline's command line shares its editor's file, and passes the editor's `${env:NAME}` on as text. Such a variable is not set.
    let is_set = |(name, value): &(OsString, OsString)| *value != *format!("${{env:{}}}", name.display());
    let environment = std::env::vars_os().filter(is_set).collect();
    let mut invocation = Invocation::new(environment, std::env::current_dir().unwrap_or_default(), cli.config);
    invocation.workspace = cli.workspace.first().cloned();
    match cli.command {
        Command::Token(args) => commands::token::run(&invocation, &cli.workspace, args),
        _ if cli.workspace.len() > 1 => Err(Usage("--workspace is given more than once; give one".to_owned()).into()),
        Command::Serve(args) => block_on(args.is_http(), commands::serve::run(&invocation, args)),
        Command::Wrap(_) if invocation.workspace.is_some() => {
            Err(Usage("wrap takes no --workspace; put `allow` or `deny` under [servers.NAME]".to_owned()).into())
        }
        Command::Wrap(args) => block_on(false, commands::wrap::run(invocation.named_config, args)),
        Command::List(args) => block_on(false, commands::list::run(&invocation, args)),
        Command::Search(args) => block_on(false, commands::search::run(&invocation, args)),
        Command::Show(args) => block_on(false, commands::show::run(&invocation, args)),
        Command::Refresh(args) => block_on(false, commands::refresh::run(&invocation, args)),
        Command::Call(args) => block_on(false, commands::call::run(&invocation, args)),
        Command::Status(args) => block_on(false, commands::status::status(&invocation, args)),
        Command::Stop(args) => block_on(false, commands::status::stop(&invocation, args)),
        Command::Login(args) => block_on(false, commands::login::login(&invocation, args)),
        Command::Logout(args) => block_on(false, commands::login::logout(&invocation, args)),
        Command::Doctor(args) => block_on(false, commands::doctor::run(&invocation, args)),
        Command::Daemon { state } => block_on(false, async {
            skillway_app::daemon_process::serve(state, signals::stop_requested()?).await?;
            Ok(Exit::Done)
        }),
        Command::Setup(args) => block_on(false, commands::setup::run(&invocation, args)),
        Command::Workspace(args) => block_on(false, commands::workspace::run(&invocation, args)),
        Command::Export(args) => block_on(false, commands::export::run(&invocation, args)),
        Command::Install(args) => block_on(false, commands::install::install(&invocation, args)),
        Command::Installed(args) => block_on(false, commands::install::installed(&invocation, args)),
        Command::Approve(args) => block_on(false, commands::approve::approve(&invocation, args)),
        Command::Revoke(args) => block_on(false, commands::approve::revoke(&invocation, args)),
        Command::Audit(args) => block_on(false, commands::audit::run(&invocation, args)),
        Command::Chat(args) => block_on(false, commands::chat::run(&invocation, args)),
        Command::Ui(args) => block_on(true, commands::ui::run(&invocation, args)),
        Command::Model(args) => block_on(false, commands::model::run(&invocation, args)),
        Command::Cost(args) => block_on(false, commands::cost::run(&invocation, args)),
        Command::Uninstall(args) => commands::install::uninstall(&invocation, &args),
        Command::Import(args) => commands::import::run(&invocation, &args),
        Command::Add(args) => commands::add::add(&invocation, &args),
        Command::Remove(args) => block_on(false, commands::add::remove(&invocation, &args)),
        Command::Trust(args) => commands::trust::run(&invocation, &args),
        Command::Log(args) => commands::log::run(&invocation, &args),
        Command::Check(args) => commands::check::run(&args),
        Command::Completions(args) => commands::completions::run(&args, Cli::command()),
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
