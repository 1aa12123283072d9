//! `skillway completions`

use anyhow::Result;
use clap_complete::Shell;

use crate::exit::Exit;
use crate::output;

#[derive(clap::Args)]
pub struct Args {
    /// The shell that is to read the script
    shell: Shell,
}

pub fn run(args: &Args, mut command: clap::Command) -> Result<Exit> {
    // The generator panics if it cannot write, as to a closed pipe.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut command, "skillway", &mut script);
    output::line(String::from_utf8_lossy(&script).trim_end())?;
    Ok(Exit::Done)
}
