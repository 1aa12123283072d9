//! `skillway wrap`

use std::ffi::OsString;
use std::process::ExitStatus;

use anyhow::Result;
use skillway::Environment;
use skillway::internal::Wrap;
use skillway_app::history::{Recorder, Recording};
use skillway_config::clients::wrapping::split_command_line;
use skillway_config::{Invocation, WrapRulesReader};

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The server's name. The history uses it, and rules under [servers.NAME] apply to it
    name: String,
    /// Set a variable, such as SKILLWAY_HOME, for Skillway and not for the server
    #[arg(long, value_name = "NAME=VALUE", value_parser = variable)]
    own_env: Vec<(String, String)>,
    /// The server's program and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

fn variable(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned())).ok_or("write it as NAME=VALUE")
}

pub async fn run(named_config: Option<std::path::PathBuf>, mut args: Args) -> Result<Exit> {
    let given: Environment = std::env::vars_os().collect();
    let added = args.own_env.into_iter().map(|(name, value)| (name.into(), value.into()));
    let own: Environment = std::env::vars_os().chain(added).collect();
    if let Some(words) = args.command[0].to_str().and_then(split_command_line) {
        args.command.splice(..1, words.into_iter().map(OsString::from));
    }
    let mut wrap = Wrap::new(&args.name, args.command.remove(0), args.command, given);
    let recorder = Recorder::of_events(wrap.events(), Recording::default());

    // Without a home there is no cache, config or history, and the server still has to work.
    let invocation = Invocation::new(own, std::env::current_dir().unwrap_or_default(), named_config);
    if let Ok(places) = invocation.places() {
        let history = places.history();
        let recording = recorder.recording.clone();
        wrap = wrap.cache(places.wrapped_servers());
        let mut reader = WrapRulesReader::new(args.name.clone(), invocation.clone())?;
        let mut start_reader = WrapRulesReader::new(args.name, invocation)?;
        wrap = reader.tool_record().into_iter().fold(wrap, Wrap::record).start_rules(move || start_reader.for_start());
        wrap = wrap.rules(move || {
            let rules = reader.current();
            recording.send_modify(|recording| recording.file = reader.records_calls().then(|| history.clone()));
            rules
        });
    }
    let outcome = wrap.stdio().await;
    recorder.close().await;
    match outcome {
        Ok(status) => exit_as(status),
        Err(error) => {
            output::say(format_args!("skillway wrap: {error}"));
            // A shell's code for a command that was not found.
            std::process::exit(if error.kind() == std::io::ErrorKind::NotFound {
                127
            } else {
                Exit::Unavailable as i32
            })
        }
    }
}

/// Ends this process as the server ended, so that the agent sees what it would have.
fn exit_as(status: ExitStatus) -> ! {
    crate::signals::die_of_same_signal(status);
    std::process::exit(status.code().unwrap_or(1))
}
