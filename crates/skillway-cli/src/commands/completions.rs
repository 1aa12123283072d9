//! `skillway completions`

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;

use super::Cli;
use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to read the script
    shell: Shell,
}

pub fn run(args: &Args) -> Result<Exit> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "skillway", &mut script);
    output::line(String::from_utf8_lossy(&script).trim_end())?;
    Ok(Exit::Done)
}
