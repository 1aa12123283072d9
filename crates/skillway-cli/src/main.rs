//! The `skillway` command: parse the arguments, run one command, map its outcome to an exit code.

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
use clap::Parser;
use skillway_config::Invocation;
use tokio::runtime::Builder;

use commands::{Cli, Command};
use exit::Exit;

fn main() -> ExitCode {
    skillway::Sandbox::enter_if_asked();
    // The grouped help is built only when the arguments are not a command to run, so that a call does not pay for it.
    let cli = Cli::try_parse()
        .unwrap_or_else(|error| commands::help::grouped().try_get_matches().err().unwrap_or(error).exit());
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
    // One thread starts sooner and relays faster. Only a server with many clients gains from more.
    let has_many_clients =
        matches!(&cli.command, Command::Ui(_)) || matches!(&cli.command, Command::Serve(args) if args.is_http());
    let mut builder = if has_many_clients { Builder::new_multi_thread() } else { Builder::new_current_thread() };
    let runtime = builder.enable_all().build()?;
    let outcome = runtime.block_on(Box::pin(cli.command.run(&invocation, &cli.workspace)));
    // A read of standard input, or a scan that nobody waits for, cannot be cancelled.
    runtime.shutdown_background();
    outcome
}
